package model

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file has a part of a load stand for the whole, where that has more than MostRequests.

// sampledRequests is about what is left of such a load.
const sampledRequests = 250_000

// shorten cuts the long stages of an open loop by one factor, so that each keeps its weight in the level's figures.
// The result is nil if the plan is played whole.
func (b *backend) shorten(ctx context.Context, plan *level.Plan, replicas int) (*results.Sampled, error) {
	if b.traced != nil {
		busiest := named(*b.spec.Workload.Stretch, results.Stage{})
		return &results.Sampled{
			Requests: int(float64(b.traced.Requests) * cmp.Or(plan.Load.Trace.Scale, 1)),
			Duration: stats.Time(b.traced.End), Busiest: &busiest.Stretch,
		}, nil
	}
	stages := stagesIn(plan.Load.Stages, 0, plan.Deadline())
	if rate := plan.Load.Rate; rate != nil {
		stages = []results.Stage{{Rate: *rate, EndRate: *rate, Duration: stats.Time(plan.Limit.Duration)}}
	}
	lone, err := b.lone(ctx)
	requests := lone.turns * arrivalsIn(stages)
	if err != nil || requests <= MostRequests || plan.Limit.Requests > 0 {
		return nil, err
	}

	sampled := &results.Sampled{Requests: int(math.Round(requests)), Duration: stats.Time(plan.Deadline())}
	// A stage keeps enough time for its queue and its conversations to settle, and a spike stays as it is.
	const loneTimes, spike = 10, stats.Time(5 * time.Minute)
	least := max(stats.Time(30*time.Second), timeOf(loneTimes*lone.e2e), timeOf(2*lone.arrival))
	var highest float64
	for i, s := range stages {
		if s.Duration > spike && s.Duration > least {
			stages[i].Duration = max(least, stats.Time(math.Ceil(s.Duration.Seconds()*sampledRequests/requests)*1e9))
			if !s.Unjudged() {
				highest = max(highest, s.Rate, s.EndRate)
			}
		}
	}
	if lone.turns*arrivalsIn(stages) > MostRequests {
		return nil, ErrTooLong
	}
	if plan.Limit.Duration = time.Duration(stages[0].Duration); plan.Load.Rate == nil {
		plan.Load.Stages, plan.Limit.Duration = stages, 0
	}
	if highest > 0 && plan.Load.Concurrency == nil {
		steady := trial{model: b.Fit.Model, replicas: replicas, requests: exactTrial}
		sampled.Saturated, err = b.nearLimit(ctx, steady, highest)
	}
	return sampled, err
}

// narrowTrace leaves only the busiest stretch of a trace that is too long at the highest of its scales.
func (b *backend) narrowTrace() error {
	s, w := b.spec.Scenario, b.spec.Workload
	if w.Trace == nil || w.Stretch != nil || s.Searching || s.Sessions != nil || s.Limit != (scenario.Limit{}) {
		return nil
	}
	survey, err := w.Survey(time.Minute, 0, workload.UsualWork)
	scale := 1.0
	if s.Scales != nil {
		scale = slices.Max(s.Scales)
	}
	if err != nil || scale*float64(survey.Requests) <= MostRequests {
		return nil //nolint:nilerr // the level itself reports a bad row, with what came before it
	}
	var busiest float64
	for _, bin := range survey.Bins {
		busiest = max(busiest, bin.Requests)
	}
	minutes := math.Ceil(sampledRequests / (scale * busiest))
	if _, err = w.NarrowToBusiest(time.Duration(minutes)*time.Minute, 0, 0); w.Stretch != nil {
		b.traced = survey
	}
	return err
}
