// Package predict answers a load, a capacity or a fleet's size from a fitted model, and contacts no server.
//
// It plays the workload's own requests against the model, and gives records like those of a real run.
package predict

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/live/runner"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Predictor predicts one workload.
type Predictor struct {
	Fit *results.Fit
	// Method has the classes and the SLOs.
	Method   *results.Method
	Replicas int
	Timeout  time.Duration
	// Plan has what holds for every load: the arrivals, the seed and the most in flight.
	Plan runner.Plan

	pool pool
}

// Use sets where the requests come from.
func (p *Predictor) Use(source *workload.Source) { p.pool = pool{source: source} }

// Skipped counts the rows of a file that were passed over.
func (p *Predictor) Skipped() int { return p.pool.source.Skipped }

// Level is a load that has been simulated.
type Level struct {
	Stopped      string
	PeakInFlight int
	Gaps         stats.Histogram
	// Extrapolated says what it asks of the server that the fit never saw.
	Extrapolated string

	predictor *Predictor
	plan      runner.Plan
	traffic   *traffic
	result    fleet.Result
	beyond    beyond
}

// Level simulates one load. A plan without a limit runs for long enough that chance hardly moves its figures.
func (p *Predictor) Level(ctx context.Context, plan runner.Plan) (*Level, error) {
	if plan.Limit == (scenario.Limit{}) && plan.Load.Trace == nil && plan.Load.Stages == nil {
		const enough = 3000
		requests, err := p.steadyRequests(ctx, plan.Load, enough)
		if err != nil {
			return nil, err
		}
		plan.Limit.Requests = requests
	}
	t, err := p.traffic(ctx, plan, &p.Fit.Model)
	if err != nil {
		return nil, err
	}
	l := &Level{predictor: p, plan: plan, traffic: t}
	l.result = p.play(t, fleet.Fleet{Model: p.Fit.Model, Replicas: p.Replicas, Seed: plan.Seed}, &l.Gaps)
	l.Stopped, l.PeakInFlight = t.stopped, l.result.PeakInFlight
	if l.result.Swamped {
		l.Stopped = results.StoppedInFlight
	}
	l.beyond = beyondFit(p.Fit, t, &l.result)
	l.Extrapolated = l.beyond.message()
	return l, ctx.Err()
}

// traffic makes the requests of a plan. How many a timed closed loop gets through depends on the model.
func (p *Predictor) traffic(ctx context.Context, plan runner.Plan, m *servermodel.Model) (*traffic, error) {
	if plan.Load.Mode == results.Open {
		return p.pool.open(ctx, plan)
	}
	most := cmp.Or(plan.Limit.Requests, MostRequests+1)
	requests := most
	if plan.Limit.Duration > 0 {
		requests = min(most, 1000+4**plan.Load.Concurrency)
	}
	for {
		t, err := p.pool.closed(ctx, plan, requests)
		if err != nil {
			return nil, err
		}
		t.stopped = results.StoppedRequests
		if plan.Limit.Duration == 0 {
			return t, nil
		}
		sent, lastDue := 0, 1.0
		for _, o := range (fleet.Fleet{Model: *m, Replicas: p.Replicas, Seed: plan.Seed}).Run(&t.Load).Outcomes {
			if o.Status != fleet.NeverDue {
				sent, lastDue = sent+1, max(lastDue, o.Due)
			}
		}
		const spare = 1.3 // for the quicker models of a range
		if sent < requests {
			t.stopped = results.StoppedDuration
		}
		if requests == most || spare*float64(sent) < float64(requests) {
			return t, nil
		}
		needed := 1.1 * spare * float64(sent) * t.Until / lastDue
		requests = int(min(float64(most), max(needed, 1.2*float64(requests))))
	}
}

// play runs a load, and adds its gaps to a histogram if it is given one.
func (p *Predictor) play(t *traffic, f fleet.Fleet, gaps *stats.Histogram) fleet.Result {
	if gaps != nil {
		f.OnGaps = func(length float64, count int) { gaps.AddMany(timeOf(length), count) }
	}
	result := f.Run(&t.Load)
	timeout := millis(p.Timeout)
	if timeout == 0 || !slices.ContainsFunc(result.Outcomes, func(o fleet.Outcome) bool { return o.End-o.Sent > timeout }) {
		return result
	}
	// Timers slow a simulation down, so they are set only once one would have gone off.
	timed := t.Load
	timed.Requests = slices.Clone(t.Requests)
	for i := range timed.Requests {
		r := &timed.Requests[i]
		r.GiveUpAfter = min(cmp.Or(r.GiveUpAfter, timeout), timeout)
	}
	if gaps != nil {
		*gaps = stats.Histogram{}
	}
	return f.Run(&timed)
}

// loneSample is how many requests show what the workload is like with the server to itself.
const loneSample = 100

// oneUser simulates the workload's first requests, one at a time.
func (p *Predictor) oneUser(ctx context.Context, sample int) ([]fleet.Request, []fleet.Outcome, error) {
	t, err := p.pool.closed(ctx, runner.Plan{Load: results.Load{Concurrency: new(1)}, Limit: scenario.Limit{Requests: sample}}, sample)
	if err != nil {
		return nil, nil, err
	}
	return t.Requests, fleet.Fleet{Model: p.Fit.Model}.Run(&t.Load).Outcomes, nil
}

// lone is the mean seconds of an arrival with the server to itself, pauses included, and its mean number of requests.
func (p *Predictor) lone(ctx context.Context) (seconds, turns float64, err error) {
	requests, outcomes, err := p.oneUser(ctx, loneSample)
	if err != nil {
		return 0, 0, err
	}
	var end, arrivals float64
	for i, o := range outcomes {
		end = max(end, o.End)
		if requests[i].Turn == 0 {
			arrivals++
		}
	}
	return end / 1000 / arrivals, loneSample / arrivals, nil
}

// LoneITL is the mean ms between the tokens of a request with the server to itself; 0 if no reply has two.
func (l *Level) LoneITL(ctx context.Context) (float64, error) {
	_, outcomes, err := l.predictor.oneUser(ctx, min(loneSample, len(l.traffic.Requests)))
	decoding, gaps := 0.0, 0
	for _, o := range outcomes {
		if o.Made > 1 {
			decoding += o.Last - o.First
			gaps += o.Made - 1
		}
	}
	return decoding / float64(max(1, gaps)), err
}

// steadyRequests is how many requests a load needs for its start and its end not to matter, and at least so many.
func (p *Predictor) steadyRequests(ctx context.Context, load results.Load, least int) (int, error) {
	seconds, turns, err := p.lone(ctx)
	const most, roundsOfUsers, loneTimes = 200_000, 20, 60
	var needed float64
	if load.Mode == results.Closed {
		needed = roundsOfUsers * turns * float64(*load.Concurrency)
	} else {
		needed = *load.Rate * turns * loneTimes * seconds
	}
	return max(least, int(min(needed, most))), err
}
