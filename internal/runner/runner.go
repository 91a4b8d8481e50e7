// Package runner runs one level of load, and turns the client's results into records.
//
// It decides when sending stops and what each record says. It does not know who asked for the
// level or what kind of server answers, and it neither counts the records nor saves them.
//
// Within a level, a jobSource builds the requests, a generator sends each job on its own goroutine,
// and one collector hands the records on. They share only the level's control.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Options hold for every level of a run.
type Options struct {
	Client *client.Client
	// Origin is the instant that records count their times from.
	Origin  time.Time
	Timeout time.Duration
	// Grace is how long to wait for stragglers; nil for the timeout.
	Grace    *time.Duration
	Shard    scenario.Shard
	Server   ServerFacts
	Redactor Redactor
	SaveText bool
	// VirtualTime turns off what needs a real clock: the precise timer, and the watch on this process's stalls.
	VirtualTime bool
}

// Runner sends load to one server. It runs one level at a time.
type Runner struct {
	options   Options
	recorder  recorder
	validator *validator
}

// New makes no connection.
func New(o Options) *Runner {
	return &Runner{options: o, recorder: recorder{origin: o.Origin, redactor: o.Redactor}, validator: newValidator(o.Server)}
}

// Observer is told what happens in a level. It is called from one goroutine, off the timed path.
type Observer struct {
	// Record gets each record as its request ends, with the gaps between its chunks.
	Record func(r *stats.Record, gaps []time.Duration)
	// Tick gets the level's own part of the progress, four times a second.
	Tick func(results.Progress)
}

// Outcome is how a level ended.
type Outcome struct {
	// Stopped is why sending ended, by the level's own account.
	Stopped      string
	PeakInFlight int
	// Stall is how late this process ran.
	Stall stats.Summary
	// Abandoned says that the server may still be at work on requests that we gave up.
	Abandoned bool
	// EndedFailing is the last record, if that was a failure.
	EndedFailing *stats.Record
	// Err is set if no further level should run.
	Err error
}

// Run carries out a plan, and returns once nothing is in flight. When ctx ends, all requests are cancelled.
func (r *Runner) Run(ctx context.Context, plan Plan, observer Observer) Outcome {
	// Each request's own timeout should end it first, as a failure.
	grace := *cmp.Or(r.options.Grace, new(r.options.Timeout+time.Second))
	level := newControl(ctx, cmp.Or(plan.StartAt, time.Now()), grace)
	defer level.cancelInFlight()
	finished := make(chan finished, 1024)

	stopWatchingStalls := func() stats.Summary { return stats.Summary{} }
	if !r.options.VirtualTime {
		stopWatchingStalls = watchStalls()
	}
	go func() {
		defer close(finished)
		r.generate(plan, level, finished)
	}()
	c := &collector{plan: plan, level: level, finished: finished, observer: observer, origin: r.options.Origin, shards: r.options.Shard.Count}
	c.collect()

	outcome := level.outcome()
	if c.settled && outcome.Err == nil {
		outcome.Stopped = results.StoppedSettled
	}
	outcome.Stall, outcome.Abandoned = stopWatchingStalls(), c.abandoned
	if c.failures.count > 0 {
		outcome.EndedFailing = c.failures.last
	}
	return outcome
}

// generate sends the level's requests, and returns when the last has ended.
func (r *Runner) generate(plan Plan, level *control, finished chan<- finished) {
	shard, closed := r.options.Shard, plan.Load.Mode == results.Closed
	source := &jobSource{plan: plan, shard: shard, level: level, sender: &sender{
		client: r.options.Client, recorder: r.recorder, validator: r.validator, level: level, finished: finished,
		index: plan.Index, closedLoop: closed, noPauses: plan.NoPauses, saveText: r.options.SaveText, longestWait: r.options.Timeout,
	}}
	if deadline := plan.deadline(); deadline > 0 {
		timer := time.AfterFunc(time.Until(level.began.Add(deadline)), func() {
			level.beginDraining(results.StoppedDuration)
			// An open loop stops by itself, after sending what fell due just before the end.
			if closed {
				level.stopSending()
			}
		})
		defer timer.Stop()
	}
	defer level.endDraining()

	if closed {
		workers, firstStart := plan.workers(shard)
		clock.SleepUntil(level.sending, level.began.Add(firstStart))
		workers.Run(level.sending, source.nextForWorker)
		return
	}
	open := generator.Open{Start: plan.StartAt, Duration: plan.deadline(), Limit: plan.MaxInFlight, PlainTimers: r.options.VirtualTime}
	if plan.Load.Concurrency != nil {
		open.Cap = shard.Of(*plan.Load.Concurrency)
	}
	open.OnLimit = func() {
		level.abort(results.StoppedInFlight, fmt.Errorf(
			"stopped at the limit of %s in flight: the server is far behind; lower --rate, or raise --max-in-flight",
			human.Counted(plan.MaxInFlight, "request")))
	}
	_ = open.Run(level.sending, source.scheduled) // its only error is the one that OnLimit reports
}

// Connect opens the connections that a load will need, so that its first requests do not pay for them.
// typical is about how long a request takes. If connecting fails, the requests will fail too, and be counted.
func (r *Runner) Connect(ctx context.Context, load results.Load, typical time.Duration) {
	shard := r.options.Shard
	need := 16
	if load.Rate != nil {
		const most = 2000                          // a guess must not be what exhausts the server
		inFlight := *load.Rate * typical.Seconds() // by Little's law
		need = min(most, 2+int(1.2*inFlight)/shard.Count)
	}
	if load.Concurrency != nil && (load.Mode == results.Closed || shard.Of(*load.Concurrency) < need) {
		need = shard.Of(*load.Concurrency)
	}
	_ = r.options.Client.Connect(ctx, min(need, OpenFileLimit()/2))
}

// Single sends one request, outside any level.
func (r *Runner) Single(ctx context.Context, request client.Request) (*stats.Record, error) {
	payload, err := r.options.Client.Prepare(request)
	if err != nil {
		return nil, err
	}
	res := r.options.Client.Do(ctx, payload)
	r.validator.checkLength(payload, &res)
	rec := &stats.Record{Due: r.recorder.at(res.Sent), AskedOutput: payload.MaxTokens()}
	r.recorder.fill(rec, &res)
	return rec, nil
}
