package capacity

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/results"
)

// Predict takes the capacity from a fit in place of a search, and runs a curve of levels up to it and one beyond.
func Predict(ctx context.Context, e *experiment.Experiment, server *model.Server, o Options) error {
	if err := o.chooseAxis(e); err != nil {
		return err
	}
	alone := e.Scenario.LoadOf(1, true)
	if err := e.WarmUp(ctx, alone); err != nil {
		return err
	}
	if o.By == results.SearchScale {
		const stretch, fewRequests = 15 * time.Minute, 20_000
		if _, err := e.Workload.NarrowToBusiest(stretch, e.Typical, fewRequests); err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	p := model.NewPredictor(server.Fit, e.Spec, server.Replicas)
	defer p.Close()
	found, err := p.Capacity(ctx, o.byUsers())
	if err != nil {
		return err
	}
	c := &results.Capacity{
		By: o.By, Busiest: busiest(e), Basis: results.Predicted, RateUnit: "requests",
		Outcome: found.Outcome, Binding: found.Binding, Trials: []results.Trial{},
	}
	if o.By == results.SearchRate && e.Method.Conversation != nil {
		c.RateUnit = "conversations"
	}
	e.Run.Capacity = c

	if found.Outcome != results.Found {
		_, err := e.Level(ctx, e.NewPlan(alone))
		return err
	}
	for _, load := range curve(found, o.byUsers()) {
		outcome, err := e.Level(ctx, e.NewPlan(e.Scenario.LoadOf(load, o.byUsers())))
		// As in a search, a load that swamps the server is a finding.
		swamped := outcome.Level != nil && outcome.Level.Stopped == results.StoppedInFlight
		if err != nil && (!swamped || ctx.Err() != nil) {
			return err
		}
		trial := results.Trial{Level: len(e.Run.Levels) - 1, Verdict: verdictOn(e.Run, outcome.Level, load, found)}
		if o.By == results.SearchRate {
			trial.Rate = &load
		}
		c.Trials = append(c.Trials, trial)
		if trial.Verdict == results.TrialMet {
			c.Low, c.LowLevel = &load, &trial.Level
		} else if load > found.Low {
			c.High, c.HighLevel = &load, &trial.Level
		}
	}
	setEstimate(c, e.Spec, found)
	return setFleet(ctx, c, p, found, o)
}

// curve lists loads in quarters of the capacity, and then one above it.
func curve(found *model.Capacity, byUsers bool) (loads []float64) {
	// The two rates beside the capacity keep a little away from it, so that chance does not put them on the wrong side.
	const aside = 1.06
	quarters := []float64{0.25, 0.5, 0.75, 1}
	if byUsers {
		for _, share := range quarters {
			loads = append(loads, math.Ceil(share*found.Low))
		}
		return slices.Compact(append(loads, found.High))
	}
	for _, share := range quarters {
		loads = append(loads, rounded(share*rounded(found.Low/aside)))
	}
	return append(loads, rounded(found.High*aside))
}

// verdictOn gives a level of the curve its own verdict, but no pass above the capacity.
func verdictOn(run *results.Run, l *results.Level, load float64, found *model.Capacity) string {
	switch outcome := judge.Level(run, l).Outcome; {
	case outcome >= results.Missed:
		return results.TrialMissed
	case load > found.Low && found.Binding == results.TrialBacklog:
		return results.TrialBacklog
	case load > found.Low || outcome == results.Undecided:
		return results.TrialUndecided
	}
	return results.TrialMet
}
