package experiment

import (
	"cmp"
	"context"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Sweep warms up, and runs each of the scenario's loads in turn.
func (e *Experiment) Sweep(ctx context.Context) error {
	s := e.scenario
	loads := s.Loads()
	warmUp := e.WarmUp
	if !s.StartAt.IsZero() {
		warmUp = e.warmUpInTime
	}
	if err := warmUp(ctx, loads[0]); err != nil {
		return err
	}
	for i, load := range loads {
		p := e.NewPlan(load)
		p.Of, p.profiled = len(loads), s.ServerProfile > 0 && i == len(loads)-1
		if i == 0 && !s.StartAt.IsZero() {
			p.StartAt = e.origin
		}
		if s.Settle {
			p.Limit = cmp.Or(p.Limit, scenario.Limit{Duration: p.MostDuration()})
			watcher := settle.NewWatcher(&e.Run.Method, load.Mode == results.Open)
			p.Watch, p.settledAtLimit = watcher.Take, watcher.OnlyLackedTime
		}
		if _, err := e.Level(ctx, p); err != nil {
			return err
		}
	}
	return nil
}
