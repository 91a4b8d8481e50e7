package model

import (
	"cmp"
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/correction"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Predictor says what a fit's model does under one workload.
type Predictor struct {
	Fit      *results.Fit
	Replicas int

	spec       *level.Spec
	router     string
	correction correction.Correction
	unknown    stats.Latencies
	// sample has the requests of all its trials, so that only the load differs between them.
	sample *sample
	// alone is nil until it is asked for.
	alone *loneFigures
}

// NewPredictor reads the spec's files by itself, and so uses none of their rows up. The caller must call Close.
func NewPredictor(f *results.Fit, spec *level.Spec, replicas int) *Predictor {
	return &Predictor{
		router: cmp.Or(spec.Method.Prediction, new(results.Prediction)).Router,
		Fit:    f, Replicas: replicas, spec: spec, sample: newSample(spec),
		correction: correction.New(f.Levels, f.Correction), unknown: f.Unknown(),
	}
}

// Close closes the files.
func (p *Predictor) Close() { p.sample.close() }

// trialPlan is a steady load of so many of the sample's requests, or a trace to its end.
func (p *Predictor) trialPlan(load results.Load, requests int) level.Plan {
	plan := p.spec.Plan(load)
	if p.alone != nil {
		plan.Typical = time.Duration(timeOf(p.alone.e2e))
	}
	if !load.HasOwnEnd() {
		plan.Limit = scenario.Limit{Requests: requests}
	}
	plan.Requests = p.sample.sourceFor(&plan)
	return plan
}

// loneFigures are what the workload is like with the server to itself. They are means, and the times are in ms.
type loneFigures struct {
	// arrival is the time of a whole conversation with its pauses, and turns is the number of its requests.
	arrival, turns float64
	// itl is 0 if no reply has two tokens.
	e2e, itl float64
}

// lone plays the workload's first requests, one at a time.
func (p *Predictor) lone(ctx context.Context) (loneFigures, error) {
	if p.alone != nil {
		return *p.alone, nil
	}
	const requests = 100
	t := newTraffic(ctx, p.trialPlan(results.Load{Mode: results.Closed, Concurrency: new(1)}, requests), p.spec.Classes)
	var end, arrivals, sent, answering, decoding, gaps float64
	outcomes := p.predict(t, fleet.Fleet{Model: p.Fit.Model}, nil).Outcomes
	for i, o := range outcomes {
		if o.Status == fleet.NeverDue {
			continue
		}
		end, sent, answering = max(end, o.End), sent+1, answering+o.End-o.Due
		if t.Requests[i].Turn == 0 {
			arrivals++
		}
		if o.Made > 1 {
			decoding += o.Last - o.First
			gaps += float64(o.Made - 1)
		}
	}
	if t.err != nil || arrivals == 0 {
		return loneFigures{}, t.err
	}
	p.alone = &loneFigures{
		arrival: end / arrivals, turns: sent / arrivals, e2e: answering / sent, itl: decoding / max(1, gaps),
	}
	if c := p.spec.Method.Arrival(); c.Recorded { // so few requests are not a whole session
		p.alone.arrival, p.alone.turns = 1000*c.Seconds(p.alone.e2e/1000), c.Turns
	}
	return *p.alone, nil
}

// steadyRequests is how many requests a load needs for its start and its end not to matter, and at least so many.
func (p *Predictor) steadyRequests(ctx context.Context, load results.Load, least int) (int, error) {
	lone, err := p.lone(ctx)
	const most, roundsOfUsers, loneTimes = 200_000, 20, 60
	var needed float64
	if load.Trace != nil {
		const rounds = 4 // its sessions are under way from the start
		needed = rounds * lone.turns * float64(load.Trace.Sessions)
	} else if load.Mode == results.Closed {
		needed = roundsOfUsers * lone.turns * float64(*load.Concurrency)
	} else {
		needed = *load.Rate * lone.turns * loneTimes * lone.arrival / 1000
	}
	return max(least, int(min(needed, most))), err
}
