package experiment_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestAFitKeepsTheFaultsThatItsModelLeavesOut(t *testing.T) {
	rig.SkipIfShort(t)
	for fault, doubt := range map[string]string{
		"error-rate=0.03":                "blind to the errors",
		"freeze-every=20s,freeze-for=2s": "blind to the server's pauses",
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate(mock.Slow + "," + fault)
			fitted := r.Run("fit --out fit.json --budget 90s")
			assert.Contains(r, rig.OneLine(fitted.Stdout), doubt, fault)
			assert.NotContains(r, fitted.Stdout, "GOOD FIT", fault)
			assert.Contains(r, rig.Said(r.JSON(4, "predict fit.json --rate 0.3/s -n 100 --slo errors<1%").Answer,
				"UNDECIDED"), doubt)
		})
	}
}

func TestAFitFindsTheBoundOfAQueueAndPredictsWhatItSheds(t *testing.T) {
	rig.SkipIfShort(t)
	for queue, bound := range map[string]int{"queue=2": 6, "queue=20": 24} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate(mock.Slow + "," + queue)
			f := rig.Decode[results.Fit](r, 0, "fit --out fit.json --budget 90s")
			assert.Equal(r, []int{bound, 0}, []int{f.Limits.InFlight.Value, f.Faults.Failed})
			const load = " --rate 8/s -n 200 --prompt-tokens 50 --output-tokens 20 --no-save"
			measured, predicted := r.Level(1, load), r.Level(1, "predict fit.json"+load)
			assert.InEpsilon(r, measured.Requests.Failed, predicted.Requests.Failed, 0.1)
		})
	}
}

func TestAFitPredictsLoadsThatItNeverSaw(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.Slow)
		res := r.Run("fit --out fit.json --header X-Key:hunter2hunter2")
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.LessOrEqual(r, res.Took, 3*time.Minute)
		assert.Regexp(r, `A step (39|40)\.\d ms for one user.* Slots 4, `+
			`by its timings .* the limit was not reached.* predicted measured .*GOOD FIT`, rig.OneLine(res.Stdout))
		assert.NotContains(r, r.Read("fit.json")+res.Stdout, "hunter2")

		for _, load := range []string{
			"--rate 1 -n 100 --prompt-tokens 100..500 --output-tokens 20",
			"-c 6 -n 36 --turns 3 --prefix-tokens 600 --output-tokens 16",
		} {
			measured, predicted := r.Level(0, load+" --no-save"), r.Level(0, "predict fit.json --no-save "+load)
			assert.Equal(r, measured.Requests, predicted.Requests)
			assert.InEpsilon(r, *measured.TTFT.P50, *predicted.TTFT.P50, 0.1, load)
			assert.InEpsilon(r, *measured.ITL.P50, *predicted.ITL.P50, 0.05, load)
			assert.InEpsilon(r, *measured.E2E.P50, *predicted.E2E.P50, 0.06, load)
		}

		r.Simulate("fit.json")
		assert.InEpsilon(r, 40, *r.Level(0, "-c 1 -n 5 --output-tokens 20").ITL.P50, 0.05,
			"it stands in for the server")
	})
}

func TestAServerThatOthersLoadIsAPoorFit(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		var mu sync.Mutex
		rng := rand.New(rand.NewPCG(1, 1))
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			mu.Lock()
			wait, gap := time.Duration(rng.ExpFloat64()*float64(time.Second)), time.Duration(10+rng.IntN(80))*ms
			mu.Unlock()
			w.Sleep(wait)
			w.Stream(w.MaxTokens, gap)
		}})
		res := r.Run("fit --out fit.json --max-in-flight 8")
		assert.Equal(r, 4, res.Code)
		assert.Contains(r, res.Stderr, "poor_fit")
		assert.Contains(r, rig.Codes(r.Level(4, "predict fit.json -c 1 -n 200")), "poor_fit")
	})
}

func TestAFitThatBreaksOffSavesWhatWasMeasured(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.Slow)
		for i, after := range []time.Duration{15 * time.Second, 100 * time.Second} {
			r.InterruptAfter(after)
			res := r.Run("fit --out f.json")
			assert.Equal(r, []any{130, after}, []any{res.Code, res.Took})
			f := r.SavedFit([]string{"f.json", "f-2.json"}[i])
			assert.True(r, f.Poor())
			assert.Contains(r, rig.OneLine(res.Stdout), "the measuring was interrupted")
			assert.InEpsilon(r, 40, f.Levels[0].Measured["itl_ms.p50"], 0.1)
			assert.InEpsilon(r, 40, f.Levels[0].Predicted["itl_ms.p50"], 0.1)
		}

		r.InterruptAfter(ms)
		assert.Equal(r, 130, r.Run("fit --out nothing.json").Code)
		assert.NoFileExists(r, "nothing.json")

		healthy, dies := r.Simulator(mock.Slow), time.Now().Add(20*time.Second)
		r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if time.Now().After(dies) {
				panic(http.ErrAbortHandler)
			}
			healthy.ServeHTTP(w, req)
		}))
		assert.NotEqual(r, 0, r.Run("fit --out lost.json").Code)
		assert.True(r, r.SavedFit("lost.json").Poor())
	})
}

// assertFindsKVCache fits a simulator that tells nothing of itself, once for each way of admitting.
func assertFindsKVCache(t *testing.T, spec string, tokens int, within float64) {
	for _, reserves := range []bool{false, true} {
		rig.Virtual(t, func(r *rig.Rig) {
			spec := fmt.Sprintf("%s,kv-tokens=%d,reserve-replies=%v", spec, tokens, reserves)
			r.Simulate(spec)
			res := r.Run("fit --out fit.json --budget 50s")
			require.Equal(r, 0, res.Code, spec)
			assert.LessOrEqual(r, res.Took, 50*time.Second, spec)
			f := r.SavedFit("fit.json")
			assert.InEpsilon(r, tokens, f.Model.KVTokens, within, spec)
			for _, m := range append(f.Alternatives, f.Model) {
				assert.Equal(r, reserves, m.ReservesReplies, spec)
			}
		})
	}
}

func TestAFitTellsTheWaysOfAdmittingApart(t *testing.T) {
	rig.SkipIfShort(t)
	assertFindsKVCache(t, "slots=32", 6000, 0.03)
}
