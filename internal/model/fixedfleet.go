package model

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
)

// This file sizes a fixed fleet: the fewest replicas that hold all day, and how sure that number is.

// fixed is the search for a fixed fleet under one router.
type fixed struct {
	// replicas is 0 if no number holds.
	replicas int
	// binding is the attempt that set them, at the day's own rate. missed is that with one fewer, if there is one.
	binding, missed *attempt
	// attempts are those with that many replicas.
	attempts []*attempt
	beyond   beyond
	// modelError is the fit's usual one under that load.
	modelError float64
	// copies says that its router has so far done just what another does.
	copies bool
}

// Fixed gives only the fewest replicas that hold all day, or 0 if none do.
func (p *Planner) Fixed(ctx context.Context) (int, error) {
	found, err := p.fixedFleets(ctx, p.router)
	if err != nil {
		return 0, err
	}
	return found[0].replicas, nil
}

// fixedFleets goes through the deciding excerpts, and adds replicas under each router until the excerpt holds.
func (p *Planner) fixedFleets(ctx context.Context, routers ...string) ([]fixed, error) {
	excerpts := p.deciding()
	if excerpts == nil {
		return nil, exit.Errorf(exit.Usage, "no stage with requests has an SLO; add one, as in slo: ttft<1s@p95")
	}
	if err := p.read(excerpts...); err != nil {
		return nil, err
	}
	found := make([]fixed, len(routers))
	guess := int(math.Ceil(p.meanLoad(excerpts[0].judged)))
	if guess > 2*MostReplicas {
		return nil, errTooMany
	}
	for n, usual := 0, len(excerpts); n < len(excerpts); n++ {
		e := excerpts[n]
		for i, router := range routers {
			f := &found[i]
			if n > 0 && f.replicas == 0 {
				continue
			}
			same, err := p.actsAs(ctx, e, router)
			if err != nil {
				return nil, err
			}
			if j := slices.Index(routers[:i], same); j >= 0 && (n == 0 || f.copies) {
				*f = found[j]
				f.copies, f.attempts = true, slices.Clip(f.attempts)
				continue
			}
			if err := p.raise(ctx, f, e, router, cmp.Or(f.replicas, guess)); err != nil {
				return nil, err
			}
			f.copies, guess = false, cmp.Or(f.replicas, guess)
		}
		if n == usual-1 {
			largest := slices.MaxFunc(found, func(a, b fixed) int { return a.replicas - b.replicas })
			if long, ok := p.prolonged(largest.replicas); ok {
				excerpts = append(excerpts, long)
			}
		}
	}
	return found, nil
}

// raise adds replicas to a fixed fleet until it holds one more excerpt.
func (p *Planner) raise(ctx context.Context, f *fixed, e excerpt, router string, guess int) error {
	held, missed, err := p.fewest(guess, max(1, f.replicas), func(replicas int) (*attempt, error) {
		a, err := p.try(ctx, e, p.fleet(replicas, router))
		if err == nil && a.worst.Met && replicas > f.replicas {
			f.beyond = beyondFit(p.Fit, p.traffic, &p.played.Result)
			f.modelError = f.beyond.modelError(p.usualErrors(&p.played), results.ITLP50)
		}
		return a, err
	})
	switch {
	case err != nil:
	case held == nil:
		f.beyond = beyondFit(p.Fit, p.traffic, &p.played.Result)
		missed.worst.Backlog = false // with a replica for each request, there is none
		f.replicas, f.attempts = 0, []*attempt{missed}
	case held.worst.Replicas > f.replicas:
		f.replicas, f.binding, f.missed, f.attempts = held.worst.Replicas, held, missed, []*attempt{held}
	case f.binding.raised && !e.raised:
		f.binding, f.attempts = held, []*attempt{held}
	case !e.raised:
		f.attempts = append(f.attempts, held)
	}
	return err
}

// actsAs names the simpler router that one comes down to, if the requests have no sessions or share no prefixes.
func (p *Planner) actsAs(ctx context.Context, e excerpt, router string) (string, error) {
	t, err := p.trafficOf(ctx, e)
	if err != nil {
		return "", err
	}
	inSession := func(r fleet.Request) bool { return r.Session != nil }
	shares := func(r fleet.Request) bool { return r.Blocks != nil }
	switch {
	case router == results.BySession && !slices.ContainsFunc(t.Requests, inSession):
		return results.RoundRobin, nil
	case router == results.ByPrefix && !slices.ContainsFunc(t.Requests, shares):
		return results.LeastBusy, nil
	}
	return router, nil
}

func (p *Planner) fleet(replicas int, router string) fleet.Fleet {
	return fleet.Fleet{Model: p.Fit.Model, Replicas: replicas, Router: router}
}

// fewest searches from a guess for the replicas that hold, and are no fewer than least. It gives that attempt, which
// is nil if no number holds, and the one with the most replicas that missed.
func (p *Planner) fewest(guess, least int, try func(replicas int) (*attempt, error)) (held, missed *attempt, _ error) {
	tooFew, n := least-1, min(max(guess, least), MostReplicas)
	for step := max(1, n/16); ; step *= 2 {
		a, err := try(n)
		if err != nil {
			return nil, nil, err
		} else if a.worst.Met {
			held = a
		} else {
			missed, tooFew = a, n
		}
		switch {
		case held != nil && held.worst.Replicas-tooFew <= 1:
			return held, missed, nil
		case held != nil:
			n = max(held.worst.Replicas-step, (tooFew+held.worst.Replicas)/2)
		case n >= 2*a.peakInFlight: // each request has a replica to itself, so more cannot help
			return nil, missed, nil
		case n == MostReplicas:
			return nil, nil, errTooMany
		default:
			n, step = min(n+step, MostReplicas), 2*step
		}
	}
}

// rangeOf sizes the binding excerpt on the fit's alternatives, each made slower or quicker by the fit's usual error.
func (p *Planner) rangeOf(ctx context.Context, own *fixed, plan *results.Plan) ([2]int, error) {
	const leastError, deviations = 0.03, 1.64
	likely, binding := [2]int{own.replicas, own.replicas}, cmp.Or(own.missed, own.binding).excerpt
	draws := 4
	if p.isCostly(binding) {
		draws = 2
	}
	for i := range draws {
		side, factor := 1, math.Exp(deviations*max(leastError, own.modelError))
		if i%2 == 1 {
			side, factor = 0, 1/factor
		}
		// Near its limit a fleet holds or misses by chance, so the range is never narrower than the error itself.
		scaled := int(math.Round(factor * float64(own.replicas)))
		likely = [2]int{min(likely[0], scaled), max(likely[1], scaled)}
		model := own.beyond.alternative(p.Fit, i).Slowed(factor)
		held, _, err := p.fewest(likely[side], 1, func(replicas int) (*attempt, error) {
			return p.try(ctx, binding, fleet.Fleet{Model: model, Replicas: replicas, Router: p.router})
		})
		if err != nil && err != errTooMany { //nolint:errorlint // it is never wrapped
			return likely, err
		} else if held == nil {
			plan.Marginal = true
		} else {
			likely = [2]int{min(likely[0], held.worst.Replicas), max(likely[1], held.worst.Replicas)}
		}
	}
	return likely, nil
}

// divide holds the load of the worst period against what one replica takes alone. It is nil if one takes none.
func (p *Planner) divide(ctx context.Context, own *fixed) (*results.Divided, error) {
	d, worst := p.day, cmp.Or(own.missed, own.binding).worst
	stage := d.stageOf(d.windowAt(time.Duration(worst.From)))
	spec, method, load := *p.spec, *p.spec.Method, cmp.Or(d.load.Amount(), 1)
	spec.Method = &method
	if stage.SLOs != nil {
		method.SLOs, method.Workload = stage.SLOs, nil
	}
	if d.load.Stages != nil {
		load = max(stage.Rate, stage.EndRate)
	} else if d.load.Mode == results.Open {
		if err := p.read(own.binding.excerpt); err != nil {
			return nil, err
		}
		spec.Workload = cmp.Or(p.parts[own.binding.played], p.sample.workload)
	}
	alone := NewPredictor(p.Fit, &spec, 1)
	defer alone.sample.source.Close() // the sessions that it keeps are the planner's
	one, err := alone.RoughCapacity(ctx, d.load.Mode == results.Closed)
	if err != nil || one.Outcome != results.Found {
		return nil, ctx.Err() // the fleet does not rest on it
	}
	const brief = 20 // times a conversation
	return &results.Divided{
		Replicas: human.Round(load/one.Low, 3), CachedAlone: one.CachedShare, CachedInFleet: own.binding.cachedShare,
		Brief: d.load.Stages != nil && stage.Duration.Ms() < brief*p.alone.arrival,
	}, nil
}
