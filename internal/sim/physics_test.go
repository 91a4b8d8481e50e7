package sim_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The figures were measured with Llama 3.2 3B on Ollama, on an M1 Pro.
func TestM1ProReproducesThePublishedClosedLoops(t *testing.T) {
	t.Parallel()
	for _, want := range []struct {
		slots, users               int
		ttft, itl, e2e, throughput float64
	}{
		{1, 1, 145, 18.9, 2500, 50},
		{1, 8, 17553, 19.0, 19900, 50},
		{4, 4, 527, 51.3, 7000, 73},
		{4, 8, 7131, 49.1, 13300, 77},
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Simulate(fmt.Sprint("m1-pro,slots=", want.slots))
			l := r.Level(0, fmt.Sprint("--prompt-tokens 80 -n 24 -c ", want.users))
			got := []float64{*l.TTFT.P50, *l.ITL.P50, *l.E2E.P50, *l.Throughput.OutputTokens}
			r.Logf("%v: %.1f", want, got)
			assert.InEpsilonSlice(r, []float64{want.ttft, want.itl, want.e2e, want.throughput}, got, 0.15)
		})
	}
}

func TestOneSlotUnderPoissonLoadIsAnMD1Queue(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		l := r.Level(0, "--rate 5/s -n 15000 --prompt-tokens 8 --output-tokens 1 --no-save -q")
		const load, service = 0.5, 100.0
		r.Logf("mean wait %.2f ms", *l.TTFT.Mean-service)
		assert.InEpsilon(r, load*service/(2*(1-load)), *l.TTFT.Mean-service, 0.05)
		assert.Equal(r, stats.Holds, l.Little.Verdict)
		assert.InEpsilon(r, *l.Little.ArrivalRate**l.Little.MeanTime, *l.Little.InSystem, 0.01)
	})
}
