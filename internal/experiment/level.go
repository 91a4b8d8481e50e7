package experiment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/live/runner"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Plan is one level of an experiment.
type Plan struct {
	runner.Plan
	// Of is the number of levels in all, if that is known.
	Of int
	// Within, if set, is when everything is cancelled.
	Within time.Duration

	// warmUp keeps the level out of the run.
	warmUp bool
	// profiled runs the server's own profiler for a part of it.
	profiled bool
	// script, if set, has the requests in place of the workload.
	script []workload.Scripted
	// onRecord, if set, gets each record, those of a warm-up too.
	onRecord func(*stats.Record)
	// settledAtLimit, if set, says whether a level that ran to its limit counts as settled.
	settledAtLimit func() bool
	block          int
}

// NewPlan starts a plan from the scenario's settings.
func (e *Experiment) NewPlan(load results.Load) Plan {
	s := e.scenario
	return Plan{Plan: runner.Plan{
		Load: load, Limit: s.Limit, MinTime: e.Run.Method.LeastTime(), Arrivals: s.Arrivals, Seed: s.Seed, MaxInFlight: s.MaxInFlight, Stagger: s.Stagger,
	}}
}

// Level runs one level, adds it to the run, and returns once nothing is in flight.
// An error means that no further level should run; the level is still returned, if it began.
func (e *Experiment) Level(ctx context.Context, p Plan) (*results.Level, error) {
	allowed := ctx
	if p.Within > 0 {
		var cancel context.CancelFunc
		allowed, cancel = context.WithTimeout(ctx, p.Within)
		defer cancel()
	}
	e.prepare(allowed, p)
	if !clock.SleepUntil(ctx, p.StartAt.Add(-buildLead)) {
		return nil, ctx.Err()
	}

	p.Index = len(e.Run.Levels)
	p.Requests = e.requests(p)
	e.lastRequests = p.Requests
	defer p.Requests.Close()
	level := &results.Level{Load: p.Load, Block: p.block, Warnings: []results.Warning{}}
	level.Start = e.at(cmp.Or(p.StartAt, time.Now()))
	level.Stagger = stats.Time(p.Stagger)
	counts := tally.New(&e.Run.Method, level)
	if !p.warmUp {
		counts.Fill() // so that a run killed now still has a valid level
		e.Run.Levels = append(e.Run.Levels, level)
		e.writer.Checkpoint(e.Run)
	}

	stopScraping := e.scraper.Watch(ctx)
	stopWatchingGPUs := e.gpus.Watch(ctx)
	finishProfile := func() *results.ServerProfile { return nil }
	if p.profiled {
		finishProfile = e.profileServer(ctx, &p)
	}
	p.Late = e.lateness(p.StartAt)
	outcome := e.Runner.Run(allowed, p.Plan, e.observer(allowed, p, counts))
	level.GPUSamples = slices.DeleteFunc(stopWatchingGPUs(), func(s results.GPUSample) bool { return s.At < level.Start })
	if ctx.Err() != nil {
		outcome.Stopped, outcome.Err = results.StoppedInterrupted, ctx.Err()
	} else if allowed.Err() != nil {
		outcome.Stopped = results.StoppedBudget
	}
	atLimit := outcome.Stopped == results.StoppedRequests || outcome.Stopped == results.StoppedDuration
	if atLimit && p.settledAtLimit != nil && p.settledAtLimit() {
		outcome.Stopped = results.StoppedSettled
	}
	level.Stopped = outcome.Stopped
	level.PeakInFlight = outcome.PeakInFlight
	level.Stall = outcome.Stall
	level.Skipped = p.Requests.Skipped
	level.Late = stats.Time(p.Late)
	level.Samples = slices.DeleteFunc(stopScraping(), func(s results.Sample) bool { return s.At < level.Start })
	level.GaugesLag = e.scraper.GaugesLag
	level.ServerProfile = finishProfile()
	level.Disturbed = level.ServerProfile != nil && level.ServerProfile.Start != nil

	if p.warmUp {
		counts.Fill()
	} else {
		e.analyser.Conclude(counts)
		e.writer.Checkpoint(e.Run)
	}
	e.abandoned = outcome.Abandoned
	if e2e := level.E2E.P50; e2e != nil {
		e.typical = time.Duration(*e2e * float64(time.Millisecond))
	}
	if last := outcome.EndedFailing; outcome.Err == nil && last != nil && !e.reachable(ctx) {
		return level, fmt.Errorf("the server was lost in mid-run (%s: %s); see its log", *last.ErrorKind, last.Error)
	}
	return level, outcome.Err
}

// prepare lets the last level's backlog clear, and does what must not be timed.
func (e *Experiment) prepare(ctx context.Context, p Plan) {
	if e.abandoned {
		e.Say("waiting for the server to go idle")
		e.awaitIdle(ctx)
	}
	if !p.StartAt.IsZero() { // being on time matters more, and the requests can still connect for themselves
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.StartAt.Add(-buildLead))
		defer cancel()
	}
	e.scraper.Prepare(ctx)
	// Without a warm-up no reply has been timed yet. Too few connections would put their handshakes into the TTFT.
	const usualITL = 25 * time.Millisecond
	guess := e.endpoints[0].server.Quickest + usualITL*time.Duration(e.Workload.OutputLimit(0))
	e.Runner.Connect(ctx, p.Load, cmp.Or(e.typical, guess))
}

func (e *Experiment) requests(p Plan) *workload.Source {
	if p.script != nil {
		return e.Workload.ScriptedSource(p.script)
	}
	// Shards may warm up for different times, and must all start from the same row of a file.
	if p.warmUp && e.scenario.Shard != nil {
		return e.Workload.SyntheticSource(p.Seed)
	}
	return e.Workload.Source(p.Seed, p.Load.Trace != nil)
}

// observer counts, saves and shows what the runner reports.
func (e *Experiment) observer(ctx context.Context, p Plan, counts *tally.Tally) runner.Observer {
	record := func(r *stats.Record, gaps []time.Duration) {
		counts.Add(r)
		if r.Outcome == stats.OK {
			for _, gap := range gaps {
				counts.AddGap(stats.Time(gap))
			}
		}
		if p.onRecord != nil {
			p.onRecord(r)
		}
		if p.warmUp {
			return
		}
		e.writer.Add(r)
		if e.OnRecord != nil {
			e.OnRecord(r)
		}
	}
	tick := func(progress results.Progress) {
		e.writer.Flush()
		if e.env.Progress != nil && p.script == nil {
			progress.WarmUp = p.warmUp
			progress.Of = p.Of
			if deadline, ok := ctx.Deadline(); ok {
				progress.Left = min(progress.Left, max(0, time.Until(deadline))) // a budget ends it sooner
			}
			progress.SLOs = counts.Verdicts()
			e.env.Progress(progress)
		}
	}
	return runner.Observer{Record: record, Tick: tick}
}
