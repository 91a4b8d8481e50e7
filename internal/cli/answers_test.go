package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// fourSlots serves 80 one-token requests a second.
const fourSlots = "slots=4,overhead=0,step=50ms,per-sequence=0,prefill=0,jitter=0,cache-tokens=0,timings=false"

const brief = " --prompt-tokens 8 --output-tokens 1 -q"

func TestCapacity(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(fourSlots)
		res := r.run("capacity --slo ttft<150ms --target-rate 500 --out found" + brief)
		require.Equal(r, 0, res.code, res.stderr)
		assert.Less(r, res.took, 3*time.Minute)
		assert.Contains(r, oneLine(res.stdout), "ttft<150ms@p95 is the first SLO to be missed")
		c := r.json(0, "report found").Capacity
		assert.True(r, 40 < *c.Low && *c.Low <= *c.Rate && *c.Rate <= *c.High && *c.High < 80, "%v %v %v", *c.Low, *c.Rate, *c.High)
		assert.Equal(r, int(500 / *c.Low)+1, *c.Replicas)

		users := r.json(0, "capacity --by concurrency --slo ttft<110ms"+brief).Capacity
		assert.Equal(r, 8, *users.Concurrency, "each waits for one other")
	})
}

func TestCapacitysOtherExitCodes(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(fourSlots)
		res := r.run("capacity --slo ttft<10ms" + brief)
		assert.Equal(r, 1, res.code)
		assert.Contains(r, oneLine(res.stdout), "even one request at a time misses ttft<10ms@p95")

		res = r.run("capacity --slo ttft<150ms --budget 5s" + brief)
		assert.Equal(r, 4, res.code)
		assert.InDelta(r, 5, res.took.Seconds(), 0.5)
		assert.Contains(r, oneLine(res.stdout), "more; raise --budget")

		assert.Equal(r, 2, r.run("capacity").code)
		r.interruptAfter(5 * time.Second)
		assert.True(r, r.json(130, "capacity --slo ttft<150ms"+brief).Interrupted)
	})
}

func TestSettleStopsAClearCaseEarlyAndLeavesABorderlineOneUndecided(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(exact)
		for objective, code := range map[string]int{"ttft<5s": 0, "ttft<50ms": 1} {
			l := r.level(code, "--rate 5 --settle -n 2000 --slo "+objective+brief)
			assert.Equal(r, results.StoppedSettled, l.Stopped)
			assert.True(r, l.SLOs[0].Conclusive && l.Requests.Sent < 400, "%+v", l.SLOs[0])
		}
		// The wait of this M/D/1 queue has a p95 of 205 ms.
		l := r.level(4, "--rate 5 --settle -n 600 --slo ttft<305ms"+brief)
		assert.False(r, l.SLOs[0].Conclusive)
		assert.Equal(r, 600, l.Requests.Sent)
	})
}

func TestTokensOfRequestsCutOffAtTheDeadlineCountInTheWindow(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(8, time.Second) }})
		const line = "-c 10 --stagger 8s --warmup 0 --output-tokens 8 "
		waited := r.level(0, line+"-d 10s")
		assert.Equal(r, []int{13, 13 * 8}, []int{waited.Requests.OK, waited.Tokens.Output}, "by default, replies are followed to their end")
		assert.InEpsilon(r, 13*8/17.6, *waited.Throughput.OutputTokens, 0.001)

		cut := r.level(0, line+"-d 61s --grace 0")
		assert.Equal(r, 10, cut.Requests.Cancelled)
		assert.InEpsilon(r, 10, *cut.Steady.OutputTokens, 0.02, "ten streams of a token a second")
	})
}

func TestTheSteadyRateIsTheCapacityInShortAndLongRuns(t *testing.T) {
	for _, duration := range []string{"11s", "100s"} {
		virtual(t, func(r *rig) {
			r.simulate("slots=4,overhead=0,step=250ms,per-sequence=0,prefill=0,jitter=0")
			assert.InEpsilon(r, 16, *r.level(0, "-c 8 --output-tokens 4 -d "+duration).Steady.OutputTokens, 0.02, duration)
		})
	}
}

func TestEachLevelRunsItsOwnDuration(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(exact)
		for _, l := range r.json(0, "--rate 0.2,0.1,0.5 --arrivals even -d 300s"+brief).Levels {
			assert.Equal(r, results.StoppedDuration, l.Stopped)
			assert.Equal(r, int(300**l.Load.Rate), l.Requests.OK)
		}
	})
}

func TestAttainmentCountsFailuresAndChainsMultiplyThem(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			switch n % 10 {
			case 0:
				w.send(`{"error":"no"}`)
			case 1:
				w.stream(2, time.Second)
			default:
				w.stream(2, 10*ms)
			}
		}})
		l := r.level(1, "-c 1 -n 100 --warmup 0 --output-tokens 2 --slo e2e<1500ms --chain 3")
		assert.Equal(r, 0.8, *l.SLOs[0].Attainment)
		arithmetic := fmt.Sprint(l.Diagnosis.Arithmetic)
		assert.Contains(r, arithmetic, "allows an ITL of at most 500 ms for 2 tokens")
		assert.Contains(r, arithmetic, "48.8% have one that misses e2e<1500ms@p95")
	})
}

func TestASettledRunIsJudgedAlikeLiveAndSaved(t *testing.T) {
	for limit, code := range map[string]int{"": 0, " -n 40": 4} {
		virtual(t, func(r *rig) {
			r.simulate("slots=2,step=10ms")
			live := r.level(code, "--rate 10 --output-tokens 10 --settle --slo ttft<400ms --out run"+limit)
			for _, again := range []string{"--chain 2", "--slo ttft<400ms"} {
				assert.Equal(r, live.SLOs, r.level(code, "report run "+again).SLOs, again)
			}
		})
	}
}
