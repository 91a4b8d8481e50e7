package cli

import (
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

const small = " --prompt-tokens 16 --output-tokens 5 -q"

func TestABacklogShowsInAnyOrderOfService(t *testing.T) {
	skipIfShort(t)
	for name, order := range map[string]func(a, b *waiter) int{"oldest": oldestFirst, "newest": newestFirst, "shortest": shortestFirst} {
		for _, more := range []string{small, " --prompt-tokens 16 -q --grace 2s --output-tokens 2..8"} {
			virtual(t, func(r *rig) {
				r.serve(queueing(4, 100*ms, order))
				l := r.level(0, "--rate 12/s -d 40s --slo ttft<1s@p50 --no-fail"+more)
				assert.Equal(r, stats.Violated, l.Little.Verdict, name+more)
				assert.Equal(r, results.CauseQueueing, l.Diagnosis.Cause, name+more)
				assert.False(r, *l.SLOs[0].Met && l.SLOs[0].Conclusive, name+more)
			})
		}
	}
	virtual(t, func(r *rig) {
		r.serve(queueing(4, 100*ms, newestFirst))
		assert.Equal(r, 4, r.run("--rate 12/s -d 60s --settle --slo ttft<1s@p50"+small).code)
		c := r.json(0, "capacity --slo ttft<1s@p50 --budget 1h"+small).Capacity
		assert.True(r, *c.Low < 8.2 && *c.High > 7, "%v to %v", *c.Low, *c.High)
	})
}

func TestARisingRateIsNoBacklog(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, time.Second) }})
		r.write("ramp.yaml", "stages: [{rate: 2/s, ramp-to: 60/s, duration: 30s}]")
		assert.Equal(r, stats.Holds, r.level(0, "run ramp.yaml --output-tokens 2").Little.Verdict)
	})
}

func TestAStalledRequestIsAFailure(t *testing.T) {
	for _, afterTokens := range []int{2, 0} {
		virtual(t, func(r *rig) {
			const line = "--rate 10/s -d 10s --grace 2s" + small
			r.serve(paced(func(time.Duration, int) time.Duration { return 100 * ms }))
			r.json(0, line+" --out healthy")
			r.serve(hanging(4, afterTokens, 100*ms))
			l := r.level(1, line+" --out hung")
			assert.Equal(r, results.CauseStalls, l.Diagnosis.Cause)
			assert.InDelta(r, l.Requests.Sent/4, l.Failures(stats.KindStalled), 1)
			assert.Zero(r, l.Requests.Cancelled)
			for _, v := range r.level(1, "report hung --slo ttft<1s,itl<1s,errors<10%").SLOs {
				assert.InDelta(r, 0.75, *v.Attainment, 0.02, v.Objective)
			}
			assert.Equal(r, results.Worse, verdicts(decode[results.Comparison](r, 1, "compare healthy hung"))["error_share"])
		})
	}
}

func TestARequestThatWasOnlyUnfinishedIsNot(t *testing.T) {
	for name, server := range map[string]func() *mock{
		"slow":   func() *mock { return paced(func(time.Duration, int) time.Duration { return 3 * time.Second }) },
		"queued": func() *mock { return queueing(1, time.Second, oldestFirst) },
		"paused": func() *mock { return pausing(11*time.Second, 8*time.Second, 10*ms) },
	} {
		virtual(t, func(r *rig) {
			r.serve(server())
			l := r.level(0, "--rate 2/s -d 21s --grace 0 --warmup 0"+small)
			assert.Zero(r, l.Requests.Failed, name)
			assert.Positive(r, l.Requests.Cancelled, name)
		})
	}
}

func TestAnOverloadThatIsMostlyCancelledIsQueueing(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(queueing(1, 450*ms, oldestFirst))
		l := r.level(0, "--rate 3.2/s --arrivals even -d 10s --grace 0"+small)
		assert.Equal(r, []int{32, 28}, []int{l.Requests.Sent, l.Requests.Cancelled})
		assert.Equal(r, results.CauseQueueing, l.Diagnosis.Cause)
	})
}

func TestErrorsAreLimitedForClassesWithNoSLO(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			if w.words() > 200 {
				http.Error(w, "out of memory", http.StatusInternalServerError)
				return
			}
			w.stream(w.MaxTokens, 10*ms)
		}})
		r.write("mix.yaml", "output-tokens: 5\nclasses:\n- {name: short, prompt-tokens: 16, slo: [ttft<1s]}\n- {name: long, prompt-tokens: 400}\n")
		res := r.run("run mix.yaml -c 2 -n 200")
		assert.Equal(r, 1, res.code)
		assert.Contains(r, oneLine(res.stdout), "with no SLO on errors, errors<5% is assumed")
		assert.Equal(r, 1, r.run("run mix.yaml --rate 20 --settle").code)
		assert.Equal(r, "errors<5%", r.json(1, "capacity mix.yaml").Capacity.Binding)
	})
}

func TestAPassRestsOnTheLeastTime(t *testing.T) {
	skipIfShort(t)
	const line = "--rate 30/s --settle --slo ttft<500ms --prompt-tokens 8 --output-tokens 2 -q"
	virtual(t, func(r *rig) {
		r.serve(pausing(10*time.Second, 3*time.Second, 10*ms))
		assert.InDelta(r, 0.75, *r.level(1, line).SLOs[0].Attainment, 0.05)
		// The brief trials are over before the first pause.
		r.simulate(fourSlots + ",freeze-every=100s,freeze-for=30s")
		assert.Nil(r, r.json(4, "capacity --slo ttft<150ms@p90 --min-time 100s --budget 3m"+brief).Capacity.Low)
	})
	for more, seconds := range map[string]float64{"": 30, " --min-time 45s": 45, " -d 5s": 5, " -n 150": 5} {
		virtual(t, func(r *rig) {
			r.serve(&mock{})
			l := r.level(0, line+" --out run"+more)
			assert.Equal(r, results.StoppedSettled, l.Stopped)
			assert.InDelta(r, seconds, l.Duration, 1)
			assert.Equal(r, seconds < 30, strings.Contains(oneLine(r.run("report run").stdout), "it rests on only"))
		})
	}
}

func TestACapacityRestsOnTheLeastTimeUnlessTheBudgetIsShorter(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(fourSlots)
		const line = "capacity --slo ttft<200ms@p80" + brief
		run := r.json(0, line)
		c := run.Capacity
		assert.GreaterOrEqual(r, run.Levels[*c.LowLevel].Duration, 30.0)
		assert.True(r, *c.Low <= *c.Rate && *c.Rate < *c.High)
		for _, trial := range c.Trials {
			if l := run.Levels[trial.Level]; trial.Verdict == results.TrialMet {
				assert.InEpsilon(r, float64(l.Requests.Sent)/l.Duration, *trial.Rate, 0.05, "credited with what arrived")
			}
		}
		res := r.run(line + " --min-time 5m --budget 100s")
		assert.Equal(r, 0, res.code, res.stdout)
		assert.Contains(r, oneLine(res.stdout), "it rests on only")
	})
}

// windowedGateway lets in so many requests in each minute.
func windowedGateway(allowed int) *mock {
	var mu sync.Mutex
	used := map[int64]int{}
	return &mock{answer: func(w *reply, _ int) {
		mu.Lock()
		used[time.Now().Unix()/60]++
		over := used[time.Now().Unix()/60] > allowed
		mu.Unlock()
		if over {
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return
		}
		w.stream(w.MaxTokens, 10*ms)
	}}
}

func TestTheCapacityOfAQuotaIsItsLastingRate(t *testing.T) {
	for name, server := range map[string]func() *mock{
		"a deep bucket":  func() *mock { return refusingGateway(300, 2, 10*ms) },
		"a drained one":  func() *mock { return refusingGateway(30, 2, 10*ms) },
		"a fixed window": func() *mock { return windowedGateway(120) },
	} {
		virtual(t, func(r *rig) {
			r.serve(server())
			if name == "a drained one" {
				r.run("-c 4 -n 40" + small)
			}
			c := r.json(0, "capacity --slo ttft<1s --out run"+small).Capacity
			assert.InDelta(r, 1.9, *c.Rate, 0.2, name)
			assert.Equal(r, "rate_limit", c.Binding, name)
			assert.Contains(r, oneLine(r.run("report run").stdout), "a rate limit sets this")
		})
	}
}

func TestTheRatesOfConversationsComeInBothUnits(t *testing.T) {
	skipIfShort(t)
	for _, by := range []string{"rate", "concurrency"} {
		virtual(t, func(r *rig) {
			r.simulate(fourSlots)
			c := r.json(0, "capacity --turns 4 --min-time 1s --slo ttft<110ms@p80 --target-rate 100 --out run --by "+by+brief).Capacity
			assert.InEpsilon(r, 4**c.ConversationRate, *c.RequestRate, 1e-9)
			each := *c.ConversationRate
			if by == "rate" {
				each = *c.Low
			}
			assert.EqualValues(r, math.Ceil(100/each), *c.Replicas)
			assert.Contains(r, oneLine(r.run("report run").stdout), "replicas for 100 conversations (400 requests) a second")
		})
	}
}

func TestDriftIsNotBatching(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/1000 }))
		for _, l := range r.json(0, "-c 1,2,4 -d 12s"+small).Levels {
			assert.Contains(r, codes(l), "drift")
			assert.Equal(r, results.CauseUnknown, l.Diagnosis.Cause)
		}
		r.serve(paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/1000 }))
		assert.Equal(r, results.CauseUnknown, r.json(0, "-c 1,4 -d 12s --output-tokens 50").Levels[1].Diagnosis.Cause, "with few, long replies")

		r.simulate("slots=16,step=20ms,per-sequence=3ms")
		assert.Equal(r, results.CauseBatching, r.level(0, "-c 8 --stagger 10s -d 15s"+small).Diagnosis.Cause, "users who join are no drift")
	})
}

func TestUnevenReplicasAreNotBatching(t *testing.T) {
	inTurn := func() *mock {
		return paced(func(_ time.Duration, n int) time.Duration { return []time.Duration{20 * ms, 20 * ms, 80 * ms}[n%3] })
	}
	for line, server := range map[string]func() *mock{
		"-c 1,8": func() *mock { return spilling(2, 20*ms, 80*ms) }, "--rate 8": func() *mock { return spilling(2, 20*ms, 80*ms) },
		"-c 1": inTurn, "-c 8": inTurn,
	} {
		virtual(t, func(r *rig) {
			r.serve(server())
			levels := r.json(0, line+" -d 10s"+small).Levels
			d := levels[len(levels)-1].Diagnosis
			assert.Equal(r, results.CauseUneven, d.Cause, line)
			assert.Regexp(r, `ITL of 20.0 ms, and \d+ at 80.0 ms`, d.Evidence)
		})
	}
}

func TestPreemptionIsNamedOnlyFromTheServersMetrics(t *testing.T) {
	for withMetrics, cause := range map[bool]results.Cause{true: "preemption", false: "unknown"} {
		virtual(t, func(r *rig) {
			r.serve(preempting(150, 20*ms, withMetrics))
			levels := r.json(0, "-c 1,8 -n 32 --output-tokens 40").Levels
			assert.Equal(r, []results.Cause{"none", cause}, []results.Cause{levels[0].Diagnosis.Cause, levels[1].Diagnosis.Cause})
		})
	}
}

func TestARunInProgressHasNoVerdictYet(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		var running sync.WaitGroup
		other := *r
		running.Go(func() { other.run("--rate 20 -d 10s --slo ttft<1s --out run" + small) })
		time.Sleep(5 * time.Second)
		res := r.run("report run")
		assert.Equal(r, 4, res.code)
		assert.Contains(r, res.stdout, "STILL RUNNING")
		assert.NotRegexp(r, "PASS|INTERRUPTED", res.stdout)
		running.Wait()
		require.False(r, r.json(0, "report run").InProgress)
	})
}

// dying answers nothing after a time, though it still takes requests.
func dying(after time.Duration) *mock {
	began := time.Now()
	return &mock{answer: func(w *reply, _ int) {
		if time.Since(began) > after {
			<-w.ctx.Done()
		}
		w.stream(w.MaxTokens, 20*ms)
	}}
}

func TestAClosedLoopDoesNotPassAServerThatDied(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(dying(20 * time.Second))
		assert.Equal(r, results.CauseStalls, r.level(1, "-c 4 -d 40s --grace 2s --slo ttft<1s"+small).Diagnosis.Cause)
		healthy := paced(func(time.Duration, int) time.Duration { return 20 * ms })
		assert.Equal(r, 1, r.run("compare -c 4 -d 16s --grace 2s"+small+r.serveTwo(healthy, dying(8*time.Second))).code)
	})
}

func TestOneSlowSuccessDoesNotExcuseManyHangs(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			w.tokens(2, 50*ms)
			if n == 5 {
				w.sleep(6 * time.Second)
			} else if n%4 == 0 {
				<-w.ctx.Done()
			}
			w.stream(3, 50*ms)
		}})
		assert.Equal(r, results.CauseStalls, r.level(1, "--rate 10 -d 10s --grace 2s"+small).Diagnosis.Cause)
	})
}

func TestAHungRequestDoesNotUseUpTheBudgetOfASearch(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		pool := &slotPool{free: 2, order: oldestFirst}
		r.serve(&mock{answer: func(w *reply, n int) {
			if n == 20 {
				<-w.ctx.Done()
			}
			pool.serve(w, 20*ms)
		}})
		assert.InDelta(r, 17, *r.json(0, "capacity --slo ttft<500ms@p80 --timeout 1h"+small).Capacity.Rate, 3)
	})
}

func TestATTFTThatMerelyVariesIsNoQueue(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			w.sleep(time.Duration(2e9 * math.Exp(0.8*rand.New(rand.NewPCG(1, uint64(n))).NormFloat64())))
			w.stream(w.MaxTokens, 20*ms)
		}})
		l := r.level(0, "--rate 10 -d 15s --grace 0"+small)
		assert.Equal(r, []any{results.CauseUnknown, 0}, []any{l.Diagnosis.Cause, l.Requests.Failed})
	})
}
