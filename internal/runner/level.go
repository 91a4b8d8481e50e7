package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Plan is one level to run.
type Plan struct {
	Load  results.Load
	Limit scenario.Limit
	Seed  uint64
	// Of is the number of levels in all, if that is known.
	Of int

	// Watch, if set, gets the records in due order, and stops the sending by returning true.
	Watch func(*stats.Record) bool
	// Within, if set, is when everything is cancelled.
	Within time.Duration
	// NoPauses sends a conversation's turns back to back.
	NoPauses bool
	// These are the scenario's unless set.
	InFlight int
	Stagger  time.Duration

	// startAt, if set, is when the first request is due.
	startAt time.Time
}

// level is a plan being carried out. The generator's goroutines send, and one goroutine collects.
type level struct {
	*Runner
	Plan
	index    int
	result   *results.Level
	began    time.Time
	late     time.Duration
	share    scenario.Shard
	measured bool

	// When sending ends no more requests start; when flight ends those under way are cancelled.
	sending, flight         context.Context
	stopSending, cancelRest context.CancelFunc
	finished                chan finished
	// draining is closed once the last request has been sent.
	draining chan struct{}

	mu        sync.Mutex
	inFlight  map[int]time.Time // due times, by seq
	peak      int
	skipped   int
	unstarted int    // requests that are planned but not yet sent or dropped
	exhausted string // why no more are planned, once none are
	stopped   string
	err       error
	grace     *time.Timer
}

// Level runs one level, adds it to the run, and returns once nothing is in flight.
// An error means that no further level should run; the level is still returned.
func (r *Runner) Level(ctx context.Context, p Plan) (*results.Level, error) {
	return r.run(ctx, p, true)
}

func (r *Runner) run(ctx context.Context, p Plan, measured bool) (*results.Level, error) {
	p.InFlight, p.Stagger = min(cmp.Or(p.InFlight, r.scenario.MaxInFlight), r.scenario.MaxInFlight), cmp.Or(p.Stagger, r.scenario.Stagger)
	allowed, cancel := ctx, context.CancelFunc(func() {})
	if p.Within > 0 {
		allowed, cancel = context.WithTimeout(ctx, p.Within)
	}
	defer cancel()
	r.makeReady(allowed, p)
	if sleepUntil(ctx, p.startAt.Add(-buildLead)); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	l := &level{
		Runner: r, Plan: p, index: len(r.Run.Levels), finished: make(chan finished, 1024), draining: make(chan struct{}), inFlight: map[int]time.Time{},
		result: &results.Level{Load: p.Load, Warnings: []results.Warning{}}, share: r.scenario.Share(), measured: measured,
	}
	l.flight, l.cancelRest = context.WithCancel(allowed)
	defer l.cancelRest()
	l.sending, l.stopSending = context.WithCancel(l.flight)

	l.result.Start = r.at(cmp.Or(p.startAt, time.Now()))
	tally, err := results.NewTally(&r.Run.Method, l.result)
	if err != nil {
		return nil, err
	}
	c := &collector{level: l, tally: tally}
	if measured {
		tally.Fill()
		r.Run.Levels = append(r.Run.Levels, l.result)
		r.store.Checkpoint(r.Run)
		c.writer = r.store
	}
	stall, samples := r.watchStalls(), r.scraper.Watch(ctx)
	l.begin()
	go l.generate()
	c.collect()

	l.mu.Lock() // the deadline's timer may be firing just now
	if ctx.Err() != nil {
		l.stopped, l.err = results.StoppedInterrupted, ctx.Err()
	} else if allowed.Err() != nil {
		l.stopped = results.StoppedBudget
	} else if c.settled && l.err == nil {
		l.stopped = results.StoppedSettled
	}
	l.result.Stopped, l.result.PeakInFlight = l.stopped, l.peak
	l.mu.Unlock()
	l.result.Stall = stall()
	l.result.Skipped, l.result.Late = l.skipped, stats.Time(l.late)
	l.result.Samples = slices.DeleteFunc(samples(), func(s results.Sample) bool { return s.At < l.result.Start })
	l.result.GaugesLag = r.scraper.GaugesLag
	tally.Fill()
	diagnose.Annotate(r.Run)
	c.writer.Checkpoint(r.Run)
	if e2e := l.result.E2E.P50; e2e != nil {
		r.typical = time.Duration(*e2e * float64(time.Millisecond))
	}
	return l.result, cmp.Or(l.err, c.verdict(ctx))
}

// makeReady lets the last level's backlog clear, and opens connections before the clock starts.
func (r *Runner) makeReady(ctx context.Context, p Plan) {
	if r.abandoned {
		r.env.Say("waiting for the server to go idle")
		r.Server.AwaitIdle(ctx)
		r.abandoned = false
	}
	const most = 2000 // a guess must not be what exhausts the server
	need, load, share := 16, p.Load, r.scenario.Share()
	if load.Rate != nil {
		need = min(most, 2+int(1.2**load.Rate*r.typical.Seconds())/share.Count)
	}
	if load.Concurrency != nil && (load.Mode == results.Closed || share.Of(*load.Concurrency) < need) {
		need = share.Of(*load.Concurrency)
	}
	if !p.startAt.IsZero() { // the requests can still connect for themselves
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.startAt.Add(-buildLead))
		defer cancel()
	}
	r.scraper.Prepare(ctx)
	// If connecting fails, the requests will fail too, and be counted.
	_ = r.client.Connect(ctx, min(need, int(min(openFileLimit(), 1<<30)/2)))
}

func (l *level) generate() {
	defer close(l.finished)
	supply := &supply{level: l}
	if l.measured || l.scenario.Shard == nil {
		supply.source = l.Workload.Source(l.Seed, l.Load.Trace != nil)
	} else {
		supply.source = l.Workload.Aside(l.Seed)
	}
	defer supply.source.Close()
	if end := supply.deadline(); end > 0 {
		defer time.AfterFunc(time.Until(l.began.Add(end)), func() {
			l.windDown(results.StoppedDuration)
			// An open loop stops by itself, after sending what fell due just before the end.
			if l.Load.Mode == results.Closed {
				l.stopSending()
			}
		}).Stop()
	}
	if l.Load.Mode == results.Closed {
		workers, first := l.workers()
		sleepUntil(l.sending, l.began.Add(first))
		workers.Run(l.sending, supply.closed)
	} else {
		open := generator.Open{Start: l.startAt, Duration: supply.deadline(), Limit: l.InFlight, OnLimit: l.overflow, PlainTimers: l.env.Dial != nil}
		if l.Load.Concurrency != nil {
			open.Cap = l.share.Of(*l.Load.Concurrency)
		}
		_ = open.Run(l.sending, supply.open) // its only error is the one that overflow reports
	}
	l.windDown(results.StoppedDuration)
	l.grace.Stop()
	l.skipped = supply.source.Skipped
}

func (l *level) overflow() {
	l.abort(results.StoppedInFlight, fmt.Errorf(
		"stopped at the limit of %s in flight: the server is far behind; lower --rate, or raise --max-in-flight",
		human.Counted(l.InFlight, "request")))
}

// windDown notes why sending ended, and starts the wait for stragglers.
func (l *level) windDown(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = cmp.Or(l.stopped, reason)
	if l.grace == nil {
		// Each request's own timeout should end it first, as a failure.
		grace := l.scenario.Timeout + time.Second
		if l.scenario.Grace != nil {
			grace = *l.scenario.Grace
		}
		l.grace = time.AfterFunc(grace, l.cancelRest)
		close(l.draining)
	}
}

// setError notes a reason to stop that also ends the run.
func (l *level) setError(reason string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.stopped, l.err = reason, err
	}
}

// abort stops sending, and cancels what is in flight.
func (l *level) abort(reason string, err error) {
	l.setError(reason, err)
	l.cancelRest()
}

// plan changes the number of requests still to be started, and winds down when none can follow.
func (l *level) plan(change int) {
	l.mu.Lock()
	l.unstarted += change
	reason, over := l.exhausted, l.exhausted != "" && l.unstarted == 0
	l.mu.Unlock()
	if over {
		l.windDown(reason)
	}
}

// watchStalls measures how late this process runs, until the returned function is called.
func (r *Runner) watchStalls() func() stats.Summary {
	const period = 10 * time.Millisecond
	if r.env.Dial != nil {
		return func() stats.Summary { return stats.Summary{} }
	}
	stop, result := make(chan struct{}), make(chan stats.Summary)
	go func() {
		var late stats.Histogram
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for due := time.Now().Add(period); ; {
			select {
			case <-stop:
				result <- late.Summary()
				return
			case <-ticker.C:
				// Each tick that a stall swallowed counts, so that the percentiles are of time.
				for now := time.Now(); due.Before(now.Add(period / 2)); due = due.Add(period) {
					late.Add(stats.Time(now.Sub(due)))
				}
			}
		}
	}()
	return func() stats.Summary {
		close(stop)
		return <-result
	}
}
