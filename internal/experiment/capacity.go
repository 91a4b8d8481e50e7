package experiment

import (
	"cmp"
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/experiment/fit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Search warms up, and lets a capacity search choose the levels until the deadline.
func (e *Experiment) Search(ctx context.Context, search capacity.Search, deadline time.Time) (err error) {
	warming, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = e.WarmUp(warming, e.scenario.ClosedLoad(1))
	// If the warm-up used up the budget, the search still has to say so.
	if outOfTime := warming.Err() != nil && ctx.Err() == nil; err != nil && !outOfTime {
		return err
	}
	search.Method = &e.Run.Method
	search.MostUsers = e.scenario.MaxInFlight
	search.Left = func() time.Duration { return time.Until(deadline) }
	search.Typical = e.typical
	model := e.newSearchModel(ctx, search)
	defer model.close()
	search.Run = func(t capacity.Trial) (*results.Level, error) { return e.trial(ctx, t, model) }
	if model.applies {
		search.Aim = model.aim
	}
	if model.applies && e.canProbe() {
		search.Probe = model.probe
	}
	e.Run.Capacity, err = search.Find()
	if err == nil && e.Run.Capacity.Outcome == results.OutOfTime {
		model.answer(e.Run.Capacity)
	}
	return err
}

func (e *Experiment) trial(ctx context.Context, t capacity.Trial, model *searchModel) (*results.Level, error) {
	if t.Rest > 0 {
		e.Say("waiting for the rate limit to recover")
		if !clock.Sleep(ctx, t.Rest) {
			return nil, ctx.Err()
		}
	}
	load := e.scenario.ClosedLoad(t.Users)
	if t.Rate > 0 {
		load = e.scenario.OpenLoad(t.Rate)
	}
	p := e.NewPlan(load)
	p.Limit = scenario.Limit{Requests: t.Requests}
	p.Seed += uint64(len(e.Run.Levels)) << 32 // trials must be independent, or one unlucky burst would fail them all
	p.Watch = t.Watch
	p.Within = max(t.Within, 1) // zero would mean no limit
	p.MaxInFlight = min(cmp.Or(t.InFlight, p.MaxInFlight), p.MaxInFlight)
	p.Stagger = cmp.Or(t.Stagger, p.Stagger)
	p.NoPauses = t.Exploring
	p.ExpectFailures = t.ExpectFailures
	p.GiveUpAfter = e.hopelessAfter()

	var records []*stats.Record
	p.onRecord = func(r *stats.Record) {
		if fit.Keep(r, load) {
			records = append(records, r)
		}
	}

	level, err := e.Level(ctx, p)
	model.add(load, records)
	if level == nil {
		return nil, err
	}
	// A load that swamps the server is a finding, as long as the server lives.
	swamped := level.Stopped == results.StoppedInFlight || level.Stopped == results.StoppedFailing && (len(e.Run.Levels) > 1 || level.Failures(client.KindRateLimited) > 0)
	if swamped && e.reachable(ctx) {
		return level, nil
	}
	return level, err
}

// hopelessAfter is the age at which a trial gives a request up, so that one that hangs does not use up the budget.
// It is 0 while nothing is known of how long a request takes.
func (e *Experiment) hopelessAfter() time.Duration {
	if e.typical == 0 {
		return 0
	}
	age := max(15*time.Second, 30*e.typical)
	for _, goal := range e.Run.Method.Goals() {
		age = max(age, 2*time.Duration(goal.Limit))
	}
	return age
}
