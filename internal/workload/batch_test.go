package workload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestABatchTakesItsInputsFromAFile(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		server := r.Tap(r.Simulator(mock.TenMs))
		r.Write("texts.txt", "one\ntwo\nthree\nfour\nfive\nsix\n")
		r.JSON(0, "-c 1 -n 2 --dataset texts.txt --batch-size 3 --api embeddings")
		assert.JSONEq(r, `{"model":"sim","input":["four","five","six"]}`, server.Last(1)[0].Body)
		r.JSON(0, "-c 1 -n 2 --dataset texts.txt --batch-size 2 --api rerank")
		assert.JSONEq(r, `{"model":"sim","query":"four","documents":["five","six"]}`, server.Last(1)[0].Body)
	})
}

func TestARowWithSeveralTextsIsAWholeBatch(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		server := r.Tap(r.Simulator(mock.TenMs))
		const rerank = `{"model":"sim","query":"q","documents":["a","q"]}`
		for _, c := range []struct{ file, flags, want string }{
			{`{"query": "q", "documents": ["a", "q"]}`, "--api rerank", rerank},
			{`{"question": "q", "context": [{"text": "a"}, {"text": "q"}]}`, "--api rerank", rerank},
			{`{"ask": "q", "texts": ["a", "q"]}`, "--api rerank --map prompt=ask,context=texts", rerank},
			{"query,passages\nq,\"[\"\"a\"\",\"\"q\"\"]\"\n", "--api rerank", rerank},
			{`{"input": ["a", "b"]}`, "--api embeddings", `{"model":"sim","input":["a","b"]}`},
		} {
			r.Write("rows", c.file)
			run := r.JSON(0, "-c 1 -n 1 --warmup 0 --dataset rows "+c.flags)
			assert.JSONEq(r, c.want, server.Last(1)[0].Body, c.file)
			assert.Equal(r, 2, run.Method.Workload[0].BatchSize)
		}

		r.Write("rows", `{"query": "q", "documents": ["a"]}`+"\n"+`{"query": "r", "documents": ["b", "c", "d"]}`)
		const line = "-c 1 -n 3 --warmup 0 --api rerank --dataset rows"
		r.JSON(0, line+" --out run")
		var inputs []int
		for _, record := range r.Records("run") {
			inputs = append(inputs, record.Inputs)
		}
		assert.Equal(r, []int{1, 3, 1}, inputs)
		assert.Regexp(r, `"documents":\["a"\].*"query":"[^"]+\\nq"`, server.Last(1)[0].Body, "a repeat is marked")

		refused(r, line+" --batch-size 2", "leave out --batch-size")
		r.Write("rows", `{"query": "q", "documents": ["a"]}`+"\n"+`{"query": "r", "documents": []}`)
		refused(r, line, "some have none")
	})
}

func refused(r *rig.Rig, line, want string) {
	r.Helper()
	res := r.Run(line)
	assert.Equal(r, 2, res.Code, line)
	assert.Contains(r, res.Stderr, want)
}
