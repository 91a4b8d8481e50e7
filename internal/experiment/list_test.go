package experiment_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestEachLevelRunsItsOwnDuration(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		for _, l := range r.JSON(0, "--rate 0.2,0.1,0.5 --arrivals even -d 300s"+rig.Brief).Levels {
			assert.Equal(r, results.StoppedDuration, l.Stopped)
			assert.Equal(r, int(300**l.Load.Rate), l.Requests.OK)
		}
	})
}

func TestHundredsOfTinyLevelsAllFinish(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		run := r.JSON(0, "-n 2 --output-tokens 2 --no-save --rate 100"+strings.Repeat(",100", 199))
		require.Len(r, run.Levels, 200)
		for _, l := range run.Levels {
			assert.Equal(r, stats.Requests{Sent: 2, OK: 2}, l.Requests)
		}
	})
}

func TestNoLoadNamedIsASweep(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("quick")
		var peaks []int
		for _, l := range r.JSON(0, "-n 16 --output-tokens 20").Levels {
			peaks = append(peaks, l.PeakInFlight)
		}
		assert.Equal(r, []int{1, 2, 4, 8}, peaks)
		assert.Contains(r, r.Run("").Stdout, "Usage:")
	})
}

// The figures were measured with Llama 3.2 3B on Ollama, on an M1 Pro.
func TestTheProbeReproducesThePublishedSingleRequests(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("m1-pro")
		assert.Len(r, rig.Decode[results.Probe](r, 0, "probe").Conditions, 3, "nothing is unloaded unasked")
		c := rig.Decode[results.Probe](r, 0, "probe --cold --api ollama").Conditions
		warm, long, cached, cold := c[0], c[1], c[2], c[3]
		got := []float64{
			*warm.TTFT.P50, *warm.ITL.P50, *long.TTFT.P50, *long.ITL.P50, *cold.TTFT.P50, *cold.Server.Load,
			*cold.Server.Prefill,
		}
		r.Logf("%.1f, cached %.1f", got, *cached.TTFT.P50)
		assert.InEpsilonSlice(r, []float64{145, 18.5, 2620, 22.9, 2570, 2019, 531}, got, 0.15)
		assert.True(r, *cached.TTFT.P50 >= 36*0.85 && *cached.TTFT.P50 <= 49*1.15)
		assert.InDelta(r, 16, *cold.Overhead, 0.01, "the preset's overhead, which its own timings leave out")
		assert.InEpsilon(r, 1420 / *long.Server.Prefill * 1000, *long.PrefillTPS, 1e-9)

		r.Serve(&mock.Server{})
		assert.Equal(r, 2, r.Run("probe --cold").Code)
	})
}
