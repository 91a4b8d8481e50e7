package model

import (
	"context"
	"fmt"
	"math"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// MostReplicas is the largest fleet that is simulated.
const MostReplicas = 2000

// Size finds the fewest replicas that meet the SLOs at the target rate plus the headroom. one is the capacity of one.
//
// Dividing would give too many: a router evens out the bursts that a lone server must absorb.
// It can also give too few, where a conversation's turns land on replicas that have not cached it.
func (p *Predictor) Size(ctx context.Context, one *Capacity, target, headroom float64) (*results.Fleet, error) {
	rate := target * (1 + headroom)
	tooMany := fmt.Errorf(
		"that --target-rate needs more than the limit of %s replicas; size a tenth of it, and multiply",
		human.Count(MostReplicas))
	guess := math.Ceil(rate / one.Low)
	if guess > MostReplicas {
		return nil, tooMany
	}
	try := func(replicas int, rate float64) (verdict, error) {
		return p.try(ctx, trial{model: p.Fit.Model, replicas: replicas, requests: exactTrial}, rate/one.correction)
	}

	// tooFew misses the SLOs, and enough meets them.
	tooFew, enough := 0, 0
	for n, step := int(guess), max(1, int(guess/10)); enough == 0 || enough-tooFew > 1; step *= 2 {
		v, err := try(n, rate)
		if err != nil {
			return nil, err
		} else if v.missed == "" {
			enough = n
		} else {
			tooFew = n
		}
		switch {
		case enough == 0 && n >= MostReplicas:
			return nil, tooMany
		case enough == 0:
			n = min(tooFew+step, MostReplicas)
		default:
			n = max(enough-step, (tooFew+enough)/2)
		}
	}

	f := &results.Fleet{Headroom: headroom}
	for side, capacity := range []float64{one.Range[1], one.Range[0]} {
		f.Range[side] = max(1, int(math.Round(float64(enough)*one.Low/capacity)))
	}
	v, err := try(enough, target)
	if err != nil {
		return nil, err
	}
	f.AtTarget = p.fleetLevel(enough, v)
	f.Divided = &results.Divided{Replicas: rate / one.Low, CachedAlone: one.CachedShare, CachedInFleet: v.cachedShare()}
	f.CostPerHour, f.Cost = p.fleetCost(enough, target, v.traffic.Requests)
	if enough > 1 {
		if v, err = try(enough-1, target); err != nil {
			return nil, err
		}
		f.OneLost = new(p.fleetLevel(enough-1, v))
	}
	return f, nil
}

// fleetFigures are those that are saved of a fleet.
var fleetFigures = []results.Figure{
	results.TTFTP50, results.TTFTP95, results.ITLP50, results.ITLP95, results.E2EP50, results.E2EP95,
	results.RequestRate, results.TokenRate,
}

func (p *Predictor) fleetLevel(replicas int, v verdict) results.FleetLevel {
	all := fleet.Summarise(v.result.Outcomes, nil)
	l := results.FleetLevel{Replicas: replicas, Met: v.missed == "", Binding: v.missed, Figures: results.Figures{}}
	unknown := map[slo.Metric]bool{slo.TTFT: p.unknown.TTFT, slo.ITL: p.unknown.ITL, slo.E2E: p.unknown.E2E}
	for _, key := range fleetFigures {
		if value, ok := all[key]; ok && !unknown[key.Metric()] {
			l.Figures[key] = human.Round(value, 4)
		}
	}
	return l
}

// fleetCost is nil without a price.
func (p *Predictor) fleetCost(
	replicas int, rate float64, requests []fleet.Request,
) (perHour *float64, _ *results.Cost) {
	if p.spec.Method.CostPerHour == 0 {
		return nil, nil
	}
	var arrivals, prompt, output float64
	for _, r := range requests {
		prompt, output = prompt+float64(r.Prompt), output+float64(r.Output)
		if r.Turn == 0 {
			arrivals++
		}
	}
	perHour = new(float64(replicas) * p.spec.Method.CostPerHour)
	const million = 1e6
	spent := *perHour * arrivals / rate / 3600
	return perHour, &results.Cost{Output: spent * million / output, Total: new(spent * million / (prompt + output))}
}
