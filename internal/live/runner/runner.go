// Package runner sends one level of load, and turns the client's results into records.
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
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/loadtest/loadtest/internal/analysis/quality"
	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Options hold for every level of a run.
type Options struct {
	Classes []level.Class
	// Endpoints has those that take each class's arrivals in turn.
	Endpoints [][]*Endpoint
	// TraceSpan is how long a trace takes, if that is known.
	TraceSpan time.Duration
	// SessionHeader, if set, carries each conversation's id, which starts with SessionPrefix.
	SessionHeader, SessionPrefix string
	// Origin is the instant that records count their times from.
	Origin time.Time
	// Timeout is the longest of any class.
	Timeout time.Duration
	// Grace is how long to wait for stragglers; nil for the timeout.
	Grace    *time.Duration
	Shard    scenario.Shard
	Gate     *redact.Gate
	SaveText bool
	// CodeWords, if set, are looked for in every reply.
	CodeWords *workload.CodeWords
	// VirtualTime turns off what needs a real clock: the precise timer, and the watch on this process's stalls.
	VirtualTime bool

	// opening is the size of the shortest reply in the warm-up.
	opening int
	// spoken is how long its sounds were.
	spoken quality.Spoken
}

// Runner sends load to the classes' servers. It runs one level at a time.
type Runner struct {
	options  Options
	recorder recorder
}

// New makes no connection.
func New(o Options) *Runner {
	o.opening, o.spoken = math.MaxInt, quality.Spoken{}
	return &Runner{options: o, recorder: recorder{origin: o.Origin, gate: o.Gate}}
}

// Start is set for a level that is to begin at a given time. Late is how long ago that was, if it has been missed.
type Start struct {
	At   time.Time
	Late time.Duration
}

// Outcome is how a level ended.
type Outcome struct {
	// Stopped is why sending ended, by the level's own account.
	Stopped      string
	PeakInFlight int
	// Stall is how late this process ran.
	Stall stats.Summary
	// MayBeBusy says that the server may still be at work on requests that we gave up.
	MayBeBusy bool
	// EndedFailing is the last record, if that was a failure.
	EndedFailing *stats.Record
	// EndedInOutage says that nothing had succeeded for a while by then. A short level never sets it.
	EndedInOutage bool
	// OutageLeft is how much longer the server may stay away.
	OutageLeft time.Duration
	// Err is set if no further level should run.
	Err error
}

// SoFar is what the records of a level under way do not tell.
type SoFar struct {
	// Every request that fell due before RecordedUntil has been handed on.
	RecordedUntil stats.Time
	PeakInFlight  int
}

// Run carries out a plan, and returns once nothing is in flight. When ctx ends, all requests are cancelled.
// checkpoint, if set, is called now and then on the observer's goroutine.
func (r *Runner) Run(
	ctx context.Context, plan level.Plan, start Start, observer level.Observer, checkpoint func(SoFar),
) Outcome {
	if plan.Unshared {
		whole := *r
		whole.options.Shard = scenario.Shard{Count: 1}
		r = &whole
	}
	// Each request's own timeout should end it first, as a failure.
	grace := *cmp.Or(r.options.Grace, new(r.options.Timeout+time.Second))
	control := newControl(ctx, cmp.Or(start.At, time.Now()), grace)
	defer control.cancelInFlight()
	finished := make(chan finished, 1024)

	var lag *lagWatch
	if !r.options.VirtualTime {
		lag = watchLag()
	}
	outage := newOutage(&r.options, plan)
	go func() {
		defer close(finished)
		r.generate(start, &sender{
			Options: &r.options, plan: plan, recorder: r.recorder, control: control, outage: outage, finished: finished,
		})
	}()
	c := &collector{
		Options: &r.options, plan: plan, control: control, finished: finished, observer: observer,
		checkpoint: checkpoint, outage: outage, lag: lag, failedTasks: map[int]bool{},
	}
	c.inspection.CodeWords = r.options.CodeWords
	c.collect()

	outcome := control.outcome()
	if c.settled && outcome.Err == nil {
		outcome.Stopped = results.StoppedSettled
	}
	outcome.Stall, outcome.MayBeBusy = lag.stop(), c.mayBeBusy
	if c.failures.count > 0 {
		outcome.EndedFailing, outcome.OutageLeft = c.failures.last, outage.left()
		outcome.EndedInOutage = outage.goesOn() && !plan.ExpectFailures &&
			!c.failures.last.FailedAs(client.KindRateLimited)
	}
	return outcome
}

// generate sends the level's requests, and returns when the last has ended.
func (r *Runner) generate(start Start, s *sender) {
	plan, control := s.plan, s.control
	shard, closed := r.options.Shard, plan.Load.Mode == results.Closed
	source := &jobSource{
		sender: s, arrivals: level.NewArrivals(plan, r.options.Classes),
		late: start.Late, unfinished: map[int]*session{},
	}
	deadline := plan.Deadline()
	if deadline > 0 {
		timer := time.AfterFunc(time.Until(control.began.Add(deadline)), func() {
			control.beginDraining(results.StoppedDuration)
			// An open loop stops by itself, after sending what fell due just before the end.
			if closed {
				control.stopSending()
			}
		})
		defer timer.Stop()
	}
	defer control.endDraining()

	if closed {
		users, firstStart := workers(plan, shard)
		clock.SleepUntil(control.sending, control.began.Add(firstStart))
		users.Run(control.sending, source.nextForWorker)
		return
	}
	open := generator.Open{
		Start: start.At, Duration: plan.Deadline(), Limit: plan.MaxInFlight, PlainTimers: r.options.VirtualTime,
	}
	if plan.Load.Concurrency != nil {
		open.Cap = shard.Of(*plan.Load.Concurrency)
	}
	open.Excused = s.outage.excusesPileUp
	open.OnLimit = func() { control.abort(results.StoppedInFlight, plan.InFlightError()) }
	_ = open.Run(control.sending, source.scheduled) // its only error is the one that OnLimit reports
}

// Connect opens the connections that a load will need, so that its first requests do not pay for them.
// typical is about how long a request takes. If connecting fails, the requests will fail too, and be counted.
func (r *Runner) Connect(ctx context.Context, load results.Load, typical time.Duration) {
	shard := r.options.Shard
	const (
		withoutRate = 16
		most        = 2000 // a guess must not be what exhausts the server
		spare       = 1.2  // for the chance of arrivals
		spareShare  = 1.25 // for the chance of classes
	)
	need := withoutRate
	if load.Rate != nil {
		inFlight := *load.Rate * typical.Seconds() // by Little's law
		need = min(most, 2+int(spare*inFlight)/shard.Count)
	}
	if load.Concurrency != nil && (load.Mode == results.Closed || shard.Of(*load.Concurrency) < need) {
		need = shard.Of(*load.Concurrency)
	}
	need = min(need, OpenFileLimit()/2)
	// Each endpoint gets its share.
	var total float64
	shares := map[*Endpoint]float64{}
	for i, class := range r.options.Classes {
		total += class.Weight
		for _, e := range r.options.Endpoints[i] {
			shares[e] += class.Weight / float64(len(r.options.Endpoints[i]))
		}
	}
	for e, share := range shares {
		_ = e.client.Connect(ctx, min(need, 1+int(spareShare*float64(need)*share/total)))
	}
}

// Single sends one request, outside any level. The reply to a baseline is looked at, and the replies of later
// levels can be held against it as far as it is long.
func (r *Runner) Single(
	ctx context.Context, to *Endpoint, request client.Request, isBaseline bool,
) (*stats.Record, error) {
	request.KeepText = request.KeepText || isBaseline
	payload, err := to.client.Prepare(request)
	if err != nil {
		return nil, err
	}
	r.options.Gate.Sent(payload.JSON())
	res := to.client.Do(ctx, payload)
	to.validator.checkLength(payload, &res)
	rec := r.recorder.record(level.Request{}, level.Reply{Due: r.recorder.at(res.Sent)}, payload, &res)
	if !isBaseline || request.Inputs != nil || res.Err != nil {
		return rec, nil
	}
	var in quality.Inspector
	reply := quality.Reply{Result: &res, Request: payload.JSON(), Cut: true, Synthetic: true}
	switch {
	case request.Audio != nil:
		reply.Audio = stats.AudioIn
	case rec.Inputs > 0:
		reply.Audio = stats.AudioOut
		r.options.spoken.Add(payload.JSON(), res.AudioLength)
	}
	rec.Check = in.Inspect(reply)
	if reply.Audio == "" {
		r.options.opening = min(r.options.opening, in.Size())
	}
	return rec, nil
}

// SendHistory sends what a level's first sessions have already asked, and times none of it.
// Whatever goes wrong with it will go wrong in the level too.
func (r *Runner) SendHistory(ctx context.Context, plan level.Plan, say func(string)) {
	s := &sender{Options: &r.options, plan: plan}
	history := level.NewArrivals(plan, r.options.Classes).History()
	if len(history) > 0 {
		say("sending the history of the sessions that are under way")
	}
	// A few at once keep the server busy, and leave its cache in nearly the right order.
	const atOnce = 4
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, past := range history {
		if !s.owns(&past) || ctx.Err() != nil {
			continue
		}
		group.Go(func() error {
			j := &job{session: s.newSession(past)}
			if j.prepare() == nil {
				j.to.client.Do(ctx, j.payload)
			}
			j.release()
			return nil
		})
	}
	_ = group.Wait()
}

// FirstBody encodes the first request of an arrival, and sends nothing.
func (r *Runner) FirstBody(item workload.Item) ([]byte, error) {
	j := &job{session: (&sender{Options: &r.options}).newSession(level.Arrival{Item: item})}
	if err := j.prepare(); err != nil {
		return nil, err
	}
	return j.payload.JSON(), nil
}
