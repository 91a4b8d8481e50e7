package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/pkg/stats"
)

// The figures were measured with Llama 3.2 3B on Ollama, on an M1 Pro.
func TestM1ProReproducesThePublishedClosedLoops(t *testing.T) {
	for _, want := range []struct {
		slots, users               int
		ttft, itl, e2e, throughput float64
	}{
		{1, 1, 145, 18.9, 2500, 50},
		{1, 8, 17553, 19.0, 19900, 50},
		{4, 4, 527, 51.3, 7000, 73},
		{4, 8, 7131, 49.1, 13300, 77},
	} {
		virtual(t, func(r *rig) {
			r.simulate(fmt.Sprint("m1-pro,slots=", want.slots))
			l := r.level(0, fmt.Sprint("--prompt-tokens 80 -n 24 -c ", want.users))
			got := []float64{*l.TTFT.P50, *l.ITL.P50, *l.E2E.P50, *l.Throughput.OutputTokens}
			r.Logf("%v: %.1f", want, got)
			assert.InEpsilonSlice(r, []float64{want.ttft, want.itl, want.e2e, want.throughput}, got, 0.15)
		})
	}
}

// exact is a one-slot server that takes 100 ms for a request of one token.
const exact = "slots=1,overhead=0,step=100ms,prefill=0,jitter=0,cache-tokens=0,timings=false"

func TestOneSlotUnderPoissonLoadIsAnMD1Queue(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(exact)
		l := r.level(0, "--rate 5/s -n 15000 --prompt-tokens 8 --output-tokens 1 --no-save -q")
		const load, service = 0.5, 100.0
		r.Logf("mean wait %.2f ms", *l.TTFT.Mean-service)
		assert.InEpsilon(r, load*service/(2*(1-load)), *l.TTFT.Mean-service, 0.05)
		assert.Equal(r, stats.Holds, l.Little.Verdict)
		assert.InEpsilon(r, *l.Little.ArrivalRate**l.Little.MeanTime, *l.Little.InSystem, 0.01)
	})
}

func TestAnOpenLoopShowsTheFreezeThatAClosedLoopHides(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(exact + ",freeze-every=50s,freeze-for=10s")
		closed := r.level(0, "-c 1 -d 100s --output-tokens 1")
		open := r.level(0, "--rate 5/s -d 100s --output-tokens 1")
		assert.InDelta(r, 100, *closed.TTFT.P99, 1)
		assert.InDelta(r, 10_100, *closed.TTFT.Max, 1)
		assert.Greater(r, *open.TTFT.P95, 5000.0)
	})
}

func TestOverloadIsMarkedUnstable(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(exact)
		run := r.json(4, "--rate 12,7 -n 1000 --output-tokens 1 --slo ttft<10m")
		over, under := run.Levels[0], run.Levels[1]
		assert.Equal(r, stats.Violated, over.Little.Verdict)
		assert.Contains(r, codes(over), "backlog")
		assert.True(r, *over.SLOs[0].Met && !over.SLOs[0].Conclusive)
		assert.InEpsilon(r, 10, *over.Steady.Requests, 0.02, "the server's capacity")

		assert.Equal(r, stats.Holds, under.Little.Verdict)
		assert.InDelta(r, 100, *under.TTFT.Min, 0.1)
		assert.Less(r, *under.TTFT.Max, 3000.0, "the backlog of the level before had cleared")
		assert.True(r, under.SLOs[0].Conclusive)
	})
}
