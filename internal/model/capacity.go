package model

import (
	"context"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Capacity is the highest load that meets the SLOs, by the model.
type Capacity struct {
	// Outcome is one of those of a search. The rest is set if it is found.
	Outcome string
	// Low met the SLOs, and High did not. They are arrivals a second or users, or of a trace a scale or sessions.
	Low, High float64
	Range     results.Range
	Binding   string
	// Arrivals, Requests and OutputTokens are those of a second at Low.
	Arrivals, Requests, OutputTokens float64
	Extrapolated                     string
	// CachedShare is that of the prompts' tokens at Low.
	CachedShare float64

	// correction is by how much measurements have moved it from the model's own answer.
	correction float64
}

// The requests of a trial.
const (
	roughTrial = 3000
	exactTrial = 12_000
)

// RoughCapacity is quicker than Capacity, and has no range.
func (p *Predictor) RoughCapacity(ctx context.Context, byUsers bool) (*Capacity, error) {
	_, b, err := p.firstBracket(ctx, byUsers)
	if err != nil {
		return nil, err
	}
	return p.capacityOf(b, byUsers), nil
}

// Capacity finds that of all the replicas together.
func (p *Predictor) Capacity(ctx context.Context, byUsers bool) (*Capacity, error) {
	search, b, err := p.firstBracket(ctx, byUsers)
	if err == nil && b.low > 0 && b.high > 0 {
		const smallStep = 1.03
		search.requests = exactTrial
		b, err = search.from(ctx, b.low, smallStep)
	}
	if err != nil {
		return nil, err
	}
	c := p.capacityOf(b, byUsers)
	if c.Outcome != results.Found {
		return c, nil
	}

	// The range is that of the capacities of the fit's alternatives.
	const draws, step, furthest, leastError = 8, 1.08, 10, 0.03
	var s spread
	beyond := beyondFit(p.Fit, b.met.traffic, &b.met.result.Result)
	search.requests = roughTrial
	for i := range draws {
		search.model = beyond.alternative(p.Fit, i)
		other, err := search.from(ctx, b.low, step)
		if err != nil {
			return nil, err
		}
		s.add(max(other.low, b.low/furthest), b.low)
	}
	modelError := max(leastError, beyond.modelError(p.usualErrors(&b.met.result), results.ITLP50))
	c.Range = s.factors(modelError, false).Around(b.low)
	if byUsers {
		c.Range = results.Range{max(1, math.Floor(c.Range[0])), math.Ceil(c.Range[1])}
	}
	return c, nil
}

// firstBracket starts from one arrival at a time on each replica, and doubles or halves.
func (p *Predictor) firstBracket(ctx context.Context, byUsers bool) (bisection, bracket, error) {
	lone, err := p.lone(ctx)
	if err != nil {
		return bisection{}, bracket{}, err
	}
	search := bisection{
		Predictor: p, least: 1, most: float64(p.spec.Scenario.MaxInFlight),
		trial: trial{model: p.Fit.Model, replicas: p.Replicas, byUsers: byUsers, requests: roughTrial},
	}
	guess := float64(p.Replicas)
	if !byUsers && p.spec.Workload.Trace != nil {
		search.least, search.most = scenario.LeastScale, scenario.MostScale
	} else if !byUsers {
		const hardlyMeet = 0.02 // arrivals in flight
		seconds := lone.arrival / 1000
		guess, search.least, search.most = guess/seconds, hardlyMeet/seconds, search.most/seconds
	}
	b, err := search.from(ctx, guess, 2)
	return search, b, err
}

func (p *Predictor) capacityOf(b bracket, byUsers bool) *Capacity {
	switch {
	case b.low == 0:
		return &Capacity{Outcome: results.MissedAlone, Binding: b.missed.missed}
	case !b.met.judged || b.met.undecided:
		return &Capacity{Outcome: results.NothingJudged}
	case b.high == 0:
		return &Capacity{Outcome: results.Unbounded}
	}
	c := &Capacity{
		Outcome: results.Found, Low: b.low, High: b.high, Binding: b.missed.missed, correction: 1,
		Extrapolated: beyondFit(p.Fit, b.met.traffic, &b.met.result.Result).message(),
		CachedShare:  b.met.cachedShare(),
	}
	figures, turns := fleet.Summarise(b.met.result.Outcomes, nil), p.spec.Method.Arrival().Turns
	c.Arrivals, c.Requests = b.low, b.low*turns
	if byUsers || p.spec.Workload.Trace != nil {
		c.Arrivals, c.Requests = figures[results.RequestRate]/turns, figures[results.RequestRate]
	}
	c.OutputTokens = c.Requests * figures[results.TokenRate] / figures[results.RequestRate]
	return c
}

// Confine moves the capacity between two loads that measurements have set. Its range moves with it.
func (c *Capacity) Confine(low, high float64) {
	moved := min(max(c.Low, low), high)
	scale := moved / c.Low
	for _, figure := range []*float64{&c.High, &c.Arrivals, &c.Requests, &c.OutputTokens} {
		*figure *= scale
	}
	c.Low, c.correction = moved, scale
	c.Range = results.Range{max(c.Range[0]*scale, low), min(c.Range[1]*scale, high)}
}

// bisection looks for the boundary of the SLOs between two loads.
type bisection struct {
	*Predictor
	trial
	least, most float64
}

// bracket has a load that met the SLOs and one that did not, with their trials.
// low is 0 if even the least load missed, and high is 0 if not even the most did.
type bracket struct {
	low, high   float64
	met, missed verdict
}

// from steps away from a guess, in growing steps, until it has both sides. Then it bisects.
func (s bisection) from(ctx context.Context, load, step float64) (b bracket, err error) {
	const longestStep = 4
	for ; load > 0; step = min(step*step, longestStep) {
		load = human.Round(load, 4)
		if s.byUsers {
			load = math.Round(load)
		}
		v, err := s.try(ctx, s.trial, load)
		if err != nil {
			return bracket{}, err
		}
		if v.missed == "" {
			b.low, b.met = load, v
		} else {
			b.high, b.missed = load, v
		}
		load = s.next(&b, step)
	}
	return b, nil
}

// next is the load to try, or 0 if the search is over.
func (s bisection) next(b *bracket, step float64) float64 {
	const precision = 1.015
	switch {
	case b.high == 0 && (b.low >= s.most || s.byUsers && s.onlyQueues(&b.met)), b.low == 0 && b.high <= s.least:
		return 0
	case b.high == 0 && s.byUsers:
		return min(math.Ceil(b.low*step), s.most)
	case b.high == 0:
		return b.low * step
	case b.low == 0 && s.byUsers:
		return max(math.Floor(b.high/step), s.least)
	case b.low == 0:
		return b.high / step
	case b.high/b.low <= precision || s.byUsers && b.high-b.low <= 1:
		return 0
	case s.byUsers:
		return (b.low + b.high) / 2
	}
	return math.Sqrt(b.low * b.high)
}

func mindsWaiting(g results.Goal) bool {
	return slices.Contains([]slo.Metric{slo.TTFT, slo.TTFA, slo.E2E, slo.Task}, g.Metric)
}

// onlyQueues reports whether more users would only wait, with no SLO that minds.
// Only the timeout would then end the search.
func (p *Predictor) onlyQueues(v *verdict) bool {
	const waiting = 8 // times as many as run
	longQueue := v.result.PeakInFlight > waiting*p.Replicas*v.result.Peak.Streams
	return longQueue && !slices.ContainsFunc(p.spec.Method.Goals(), mindsWaiting)
}
