package predict

import (
	"context"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Capacity is the highest load that meets the SLOs, by the model.
type Capacity struct {
	// Outcome is one of those of a search. The rest is set if it is found.
	Outcome string
	// Low met the SLOs, and High did not. They are arrivals a second, or users.
	Low, High float64
	Range     results.Range
	Binding   string
	// Requests and OutputTokens are those of a second at Low.
	Requests, OutputTokens float64
	Extrapolated           string

	// correction is by how much measurements have moved it from the model's own answer.
	correction float64
}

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
	traffic            *traffic
	result             fleet.Result
}

// SteadyLoad is a closed loop of so many users, or an open one at that rate.
func (p *Predictor) SteadyLoad(load float64, byUsers bool) results.Load {
	if byUsers {
		return results.Load{Mode: results.Closed, Concurrency: new(int(load))}
	}
	return results.Load{Mode: results.Open, Rate: &load, Arrivals: p.Plan.Arrivals.String()}
}

// try also holds a rate to a margin below the most that the servers can get through. Just above that, the queue
// grows too slowly for a trial to show, and lucky arrivals can hide it, but in a long run it never stops.
func (p *Predictor) try(ctx context.Context, t trial, load float64) (verdict, error) {
	v, err := p.simulate(ctx, t, p.Plan.Arrivals, load)
	if err != nil || v.missed != "" || t.byUsers {
		return v, err
	}
	const margin = 0.02
	even, _ := scenario.ParseArrivals("even")
	above, err := p.simulate(ctx, t, even, load*(1+margin+visibleOverload))
	if above.overloaded {
		v.missed = results.TrialBacklog
	}
	return v, err
}

func (p *Predictor) simulate(ctx context.Context, t trial, arrivals scenario.Arrivals, load float64) (v verdict, err error) {
	plan := p.Plan
	plan.Load, plan.Arrivals = p.SteadyLoad(load, t.byUsers), arrivals
	plan.MaxInFlight *= t.replicas
	requests, err := p.steadyRequests(ctx, plan.Load, t.requests)
	if err != nil {
		return v, err
	}
	plan.Limit = scenario.Limit{Requests: requests}
	if v.traffic, err = p.traffic(ctx, plan, &t.model); err != nil {
		return v, err
	}
	v.result = p.play(v.traffic, fleet.Fleet{Model: t.model, Replicas: t.replicas, Seed: plan.Seed}, nil)
	p.judge(&v)
	return v, ctx.Err()
}

// judge leaves out the start, when the server is empty, and the end, when no more arrive.
func (p *Predictor) judge(v *verdict) {
	outcomes := v.result.Outcomes
	from, to := len(outcomes)/8, len(outcomes)*9/10
	asked := p.Method.Goals()
	goals := append(asked, results.Goal{Objective: results.AssumedSLO})
	assumed := len(asked)
	trackers := make([]*slo.Tracker, len(goals))
	for g, goal := range goals {
		trackers[g] = slo.NewTracker(goal.Objective, 0)
	}
	var rec record
	for i := from; i < to; i++ {
		if outcomes[i].Status == fleet.NeverDue {
			continue
		}
		rec.fill(p.Method, v.traffic, outcomes, i, stats.Time(0))
		for g, goal := range goals {
			if goal.Covers(&rec.Record) && (g != assumed || asked.Assumes(rec.Class)) {
				trackers[g].Add(&rec.Record)
			}
		}
	}
	worst := 1.0
	for g, goal := range goals {
		result := trackers[g].Result(false)
		if result.Met == nil {
			continue
		}
		v.judged = v.judged || g != assumed
		if excess := (1 - *result.Attainment) / max(1-goal.Target, 1e-9); !*result.Met && (v.missed == "" || excess > worst) {
			v.missed, worst = goal.String(), excess
		}
	}
	v.overloaded = v.traffic.Users == 0 && (v.result.Swamped || backlogGrows(outcomes[len(outcomes)/4:to]))
	if v.missed == "" && v.overloaded {
		v.missed = results.TrialBacklog
	}
}

// visibleOverload is the least share by which a load must exceed the limit for a trial to tell that from chance.
const visibleOverload = 0.015

// backlogGrows compares the two halves. A load 1% over the server's limit waits 1% longer for each second that passes.
func backlogGrows(outcomes []fleet.Outcome) bool {
	mean := func(part []fleet.Outcome) (due, latency float64) {
		var n float64
		for _, o := range part {
			if o.Status != fleet.NeverDue {
				n, due, latency = n+1, due+o.Due, latency+o.End-o.Due
			}
		}
		return due / n, latency / n
	}
	earlyDue, early := mean(outcomes[:len(outcomes)/2])
	lateDue, late := mean(outcomes[len(outcomes)/2:])
	return late-early > visibleOverload*(lateDue-earlyDue)
}

// boundary steps from a guess until one load meets the SLOs and another does not, and then bisects.
// low is 0 if even the least load misses, and high is 0 if not even the most does.
func (p *Predictor) boundary(ctx context.Context, t trial, guess, step, least, most float64) (low, high float64, met, missed verdict, err error) {
	const precision = 1.015
	for load := guess; ; {
		if load = human.Round(load, 4); t.byUsers {
			load = math.Round(load)
		}
		v, err := p.try(ctx, t, load)
		if err != nil {
			return 0, 0, met, missed, err
		} else if v.missed == "" {
			low, met = load, v
		} else {
			high, missed = load, v
		}
		switch {
		case high == 0 && t.byUsers && p.onlyQueues(&v):
			return low, high, met, missed, nil
		case high == 0 && low >= most, low == 0 && high <= least:
			return low, high, met, missed, nil
		case high == 0 && t.byUsers:
			load = min(math.Ceil(low*step), most)
		case high == 0:
			load = low * step
		case low == 0 && t.byUsers:
			load = max(math.Floor(high/step), least)
		case low == 0:
			load = high / step
		case high/low <= precision || t.byUsers && high-low <= 1:
			return low, high, met, missed, nil
		case t.byUsers:
			load = (low + high) / 2
		default:
			load = math.Sqrt(low * high)
		}
		step = min(step*step, 4)
	}
}

// onlyQueues reports whether more users would only wait, with no SLO that minds. Only the timeout would then end the search.
func (p *Predictor) onlyQueues(v *verdict) bool {
	const waiting = 8 // times as many as run
	mindsWaiting := func(g results.Goal) bool {
		return slices.Contains([]slo.Metric{slo.TTFT, slo.TTFA, slo.E2E, slo.Task}, g.Metric)
	}
	return v.result.PeakInFlight > waiting*p.Replicas*v.result.Peak.Streams && !slices.ContainsFunc(p.Method.Goals(), mindsWaiting)
}

// Capacity finds that of all the replicas together. Without withRange it is quicker, and rougher.
func (p *Predictor) Capacity(ctx context.Context, byUsers, withRange bool) (*Capacity, error) {
	seconds, turns, err := p.lone(ctx)
	if err != nil {
		return nil, err
	}
	const rough, exact, hardlyMeet = 3000, 12_000, 0.02
	t := trial{model: p.Fit.Model, replicas: p.Replicas, byUsers: byUsers, requests: rough}
	guess, least, most := float64(p.Replicas), 1.0, float64(p.Plan.MaxInFlight)
	if !byUsers {
		guess, least, most = guess/seconds, hardlyMeet/seconds, most/seconds
	}
	low, high, met, missed, err := p.boundary(ctx, t, guess, 2, least, most)
	if err == nil && low > 0 && high > 0 && withRange {
		t.requests = exact
		low, high, met, missed, err = p.boundary(ctx, t, low, 1.03, least, most)
	}
	switch {
	case err != nil:
		return nil, err
	case low == 0:
		return &Capacity{Outcome: results.MissedAlone, Binding: missed.missed}, nil
	case !met.judged:
		return &Capacity{Outcome: results.NothingJudged}, nil
	case high == 0:
		return &Capacity{Outcome: results.Unbounded}, nil
	}

	beyond := beyondFit(p.Fit, met.traffic, &met.result)
	c := &Capacity{Outcome: results.Found, Low: low, High: high, Binding: missed.missed, Extrapolated: beyond.message(), correction: 1}
	figures := Summarise(met.result.Outcomes, nil)
	if c.Requests = low * turns; byUsers {
		c.Requests = figures[results.RequestRate]
	} else if shape := p.Method.Conversation; shape != nil {
		c.Requests = low * shape.Turns
	}
	c.OutputTokens = c.Requests * figures[results.TokenRate] / figures[results.RequestRate]
	if !withRange {
		return c, nil
	}

	const draws = 8
	var s spread
	t.requests = rough
	for i := range draws {
		t.model = beyond.alternative(p.Fit, i)
		other, _, _, _, err := p.boundary(ctx, t, low, 1.08, least, most)
		if err != nil {
			return nil, err
		}
		s.add(max(other, low/10), low)
	}
	const leastError = 0.03
	c.Range = s.around(low, max(leastError, beyond.modelError(p.Fit, results.ITLP50)))
	if byUsers {
		c.Range = results.Range{max(1, math.Floor(c.Range[0])), math.Ceil(c.Range[1])}
	}
	return c, nil
}

// Confine moves the capacity between two loads that measurements have set. Its range moves with it.
func (c *Capacity) Confine(low, high float64) {
	moved := min(max(c.Low, low), high)
	scale := moved / c.Low
	c.Low, c.High, c.Requests, c.OutputTokens = moved, c.High*scale, c.Requests*scale, c.OutputTokens*scale
	c.Range = results.Range{max(c.Range[0]*scale, low), min(c.Range[1]*scale, high)}
	c.correction = scale
}
