package analysis_test

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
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
	spec = fmt.Sprintf("slots=64,step=%dms,per-sequence=20us,prefill=10us,jitter=0.0%d,timings=%t,seed=%d", step,
		between(0, 9), rng.IntN(2) == 0, seed)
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
	rig.Virtual(t, func(r *rig.Rig) {
		var spec, line string
		spec, line, slots = plant(cause, seed)
		r.Simulate(spec)
		d = r.Level(0, line).Diagnosis
		if d.Cause != cause {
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
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("slots=4,step=20ms")
		levels := r.JSON(0, "-c 1,2,4,8,16 -n 48 --output-tokens 16 --prompt-tokens 16").Levels
		for _, l := range levels {
			assert.Equal(r, *l.Load.Concurrency == 4, l.Diagnosis.Knee)
		}
		assert.Contains(r, levels[4].Diagnosis.Evidence, "12 of 16 requests were waiting")
		r.Simulate("m1-pro,slots=4")
		assert.Equal(r, results.CauseQueueing, r.Level(0, "-c 6 -n 24 --output-tokens 32").Diagnosis.Cause,
			"a full server, though batching slows it as much")
		assert.Equal(r, results.CauseUnknown, r.Level(0, "-c 1 -n 3 --output-tokens 2").Diagnosis.Cause)
	})
}

func TestAHiccupOfABusyServerIsNoColdStart(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n%8 == 0 {
				w.Sleep(time.Second)
			}
			w.Stream(2, 50*ms)
		}})
		assert.NotEqual(t, results.CauseColdStart, r.Level(0, "-c 1 -n 40 --output-tokens 2").Diagnosis.Cause)
	})
}

func TestTheLoadTimeThatAWarmOllamaReportsIsNoColdStart(t *testing.T) {
	t.Parallel()
	for load, cause := range map[time.Duration]results.Cause{0: "none", 3 * time.Second: "cold_start"} {
		rig.Fileless(t, func(r *rig.Rig) {
			var requests atomic.Int32
			r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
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
				_, _ = fmt.Fprintf(w,
					`{"done":true,"done_reason":"length","eval_count":4,"load_duration":%d}`+"\n", loading)
			}))
			assert.Equal(r, cause, r.Level(0, "-c 1 -n 20 --api ollama --model m --output-tokens 4").Diagnosis.Cause)
		})
	}
}

func TestAnOverloadThatIsMostlyCancelledIsQueueing(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(mock.Queueing(1, 450*ms, mock.OldestFirst))
		l := r.Level(0, "--rate 3.2/s --arrivals even -d 10s --grace 0"+rig.Small)
		assert.Equal(r, []int{32, 28}, []int{l.Requests.Sent, l.Requests.Cancelled})
		assert.Equal(r, results.CauseQueueing, l.Diagnosis.Cause)
	})
}

func TestDriftIsNotBatching(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(mock.Paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/1000 }))
		for _, l := range r.JSON(0, "-c 1,2,4 -d 12s"+rig.Small).Levels {
			assert.Contains(r, rig.Codes(l), "drift")
			assert.Equal(r, results.CauseUnknown, l.Diagnosis.Cause)
		}
		r.Serve(mock.Paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/1000 }))
		assert.Equal(r, results.CauseUnknown,
			r.JSON(0, "-c 1,4 -d 12s --output-tokens 50").Levels[1].Diagnosis.Cause, "with few, long replies")

		r.Simulate("slots=16,step=20ms,per-sequence=3ms")
		assert.Equal(r, results.CauseBatching, r.Level(0, "-c 8 --stagger 10s -d 15s"+rig.Small).Diagnosis.Cause,
			"users who join are no drift")
	})
}

func TestUnevenReplicasAreNotBatching(t *testing.T) {
	t.Parallel()
	inTurn := func() *mock.Server {
		return mock.Paced(func(_ time.Duration, n int) time.Duration {
			return []time.Duration{20 * ms, 20 * ms, 80 * ms}[n%3]
		})
	}
	for line, server := range map[string]func() *mock.Server{
		"-c 1,8": func() *mock.Server { return mock.Spilling(2, 20*ms, 80*ms) }, "--rate 8": func() *mock.Server {
			return mock.Spilling(2, 20*ms, 80*ms)
		},
		"-c 1": inTurn, "-c 8": inTurn,
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(server())
			levels := r.JSON(0, line+" -d 10s"+rig.Small).Levels
			d := levels[len(levels)-1].Diagnosis
			assert.Equal(r, results.CauseUneven, d.Cause, line)
			assert.Regexp(r, `ITL of 20.0 ms, and \d+ at 80.0 ms`, d.Evidence)
		})
	}
}

func TestOneServersSlowSpellsAreNotASlowReplica(t *testing.T) {
	t.Parallel()
	inSpells := func(length, period int) func(int) bool {
		return func(n int) bool { return (n+period/2)%period < length }
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		requests string
		isSlow   func(n int) bool
		uneven   bool
	}{
		"a few short spells":   {"32", inSpells(2, 8), false},
		"many spells":          {"200", inSpells(4, 20), false},
		"two replicas in turn": {"12", inSpells(1, 2), true},
		"a replica at random":  {"200", func(int) bool { return rng.IntN(6) == 0 }, true},
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(mock.Paced(func(_ time.Duration, n int) time.Duration {
				if c.isSlow(n) {
					return 30 * ms
				}
				return 20 * ms
			}))
			d := r.Level(0, "-c 1 -n "+c.requests+rig.Small).Diagnosis
			assert.Equal(r, c.uneven, d.Cause == results.CauseUneven, "%s: %s", name, d.Evidence)
		})
	}
}

func TestPreemptionIsNamedOnlyFromTheServersMetrics(t *testing.T) {
	t.Parallel()
	for withMetrics, cause := range map[bool]results.Cause{true: "preemption", false: "unknown"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(mock.Preempting(150, 20*ms, withMetrics))
			levels := r.JSON(0, "-c 1,8 -n 32 --output-tokens 40").Levels
			assert.Equal(r, []results.Cause{"none", cause},
				[]results.Cause{levels[0].Diagnosis.Cause, levels[1].Diagnosis.Cause})
		})
	}
}

func TestATTFTThatMerelyVariesIsNoQueue(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Sleep(time.Duration(2e9 * math.Exp(0.8*rand.New(rand.NewPCG(1, uint64(n))).NormFloat64())))
			w.Stream(w.MaxTokens, 20*ms)
		}})
		l := r.Level(0, "--rate 10 -d 15s --grace 0"+rig.Small)
		assert.Equal(r, []any{results.CauseUnknown, 0}, []any{l.Diagnosis.Cause, l.Requests.Failed})
	})
}
