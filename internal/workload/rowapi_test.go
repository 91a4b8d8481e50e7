package workload_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func batchRow(url, body string) string {
	return `{"method": "POST", "url": "` + url + `", "body": {` + body + "}}\n"
}

func TestABatchGoesToTheAPIThatItsRowsName(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		server := r.Tap(r.Simulator(mock.TenMs))
		const line = "-c 1 -n 1 --warmup 0 --dataset rows"
		completion := batchRow("/v1/completions", `"prompt": "a", "max_tokens": 2`)
		r.Write("rows", completion)
		assert.Equal(r, "completions", r.JSON(0, line).Method.API)
		assert.Contains(r, server.Last(1)[0].Body, `"prompt":"a"`)
		assert.Equal(r, "chat", r.JSON(0, line+" --api chat").Method.API)

		const request = `"instructions": "Be brief.", "reasoning": {"effort": "low"}, "max_output_tokens": 2, ` +
			`"tools": [{"type": "function", "name": "f"}], "input": [` +
			`{"role": "user", "content": [{"type": "input_text", "text": "a"}]}, ` +
			`{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}, ` +
			`{"type": "function_call_output", "call_id": "c", "output": "b"}]`
		response := batchRow("/v1/responses", request)
		r.Write("rows", response)
		run := r.JSON(0, line)
		assert.Equal(r, "responses", run.Method.API)
		assert.NotContains(r, rig.Codes(run.Levels[0]), "unused_fields")
		assert.JSONEq(r, `{"model": "sim", "stream": true, `+request+"}", server.Last(1)[0].Body)

		r.JSON(0, line+" --unique always")
		assert.Equal(r, 2, strings.Count(server.Last(1)[0].Body, `"input_text"`), "the mark is in the API's form")

		r.ModelFile(1)
		assert.Equal(r, 1, r.Level(0, "predict fit.json -c 1 -n 1 --dataset rows").Requests.OK)

		refused(r, line+" --api chat", "use --api responses")
		r.Write("rows", response+completion)
		refused(r, line, "rows:2: the row is for the completions API")
	})
}

func TestATraceThatCountsImagesGetsSoMany(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		server := r.Tap(r.Simulator(mock.TenMs))
		r.Write("t.csv", "timestamp_s,NumImages,ContextTokens,GeneratedTokens\n0,0,300,2\n1,2,1500,2\n2,1,900,2\n")
		const line = "--trace t.csv --warmup 0"
		class := r.JSON(0, line+" --image-size 64x64 --out run").Method.Workload[0]
		assert.Equal(r, "64x64", class.ImageSize)
		assert.Positive(r, class.ImageTokens)
		var images, tokens []int
		for i, record := range r.Records("run") {
			images = append(images, strings.Count(server.Last(3)[i].Body, "data:image/png"))
			tokens = append(tokens, *record.PromptTokens)
		}
		assert.Equal(r, []int{0, 2, 1}, images)
		assert.Equal(r, []int{300, 1500, 900}, tokens, "a recorded length includes the images")

		r.ModelFile(1)
		refused(r, "predict fit.json --trace t.csv", "what images cost")
		refused(r, line+" --api completions", "--map image-count=")
		refused(r, line+" --map image-count= --image-size 64x64", "the file counts none")
	})
}
