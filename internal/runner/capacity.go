package runner

import (
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Search warms up and lets a capacity search choose the levels, until the deadline.
func (r *Runner) Search(ctx context.Context, search capacity.Search, deadline time.Time) (err error) {
	warming, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := r.WarmUp(warming, r.scenario.ClosedLoad(1)); err != nil && (ctx.Err() != nil || warming.Err() == nil) {
		return err
	}
	search.Method, search.MostUsers = &r.Run.Method, r.scenario.MaxInFlight
	search.Left = func() time.Duration { return time.Until(deadline) }
	search.Run = func(t capacity.Trial) (*results.Level, error) {
		p := Plan{
			Load: r.scenario.ClosedLoad(t.Users), Limit: scenario.Limit{Requests: t.Requests}, Seed: r.scenario.Seed + uint64(len(r.Run.Levels))<<32,
			Watch: t.Watch, Within: max(t.Within, 1), InFlight: t.InFlight, Stagger: t.Stagger, NoPauses: t.Scouting,
		}
		if t.Rate > 0 {
			p.Load = r.scenario.OpenLoad(t.Rate)
		}
		level, err := r.Level(ctx, p)
		// A load that swamps the server is a finding, as long as the server lives.
		swamped := level != nil && (level.Stopped == results.StoppedInFlight || level.Stopped == results.StoppedFailing && len(r.Run.Levels) > 1)
		if swamped && r.Server.Reachable(ctx) {
			err = nil
		}
		return level, err
	}
	r.Run.Capacity, err = search.Find()
	return err
}
