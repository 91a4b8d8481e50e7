package experiment

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// WarmUp sends requests that are never counted.
func (e *Experiment) WarmUp(ctx context.Context, load results.Load) error {
	limit := e.scenario.WarmUp
	if limit != nil && *limit == (scenario.Limit{}) {
		return nil
	}
	e.Say("warming up")
	if limit == nil {
		return e.warmUpBriefly(ctx)
	}
	if load.Mode == results.Open && load.Rate == nil { // a trace or stages must not be used up
		load = e.scenario.ClosedLoad(e.scenario.Share().Count)
	}
	p := e.NewPlan(load)
	p.Limit, p.warmUp = *limit, true
	p.Seed = ^p.Seed // so that the measured level does not repeat these arrivals
	level, err := e.Level(ctx, p)
	if level != nil {
		e.noteWarmUp(level.Figures)
	}
	if e.reachable(ctx) {
		return nil // the measured level will show whatever else is wrong
	}
	return cmp.Or(ctx.Err(), err)
}

// briefRequests are sent to each endpoint. Any further class that shares it adds one of its own kind.
const briefRequests = 3

func (e *Experiment) warmUpBriefly(ctx context.Context) error {
	counts := stats.NewAccumulator(e.at(time.Now()))
	defer func() { e.noteWarmUp(counts.Figures()) }()
	warm := map[*endpoint]bool{}
	for i, c := range e.classes {
		for _, end := range c.endpoints {
			if err := e.warmUpClass(ctx, i, end, warm[end], counts); err != nil {
				return err
			}
			warm[end] = true
		}
	}
	return ctx.Err()
}

func (e *Experiment) warmUpClass(ctx context.Context, class int, end *endpoint, isWarm bool, counts *stats.Accumulator) error {
	send := func(request client.Request) (*stats.Record, error) {
		rec, err := e.sendBrief(ctx, end, request)
		if err == nil {
			counts.Add(rec)
		}
		return rec, err
	}
	requests, brief := e.Workload.Prefixes(class), briefRequests
	switch {
	case isWarm && e.classes[class].hasExtras():
		brief = 1
	case isWarm:
		brief = 0
	case end.server.ForcesLength():
		if err := end.sender.TestForcedLength(func() (*stats.Record, error) {
			return send(client.Request{Messages: e.Workload.OneWord(), MaxTokens: e.Workload.Brief(class).MaxTokens})
		}); err != nil {
			return err
		}
		brief-- // that took the place of one
	}
	for range brief {
		requests = append(requests, e.Workload.Brief(class))
	}
	for _, request := range requests {
		rec, err := send(request)
		if err != nil {
			return err
		}
		if rec.Answered() && end == e.endpoints[0] {
			e.noteLoneRequest(rec, e.Workload.OutputLimit(class))
		}
	}
	return nil
}

func (e *Experiment) sendBrief(ctx context.Context, end *endpoint, request client.Request) (*stats.Record, error) {
	request.MaxTokens = max(request.MaxTokens, end.server.FewestTokens())
	// One stalled request must not hold up the start for a whole timeout.
	limit := 30*time.Second + 100*end.server.Quickest
	try, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	rec, err := e.Runner.Single(try, end.sender, request)
	if err == nil && rec.Outcome == stats.Cancelled && ctx.Err() == nil && rec.Last == nil {
		rec.Outcome, rec.ErrorKind = stats.Failed, new(client.KindTimeout)
		rec.Error = fmt.Sprintf("no output within %v", limit.Round(time.Second))
	}
	return rec, err
}

// noteLoneRequest keeps how quick the server is with nothing else to do. The run's replies will have so many tokens.
func (e *Experiment) noteLoneRequest(rec *stats.Record, tokens int) {
	m := &e.Run.Method
	if load := rec.Server.Load.Ms(); m.WarmLoad == nil || load < *m.WarmLoad {
		m.WarmLoad = &load
	}
	if itl, ok := rec.ITL(); ok {
		m.WarmITL = min(cmp.Or(m.WarmITL, itl.Ms()), itl.Ms())
		e.typical = time.Duration(*rec.First - rec.Due + itl*stats.Time(tokens))
	} else if rec.NoStream {
		e.typical = time.Duration(*rec.Last - rec.Due)
		if rec.OutputTokens > 0 {
			e.typical = e.typical * time.Duration(tokens) / time.Duration(rec.OutputTokens)
		}
	}
}

func (e *Experiment) noteWarmUp(f stats.Figures) {
	if f.Requests.Failed > 0 {
		e.Run.Method.WarmUpFailures = &results.WarmUpFailures{Failed: f.Requests.Failed, Sent: f.Requests.Sent, Kind: f.Errors[0].Kind, Example: f.Errors[0].Example}
	}
}
