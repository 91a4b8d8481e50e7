package runner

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
func (r *Runner) WarmUp(ctx context.Context, load results.Load) error {
	limit := r.scenario.WarmUp
	if limit != nil && *limit == (scenario.Limit{}) {
		return nil
	}
	r.env.Say("warming up")
	if limit == nil {
		return r.warmUpBriefly(ctx)
	}
	if load.Mode == results.Open && load.Rate == nil { // a trace or stages must not be used up
		load = r.scenario.ClosedLoad(r.scenario.Share().Count)
	}
	level, err := r.run(ctx, Plan{Load: load, Limit: *limit, Seed: ^r.scenario.Seed}, false)
	if level != nil {
		r.noteWarmUp(level.Figures)
	}
	if r.Server.Reachable(ctx) {
		return nil // the measured level will show whatever else is wrong
	}
	return cmp.Or(ctx.Err(), err)
}

func (r *Runner) warmUpBriefly(ctx context.Context) error {
	counts := stats.NewAccumulator(r.at(time.Now()))
	defer func() { r.noteWarmUp(counts.Figures()) }()
	send := func(request client.Request) (*stats.Record, error) {
		request.MaxTokens = max(request.MaxTokens, r.Server.FewestTokens())
		// One stalled request must not hold up the start for a whole timeout.
		limit := 30*time.Second + 100*r.Server.Quickest
		try, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		rec, err := r.Single(try, request)
		if err != nil {
			return nil, err
		}
		if rec.Outcome == stats.Cancelled && ctx.Err() == nil && rec.Last == nil {
			rec.Outcome, rec.ErrorKind = stats.Failed, new(client.KindTimeout)
			rec.Error = fmt.Sprintf("no output within %v", limit.Round(time.Second))
		}
		counts.Add(rec)
		return rec, nil
	}

	requests := r.Workload.WarmUp()
	if r.judge.mayJudge {
		if err := r.judge.testObedience(func() (*stats.Record, error) {
			return send(client.Request{Messages: r.Workload.OneWord(), MaxTokens: requests[len(requests)-1].MaxTokens})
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
			r.Run.Method.WarmITL = min(cmp.Or(r.Run.Method.WarmITL, itl.Ms()), itl.Ms())
			r.typical = time.Duration(*rec.First - rec.Due + itl*stats.Time(r.scenario.OutputLength().Mean()))
		}
	}
	return ctx.Err()
}

func (r *Runner) noteWarmUp(f stats.Figures) {
	if f.Requests.Failed > 0 {
		r.Run.Method.WarmUpFailures = &results.WarmUpFailures{Failed: f.Requests.Failed, Sent: f.Requests.Sent, Kind: f.Errors[0].Kind, Example: f.Errors[0].Example}
	}
}
