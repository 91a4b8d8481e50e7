package analysis_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestARampIsNoBacklog(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, time.Second) }})
		r.Write("ramp.yaml", "stages: [{rate: 0, ramp-to: 30/s, duration: 10s}]\n")
		assert.Equal(t, stats.Holds, r.Level(0, "run ramp.yaml --output-tokens 2").Little.Verdict)
	})
}

func TestOverloadIsMarkedUnstable(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		run := r.JSON(4, "--rate 12,7 -n 1000 --output-tokens 1 --slo ttft<10m")
		over, under := run.Levels[0], run.Levels[1]
		assert.Equal(r, stats.Violated, over.Little.Verdict)
		assert.Contains(r, rig.Codes(over), "backlog")
		assert.True(r, *over.SLOs[0].Met && !over.SLOs[0].Conclusive)
		assert.InEpsilon(r, 10, *over.Steady.Requests, 0.02, "the server's capacity")

		assert.Equal(r, stats.Holds, under.Little.Verdict)
		assert.InDelta(r, 100, *under.TTFT.Min, 0.1)
		assert.Less(r, *under.TTFT.Max, 3000.0, "the backlog of the level before had cleared")
		assert.True(r, under.SLOs[0].Conclusive)
	})
}

func TestABacklogShowsInAnyOrderOfService(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	for name, order := range map[string]func(a, b *mock.Waiter) int{
		"oldest": mock.OldestFirst, "newest": mock.NewestFirst, "shortest": mock.ShortestFirst,
	} {
		for _, more := range []string{rig.Small, " --prompt-tokens 16 -q --grace 2s --output-tokens 2..8"} {
			rig.Fileless(t, func(r *rig.Rig) {
				r.Serve(mock.Queueing(4, 100*ms, order))
				l := r.Level(0, "--rate 12/s -d 40s --slo ttft<1s@p50 --no-fail"+more)
				assert.Equal(r, stats.Violated, l.Little.Verdict, name+more)
				assert.Equal(r, results.CauseQueueing, l.Diagnosis.Cause, name+more)
				assert.False(r, *l.SLOs[0].Met && l.SLOs[0].Conclusive, name+more)
			})
		}
	}
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(mock.Queueing(4, 100*ms, mock.NewestFirst))
		assert.Equal(r, 4, r.Run("--rate 12/s -d 60s --settle --slo ttft<1s@p50"+rig.Small).Code)
		c := r.JSON(0, "capacity --slo ttft<1s@p50 --budget 1h"+rig.Small).Capacity
		assert.True(r, *c.Low < 8.2 && *c.High > 7, "%v to %v", *c.Low, *c.High)
	})
}

func TestARisingRateIsNoBacklog(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, time.Second) }})
		r.Write("ramp.yaml", "stages: [{rate: 2/s, ramp-to: 60/s, duration: 30s}]")
		assert.Equal(r, stats.Holds, r.Level(0, "run ramp.yaml --output-tokens 2").Little.Verdict)
	})
}
