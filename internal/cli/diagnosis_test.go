package cli

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
)

var plantedCauses = []results.Cause{"none", "queueing", "batching", "prefill", "cold_start", "errors"}

// plant draws a server and a load in which one cause, and no other, slows requests.
// slots is what the diagnosis should estimate, or 0 if the load cannot show it.
func plant(cause results.Cause, seed uint64) (spec, line string, slots int) {
	rng := rand.New(rand.NewPCG(seed, 77))
	between := func(low, high int) int { return low + rng.IntN(high-low+1) }
	step, output, open := between(5, 40), between(12, 24), rng.IntN(2) == 0
	reply := float64(step*output) / 1000 // seconds
	load := func(inSystem int) string {
		if open {
			return fmt.Sprintf("--rate %.4f", float64(inSystem)/reply)
		}
		return fmt.Sprint("-c ", inSystem)
	}
	spec = fmt.Sprintf("slots=64,step=%dms,per-sequence=20us,prefill=10us,jitter=0.0%d,timings=%t,seed=%d", step, between(0, 9), rng.IntN(2) == 0, seed)
	line = fmt.Sprintf("-q --no-save --no-fail -n 60 --seed %d --output-tokens %d~%d ", seed, output, between(0, 4))
	prompt := "32..96"
	switch cause {
	case "queueing":
		slots = between(1, 8)
		spec, line = spec+fmt.Sprint(",slots=", slots), line+load(slots*between(2, 4))
	case "batching":
		spec, line = spec+fmt.Sprintf(",per-sequence=%dus", step*between(100, 150)), line+load(between(5, 7))
	case "prefill":
		spec += fmt.Sprintf(",prefill=%.0fus", reply*float64(between(700, 2000)))
		line, prompt = line+"-c 1", "1000..2000"
	case "cold_start":
		spec += fmt.Sprintf(",keep-alive=%.2fs,load=%ds", 10*reply, between(2, 8))
		line += fmt.Sprintf("--rate %.4f", 1/reply/float64(between(20, 40)))
	case "errors":
		spec, line = spec+fmt.Sprint(",error-rate=0.", between(2, 5)), line+load(between(1, 8))
	default:
		line += load(between(1, 4))
	}
	return spec, line + " --prompt-tokens " + prompt, slots
}

func diagnoseOne(t *testing.T, cause results.Cause, seed uint64) (d results.Diagnosis, slots int) {
	virtual(t, func(r *rig) {
		var spec, line string
		spec, line, slots = plant(cause, seed)
		r.simulate(spec)
		if d = r.level(0, line).Diagnosis; d.Cause != cause {
			r.Logf("%s with %s and %s: %+v", cause, spec, line, d)
		}
	})
	return d, slots
}

func TestEachPlantedCauseIsFound(t *testing.T) {
	for _, cause := range plantedCauses {
		d, slots := diagnoseOne(t, cause, 1)
		assert.Equal(t, cause, d.Cause)
		if slots > 0 {
			assert.Equal(t, &slots, d.Slots)
		}
	}
}

func TestASweepIsExplainedAndItsKneeMarked(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=4,step=20ms")
		levels := r.json(0, "-c 1,2,4,8,16 -n 48 --output-tokens 16 --prompt-tokens 16").Levels
		for _, l := range levels {
			assert.Equal(r, *l.Load.Concurrency == 4, l.Diagnosis.Knee)
		}
		assert.Contains(r, levels[4].Diagnosis.Evidence, "12 of 16 requests were waiting")
		r.simulate("m1-pro,slots=4")
		assert.Equal(r, results.CauseQueueing, r.level(0, "-c 6 -n 24 --output-tokens 32").Diagnosis.Cause, "a full server, though batching slows it as much")
		assert.Equal(r, results.CauseUnknown, r.level(0, "-c 1 -n 3 --output-tokens 2").Diagnosis.Cause)
	})
}

func TestAHiccupOfABusyServerIsNoColdStart(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			if n%8 == 0 {
				w.sleep(time.Second)
			}
			w.stream(2, 50*ms)
		}})
		assert.NotEqual(t, results.CauseColdStart, r.level(0, "-c 1 -n 40 --output-tokens 2").Diagnosis.Cause)
	})
}

func TestTheLoadTimeThatAWarmOllamaReportsIsNoColdStart(t *testing.T) {
	for load, cause := range map[time.Duration]results.Cause{0: "none", 3 * time.Second: "cold_start"} {
		virtual(t, func(r *rig) {
			var requests atomic.Int32
			r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodGet {
					_, _ = io.WriteString(w, `{"version":"0.24.0","models":[{"name":"m"}],"data":[{"id":"m"}]}`)
					return
				}
				loading := 180 * ms
				if requests.Add(1) == 15 {
					loading += load
				}
				time.Sleep(loading)
				for range 4 {
					time.Sleep(20 * ms)
					_, _ = fmt.Fprintln(w, `{"message":{"content":" re"}}`)
					_ = http.NewResponseController(w).Flush()
				}
				_, _ = fmt.Fprintf(w, `{"done":true,"done_reason":"length","eval_count":4,"load_duration":%d}`+"\n", loading)
			}))
			assert.Equal(r, cause, r.level(0, "-c 1 -n 20 --api ollama --model m --output-tokens 4").Diagnosis.Cause)
		})
	}
}
