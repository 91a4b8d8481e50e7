package model_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestAFitFromFilesKeepsTheirFailures(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.Slow + ",error-rate=0.05")
		r.Run("-c 1,2,4,7 -n 30 --csv all.csv --out run" + rig.Small)
		for _, from := range []string{"run", "all.csv"} {
			require.Contains(r, rig.OneLine(r.Run("fit "+from).Stdout), "blind to the errors", from)
		}
	})
}

func TestAFitFromSavedRunsOrTheirTable(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.Slow)
		for _, prompt := range []string{"50", "400"} {
			require.Equal(r, 0, r.Run("-c 1,3,8 -n 24 --output-tokens 12 --csv results/all.csv --out results/"+prompt+
				" --prompt-tokens "+prompt).Code)
		}
		r.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { r.Error("the server was contacted") }))
		for _, from := range []string{"results/50 results/400 results/all.csv", "results/all.csv"} {
			f := rig.Decode[results.Fit](r, 0, "fit --out fit.json "+from)
			assert.InEpsilon(r, 40, f.Model.Step, 0.05, from)
			assert.Equal(r, []any{4, 6}, []any{f.Model.Slots, len(f.Levels)}, from)
			assert.NotNil(r, f.Check)
		}
	})
}

const levelsTable = `prompt-tokens,output-tokens,concurrency,rate,duration,ttft_ms.p50,itl_ms.p50
100,50,1,,60s,25.5,10.5
1000,50,1,,60s,115.5,10.5
100,50,,2.5,60s,30.5,11.5
`

func TestATableReadsTheSameHoweverItIsSaved(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	fitted := func(text string) any {
		r.Write("t.csv", text)
		return rig.Decode[results.Fit](r, 0, "fit t.csv --out fit.json").Model
	}
	want := fitted(levelsTable)
	semicolons := strings.NewReplacer(",", ";", ".5", ",5", "\n", "\r\n").Replace(levelsTable)
	assert.Equal(t, want, fitted("\ufeffLevels of Monday\r\n\r\n"+semicolons+";;;;;;\r\n"))
	assert.Equal(t, want, fitted(strings.NewReplacer("prompt-tokens", "Prompt Tokens", "ttft_ms.p50", "TTFT ms P50",
		"2.5,", "150/m,", "60s", "1m").Replace(levelsTable)))
}

func TestFitAndPredictRefuseWhatTheyCannotUse(t *testing.T) {
	r := rig.Actual(t)
	r.ModelFile(1)
	r.Write("notes.txt", "mine")
	r.Write("other.csv", "a,b\n1,2\n")
	r.Write("bad.csv", strings.Replace(levelsTable, "25.5", "fast", 1))
	r.Write("broken.json", `{"kind": "fit", "format": 1, "model": {"step_ms": -1}}`)
	r.Write("bent.json", `{"kind": "fit", "format": 1, "model": {"step_ms": 1}, "levels": [{"name": "4 users",
		"measured": {"ttft_ms.p50": 20}, "simulated": {"ttft_ms.p50": 10}, "unexplained": {"ttft_ms.p50": 6.93}}]}`)
	r.Write("newer.json", `{"kind": "fit", "format": 2}`)
	for line, want := range map[string]string{
		"fit --sim --out notes.txt":                 "is not overwritten",
		"fit other.csv":                             "needs the columns",
		"fit bad.csv":                               `bad.csv:2: ttft_ms.p50 "fast"`,
		"fit bad.csv --url 127.0.0.1:1":             "--url is for a live fit",
		"fit --sim --no-stream":                     "streamed tokens",
		"predict":                                   "name a model's file",
		"predict nonesuch.json":                     "no fit at",
		"predict broken.json":                       "step_ms is negative",
		"predict bent.json":                         `is damaged: the level "4 users" has 6.93`,
		"predict newer.json":                        "install a newer one",
		"predict fit.json --sim":                    "contacts no server",
		"predict fit.json --target-rate 5":          "add one, as in --slo",
		"predict fit.json --headroom 20":            "try 20%",
		"predict fit.json --images 1":               "what images cost",
		"predict fit.json --api embeddings":         "says nothing of an API that generates none",
		"predict fit.json --rate 1000 -n 3000000":   "limited to 2,000,000 requests",
		"serve --preset notes.txt --listen invalid": "not a saved fit",
	} {
		res := r.Run(line)
		assert.Equal(t, 2, res.Code, line)
		assert.Contains(t, res.Stderr, want, line)
	}
	assert.Equal(t, "mine", r.Read("notes.txt"))
}

func TestAFitFromAnotherToolsResults(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	// One user, on a server whose step takes 10 ms and whose prompt token takes 0.1 ms.
	level := func(model string, prompt int) string {
		return fmt.Sprintf(`{"request_rate": Infinity, "max_concurrency": 1, "completed": 1,
			"total_output_tokens_retokenized": 3, "server_info": {"model_path": %q, "max_running_requests": 6},
			"input_lens": [%d], "output_lens": [3], "ttfts": [%v], "itls": [[0.01, 0.01]]}`,
			model, prompt, 0.012+float64(prompt)/10_000)
	}
	r.Write("a.jsonl", level("m", 100)+level("m", 1000))
	r.Write("b.jsonl", level("m", 400))
	r.Write("other.jsonl", level("n", 400))
	r.ModelFile(1)

	f := rig.Decode[results.Fit](r, 0, "fit a.jsonl b.jsonl b.jsonl fit.json --out new.json")
	assert.InEpsilon(t, 10, f.Model.Step, 0.05)
	assert.Equal(t, []any{3, "m", "sglang", results.Limit{Value: 6, Basis: results.Told}},
		[]any{len(f.Levels), f.Method.Model, f.Method.Server.Kind, f.Limits.Slots})
	assert.Contains(t, fmt.Sprint(f.Warnings), "These files were not used: fit.json.")

	res := r.Run("fit a.jsonl other.jsonl")
	assert.Equal(t, 2, res.Code)
	assert.Contains(t, res.Stderr, `model is "m" in level 1 of a.jsonl but "n" in other.jsonl`)
}
