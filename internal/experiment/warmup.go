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
	if e.Server.Reachable(ctx) {
		return nil // the measured level will show whatever else is wrong
	}
	return cmp.Or(ctx.Err(), err)
}

func (e *Experiment) warmUpBriefly(ctx context.Context) error {
	counts := stats.NewAccumulator(e.at(time.Now()))
	defer func() { e.noteWarmUp(counts.Figures()) }()
	send := func(request client.Request) (*stats.Record, error) {
		request.MaxTokens = max(request.MaxTokens, e.Server.FewestTokens())
		// One stalled request must not hold up the start for a whole timeout.
		limit := 30*time.Second + 100*e.Server.Quickest
		try, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		rec, err := e.Runner.Single(try, request)
		if err != nil {
			return nil, err
		}
		if rec.Outcome == stats.Cancelled && ctx.Err() == nil && rec.Last == nil {
			rec.Outcome, rec.ErrorKind = stats.Failed, new(client.KindTimeout)
			rec.Error = fmt.Sprintf("no output within %v", limit.Round(time.Second))
		}
		if m, load := &e.Run.Method, rec.Server.Load.Ms(); rec.Outcome == stats.OK && (m.WarmLoad == nil || load < *m.WarmLoad) {
			m.WarmLoad = &load
		}
		counts.Add(rec)
		return rec, nil
	}

	requests := e.Workload.WarmUp()
	if e.Server.ForcesLength() {
		if err := e.Runner.TestForcedLength(func() (*stats.Record, error) {
			return send(client.Request{Messages: e.Workload.OneWord(), MaxTokens: requests[len(requests)-1].MaxTokens})
		}); err != nil {
			return err
		}
		requests = requests[:len(requests)-1] // that took its place
	}
	for _, request := range requests {
		rec, err := send(request)
		if err != nil {
			return err
		}
		if itl, ok := rec.ITL(); ok && rec.Outcome == stats.OK {
			e.Run.Method.WarmITL = min(cmp.Or(e.Run.Method.WarmITL, itl.Ms()), itl.Ms())
			e.typical = time.Duration(*rec.First - rec.Due + itl*stats.Time(e.scenario.OutputLength().Mean()))
		}
	}
	return ctx.Err()
}

func (e *Experiment) noteWarmUp(f stats.Figures) {
	if f.Requests.Failed > 0 {
		e.Run.Method.WarmUpFailures = &results.WarmUpFailures{Failed: f.Requests.Failed, Sent: f.Requests.Sent, Kind: f.Errors[0].Kind, Example: f.Errors[0].Example}
	}
}
