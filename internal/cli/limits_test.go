package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRequestsTooLargeForMemoryAreRefusedAtOnce(t *testing.T) {
	virtual(t, func(r *rig) { // its server fails the test if it is asked for anything
		r.write("long.txt", strings.Repeat("word ", 20_000))
		r.write("lengths.csv", "input_tokens,output_tokens\n5000000,1\n")
		const one, all = "over the limit of 10,000,000", "over the limit of 4 GB"
		for line, want := range map[string]string{
			"--api embeddings --batch-size 10000 --prompt-tokens 100000":       one,
			"--api rerank --batch-size 10000 --prompt-tokens 100000 --dry-run": one,
			"--api embeddings --batch-size 10000 --dataset long.txt":           one,
			"--prefix-tokens 1000000000":                                       one,
			"--turns 1000 --prompt-tokens 1000000":                             one,
			"-c 200 --prompt-tokens 10000000":                                  all,
			"-c 200 --dataset lengths.csv":                                     all,
			"-c 220 --images 1 --image-size 4096":                              all,
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.Contains(r, res.stderr, want, line)
		}
	})
}

func TestASchemaCheckThatWouldNeverEndStopsTheRunAndSavesIt(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.sleep(ms)
			w.send(`{"choices":[{"delta":{"content":"%s"},"finish_reason":"stop"}]}`,
				strings.Repeat("[", 60)+strings.Repeat("]", 60))
		}})
		res := r.run(`-c 4 -d 1h --out run --json-schema {"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`)
		assert.Equal(r, 3, res.code)
		assert.Contains(r, res.stderr, "over the limit of 200,000 steps")
		assert.NotEmpty(r, r.records("run"))
	})
}
