package experiment

import (
	"cmp"
	"context"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// List warms up, and runs each of the scenario's loads in turn.
func List(ctx context.Context, e *Experiment) error {
	s := e.Scenario
	loads := s.Loads()
	if err := e.WarmUp(ctx, loads[0]); err != nil {
		return err
	}
	for i, load := range loads {
		p := e.NewPlan(load)
		p.Of = len(loads)
		if i == 0 && !s.StartAt.IsZero() {
			p.Start = new(stats.Time(0)) // the run's clock counts from the set start
		}
		if i == len(loads)-1 {
			p.Profile = s.ServerProfile
		}
		if s.Settle {
			p.Limit = cmp.Or(p.Limit, scenario.Limit{Duration: p.MostDuration()})
			watcher := settle.NewWatcher(e.Method, load.Mode == results.Open)
			p.Watch, p.settledAtLimit = watcher.Take, watcher.OnlyLackedTime
		}
		if _, err := e.Level(ctx, p); err != nil {
			return err
		}
	}
	return nil
}
