package model

import (
	"context"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file simulates one steady load, and says whether it meets the SLOs.

// trial is one simulation of a steady load.
type trial struct {
	model    servermodel.Model
	replicas int
	byUsers  bool
	requests int
}

// verdict is how a trial went.
type verdict struct {
	// missed is the objective that was missed by the most, or "backlog". It is empty if all was well.
	missed             string
	judged, overloaded bool
	// undecided says that an objective is on a latency that the fit cannot tell.
	undecided bool
	traffic   *traffic
	result    prediction
}

// try also holds a rate to a margin below the most that the servers can get through. Just above that, the queue
// grows too slowly for a trial to show, and lucky arrivals can hide it, but in a long run it never stops.
func (p *Predictor) try(ctx context.Context, t trial, load float64) (verdict, error) {
	v, err := p.simulate(ctx, t, p.spec.Scenario.Arrivals, load)
	if err != nil || v.missed != "" || t.byUsers || p.spec.Workload.Trace != nil {
		return v, err
	}
	full, err := p.nearLimit(ctx, t, load)
	if full {
		v.missed = results.TrialBacklog
	}
	return v, err
}

// withMargin raises a rate so that a trial shows an overload if the rate is within 2% of one.
const withMargin = 1 + 0.02 + visibleOverload

// nearLimit reports whether a rate is within the margin of the most that the servers can get through, or above it.
func (p *Predictor) nearLimit(ctx context.Context, t trial, rate float64) (bool, error) {
	even, _ := scenario.ParseArrivals("even")
	above, err := p.simulate(ctx, t, even, rate*withMargin)
	return above.overloaded, err
}

func (p *Predictor) simulate(ctx context.Context, t trial, arrivals scenario.Arrivals, load float64) (verdict, error) {
	steady := p.spec.Scenario.LoadOf(load, t.byUsers)
	requests, err := p.steadyRequests(ctx, steady, t.requests)
	if err != nil {
		return verdict{}, err
	}
	plan := p.trialPlan(steady, requests)
	plan.Arrivals = arrivals
	plan.MaxInFlight *= t.replicas
	v := verdict{traffic: newTraffic(ctx, plan, p.spec.Classes)}
	servers := fleet.Fleet{Model: t.model, Replicas: t.replicas, Router: p.router, Seed: plan.Seed}
	v.result = p.predict(v.traffic, servers, nil)
	if v.traffic.err != nil {
		return verdict{}, v.traffic.err
	}
	v.judge(p.spec.Method.Goals(), p.unknown)
	return v, ctx.Err()
}

func (v *verdict) cachedShare() float64 {
	return fleet.ConditionsOf(&v.traffic.Load, &v.result.Result).CachedShare
}

// judge leaves out the start, when the server is empty, and the end, when no more arrive.
func (v *verdict) judge(asked results.Goals, unknown stats.Latencies) {
	outcomes := v.result.Outcomes
	from, to := len(outcomes)/8, len(outcomes)*9/10
	isTrace := v.traffic.plan.Load.Trace != nil
	if isTrace { // all of it counts, and sessions that are kept alive are under way from the start
		from, to = 0, len(outcomes)
	}
	goals := append(asked, results.Goal{Objective: results.AssumedSLO})
	assumed := len(asked)
	trackers := make([]*slo.Tracker, len(goals))
	for g, goal := range goals {
		trackers[g] = slo.NewTracker(goal.Objective, 0)
	}
	store := new(recordStore)
	for i := from; i < to; i++ {
		if outcomes[i].Status == fleet.NeverDue {
			continue
		}
		rec := v.traffic.record(store, &v.result.Result, i, 0)
		rec.Unknown = unknown
		for g, goal := range goals {
			if goal.Covers(rec) && (g != assumed || asked.Assumes(rec.Class)) {
				trackers[g].Add(rec)
			}
		}
	}
	var worst float64
	for g, goal := range goals {
		result := trackers[g].Result(false)
		if result.Met == nil {
			v.undecided = v.undecided || unknown != stats.Latencies{}
			continue
		}
		v.judged = v.judged || g != assumed
		excess := (1 - *result.Attainment) / max(1-goal.Target, 1e-9) // misses, over those that are allowed
		if !*result.Met && excess > worst {
			v.missed, worst = goal.String(), excess
		}
	}
	v.overloaded = v.traffic.Users == 0 && (v.result.Swamped || !isTrace && backlogGrows(outcomes[len(outcomes)/4:to]))
	if v.missed == "" && v.overloaded {
		v.missed = results.TrialBacklog
	}
}

// visibleOverload is the least share by which a load must exceed the limit for a trial to tell that from chance.
const visibleOverload = 0.015

// backlogGrows compares the two halves.
// A load 1% over the server's limit waits 1% longer for each second that passes.
func backlogGrows(outcomes []fleet.Outcome) bool {
	mean := func(part []fleet.Outcome) (due, latency float64) {
		var n float64
		for _, o := range part {
			if o.Status != fleet.NeverDue && o.Status != fleet.Refused {
				n, due, latency = n+1, due+o.Due, latency+o.End-o.Due
			}
		}
		return due / n, latency / n
	}
	earlyDue, early := mean(outcomes[:len(outcomes)/2])
	lateDue, late := mean(outcomes[len(outcomes)/2:])
	return late-early > visibleOverload*(lateDue-earlyDue)
}
