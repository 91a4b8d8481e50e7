package cli

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

const slowServer = "slots=4,step=40ms,per-sequence=10ms,prefill=1ms,overhead=10ms,context=4096"

func TestAFitPredictsLoadsThatItNeverSaw(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(slowServer)
		res := r.run("fit --out fit.json --header X-Key:hunter2hunter2")
		require.Equal(r, 0, res.code, res.stderr)
		assert.LessOrEqual(r, res.took, 3*time.Minute)
		assert.Regexp(r, `A step (39|40)\.\d ms for one user.* Slots 4, by its timings .* the limit was not reached.* predicted measured .*GOOD FIT`, oneLine(res.stdout))
		assert.NotContains(r, r.read("fit.json")+res.stdout, "hunter2")

		for _, load := range []string{"--rate 1 -n 100 --prompt-tokens 100..500 --output-tokens 20", "-c 6 -n 36 --turns 3 --prefix-tokens 600 --output-tokens 16"} {
			measured, predicted := r.level(0, load+" --no-save"), r.level(0, "predict fit.json --no-save "+load)
			assert.Equal(r, measured.Requests, predicted.Requests)
			assert.InEpsilon(r, *measured.TTFT.P50, *predicted.TTFT.P50, 0.1, load)
			assert.InEpsilon(r, *measured.ITL.P50, *predicted.ITL.P50, 0.05, load)
			assert.InEpsilon(r, *measured.E2E.P50, *predicted.E2E.P50, 0.06, load)
		}

		r.simulate("fit.json")
		assert.InEpsilon(r, 40, *r.level(0, "-c 1 -n 5 --output-tokens 20").ITL.P50, 0.05, "it stands in for the server")
	})
}

func TestAServerThatOthersLoadIsAPoorFit(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		var mu sync.Mutex
		rng := rand.New(rand.NewPCG(1, 1))
		r.serve(&mock{answer: func(w *reply, _ int) {
			mu.Lock()
			wait, gap := time.Duration(rng.ExpFloat64()*float64(time.Second)), time.Duration(10+rng.IntN(80))*ms
			mu.Unlock()
			w.sleep(wait)
			w.stream(w.MaxTokens, gap)
		}})
		res := r.run("fit --out fit.json --max-in-flight 8")
		assert.Equal(r, 4, res.code)
		assert.Contains(r, res.stderr, "poor_fit")
		assert.Contains(r, codes(r.level(4, "predict fit.json -c 1 -n 200")), "poor_fit")
	})
}

func TestAFitFromSavedRunsOrTheirTable(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(slowServer)
		for _, prompt := range []string{"50", "400"} {
			require.Equal(r, 0, r.run("-c 1,3,8 -n 24 --output-tokens 12 --csv results/all.csv --out results/"+prompt+" --prompt-tokens "+prompt).code)
		}
		r.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { r.Error("the server was contacted") }))
		for _, from := range []string{"results/50 results/400 results/all.csv", "results/all.csv"} {
			f := decode[results.Fit](r, 0, "fit --out fit.json "+from)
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
	skipIfShort(t)
	r := actual(t)
	fitted := func(text string) any {
		r.write("t.csv", text)
		return decode[results.Fit](r, 0, "fit t.csv --out fit.json").Model
	}
	want := fitted(levelsTable)
	semicolons := strings.NewReplacer(",", ";", ".5", ",5", "\n", "\r\n").Replace(levelsTable)
	assert.Equal(t, want, fitted("\ufeffLevels of Monday\r\n\r\n"+semicolons+";;;;;;\r\n"))
	assert.Equal(t, want, fitted(strings.NewReplacer("prompt-tokens", "Prompt Tokens", "ttft_ms.p50", "TTFT ms P50", "2.5,", "150/m,", "60s", "1m").Replace(levelsTable)))
}

// modelFile writes a fit by hand: slots that each serve a request of 10 tokens in 100 ms.
func (r *rig) modelFile(slots int) {
	r.write("fit.json", fmt.Sprintf(`{"kind": "fit", "format": 1, "model": {"step_ms": 10, "slots": %d}, "errors": {"ttft_ms.p95": 0.05},
		"check": {"measured": {"ttft_ms.p50": 10}, "predicted": {"ttft_ms.p50": 10}},
		"limits": {"slots": {"value": %[1]d, "basis": "told"}, "prefix_cache": {"basis": "unreached"}},
		"seen": {"prompt_tokens": 200, "context_tokens": 400, "streams": %[1]d}}`, slots))
}

func TestAPredictionSaysSoInEveryView(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.modelFile(1)
		const load = " --rate 5 -n 4000 --output-tokens 10"
		run := r.json(1, "predict fit.json --out p --label x --slo ttft<50ms"+load)
		l := run.Levels[0]
		assert.True(r, run.Method.Predicted)
		assert.InEpsilon(r, 60, *l.TTFT.Mean, 0.1, "M/D/1 waits 50 ms at half its capacity")
		assert.False(r, l.SLOs[0].Conclusive)
		assert.Len(r, l.Ranges, 8)
		assert.Empty(r, codes(l))

		r.simulate("slots=1,step=10ms,prefill=0,overhead=0,jitter=0")
		require.Equal(r, 0, r.run("--out m --rate 5 -n 50 --output-tokens 10").code)
		for _, view := range []string{
			"report p", "report p --markdown", "report p --html -", "report p m --html -", "report p --junit -", "report p --hdr-log -", "report p --slo e2e<1s", "compare m p", "list .",
		} {
			assert.Contains(r, strings.ToLower(r.run(view).stdout), "predicted", view)
		}
		assert.Equal(r, "true", r.rows(r.run("report p --csv -").stdout)[0]["method.predicted"])
		assert.Equal(r, "true", r.rows(r.run("report p --requests-csv -").stdout)[0]["predicted"])
		assert.Contains(r, r.run("merge p m").stderr, "is predicted")
		assert.Contains(r, r.run("fit p").stderr, "is a prediction")
	})
}

func TestRangesWidenBeyondWhatTheFitSaw(t *testing.T) {
	r := actual(t)
	r.modelFile(4)
	width := func(l *results.Level) float64 { return l.Ranges["e2e_ms.p50"][1] / l.Ranges["e2e_ms.p50"][0] }
	near, far := r.level(0, "predict fit.json -c 1 -n 200"), r.level(0, "predict fit.json -c 1 -n 200 --prompt-tokens 3000 --prefix-tokens 100")
	assert.True(t, near.Ranges["ttft_ms.p95"][0] < 10 && near.Ranges["ttft_ms.p95"][1] > 10)
	assert.Greater(t, width(far), 1.2*width(near))
	assert.Equal(t, []string{"extrapolated"}, codes(far))
	assert.Regexp(t, "3,100 tokens, and the fit saw 200.*prefix cache", far.Warnings[0].Message)
}

func TestAPredictionKnowsHowFastOneRequestIsAlone(t *testing.T) {
	r := actual(t)
	r.modelFile(8)
	run := r.json(0, "predict fit.json -c 8 -n 80 --output-tokens 10 --no-save")
	assert.InDelta(t, 10, run.Method.WarmITL, 1e-6)
	assert.Equal(t, results.CauseNone, run.Levels[0].Diagnosis.Cause)
}

func TestAFleetIsSizedBySimulatingIt(t *testing.T) {
	skipIfShort(t)
	r := actual(t)
	r.modelFile(1)
	const line = "predict fit.json --no-save --output-tokens 10 --slo ttft<110ms@p90 --target-rate 100 --cost-per-hour 2"
	c := r.json(0, line).Capacity
	// In M/D/1, (1 − ρ)e^ρ of the requests wait less than one service time, which is 90% at ρ = 0.39.
	assert.InEpsilon(t, 3.9, *c.Rate, 0.05)
	assert.Equal(t, "predicted", c.Basis)
	assert.True(t, c.Range[0] < *c.Rate && *c.Rate < c.Range[1])
	assert.Equal(t, 11, *c.Replicas, "dividing would give 26")
	assert.Equal(t, []any{true, false, 22.0}, []any{c.Fleet.AtTarget.Met, c.Fleet.OneLost.Met, *c.Fleet.CostPerHour})
	assert.InEpsilon(t, 22/3.6, c.Fleet.Cost.Output, 1e-6)

	roomy := r.json(0, line+" --headroom 50%").Capacity
	assert.Equal(t, []any{16, true}, []any{*roomy.Replicas, roomy.Fleet.OneLost.Met})
	assert.Equal(t, "missed_alone", r.json(1, "predict fit.json --slo ttft<5ms --no-save").Capacity.Outcome)
	assert.Equal(t, "unbounded", r.json(4, "predict fit.json --slo tps>50 --by concurrency --no-save").Capacity.Outcome)
	assert.Equal(t, 2, *r.json(0, "predict fit.json --slo e2e<250ms --output-tokens 10 --by concurrency --no-save").Capacity.Concurrency)
}

func TestATraceIsPredictedOnSeveralReplicas(t *testing.T) {
	r := actual(t)
	r.modelFile(1)
	r.write("t.csv", "timestamp_s,prompt_tokens,output_tokens\n0,5,10\n0,5,10\n0,5,10\n")
	assert.InDelta(t, 210, *r.level(0, "predict fit.json --trace t.csv").TTFT.Max, 1e-6)
	assert.InDelta(t, 10, *r.level(0, "predict fit.json --trace t.csv --replicas 3").TTFT.Max, 1e-6)
	l := r.level(1, "predict fit.json --trace t.csv --timeout 250ms")
	assert.Equal(t, []int{2, 1}, []int{l.Requests.OK, l.Failures("timeout")})
}

func TestASearchThatRunsOutOfTimeGivesTheModelsAnswer(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate("slots=1,step=200ms,prefill=0,overhead=0,jitter=0")
		c := r.json(4, "capacity --output-tokens 10 --slo ttft<2200ms@p90 --budget 90s --target-rate 5").Capacity
		assert.Equal(r, []string{"out_of_time", "predicted"}, []string{c.Outcome, c.Basis})
		assert.InEpsilon(r, 0.39/2, *c.Rate, 0.1, "as in M/D/1")
		assert.NotNil(r, c.Range)
		assert.Equal(r, 11, *c.Replicas)
	})
}

func TestFitAndPredictRefuseWhatTheyCannotUse(t *testing.T) {
	r := actual(t)
	r.modelFile(1)
	r.write("notes.txt", "mine")
	r.write("other.csv", "a,b\n1,2\n")
	r.write("bad.csv", strings.Replace(levelsTable, "25.5", "fast", 1))
	r.write("broken.json", `{"kind": "fit", "format": 1, "model": {"step_ms": -1}}`)
	r.write("newer.json", `{"kind": "fit", "format": 2}`)
	for line, want := range map[string]string{
		"fit --sim --out notes.txt":                 "is not overwritten",
		"fit other.csv":                             "needs the columns",
		"fit bad.csv":                               `bad.csv:2: ttft_ms.p50 "fast"`,
		"fit bad.csv --url 127.0.0.1:1":             "--url is for a live fit",
		"fit --sim --no-stream":                     "streamed tokens",
		"predict":                                   "name a model's file",
		"predict nonesuch.json":                     "no fit at",
		"predict broken.json":                       "step_ms is negative",
		"predict newer.json":                        "install a newer one",
		"predict fit.json --sim":                    "contacts no server",
		"predict fit.json --target-rate 5":          "add one, as in --slo",
		"predict fit.json --headroom 20":            "try 20%",
		"predict fit.json --images 1":               "what images cost",
		"predict fit.json --api embeddings":         "says nothing of embeddings",
		"predict fit.json --rate 1000 -d 24h":       "limited to 2,000,000 requests",
		"serve --preset notes.txt --listen invalid": "not a saved fit",
	} {
		res := r.run(line)
		assert.Equal(t, 2, res.code, line)
		assert.Contains(t, res.stderr, want, line)
	}
	assert.Equal(t, "mine", r.read("notes.txt"))
}

func TestAFitOfTheFirstFormatStillPredicts(t *testing.T) {
	text, err := os.ReadFile("testdata/format1/fit.json")
	require.NoError(t, err)
	r := actual(t)
	r.write("fit.json", string(text))
	assert.InEpsilon(t, 18.6, *r.level(0, "predict fit.json -c 1 -n 100").ITL.P50, 0.05)
}
