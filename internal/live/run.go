package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live/runner"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Run implements [level.Backend].
func (b *Backend) Run(ctx context.Context, plan level.Plan, observer level.Observer) (level.Outcome, error) {
	allowed := ctx
	if plan.Within > 0 {
		var cancel context.CancelFunc
		allowed, cancel = context.WithTimeout(ctx, plan.Within)
		defer cancel()
	}
	var start runner.Start
	if plan.Start != nil {
		start.At = b.origin.Add(time.Duration(*plan.Start))
	}
	b.prepare(allowed, plan, start.At)
	if !clock.SleepUntil(ctx, start.At.Add(-buildLead)) {
		return level.Outcome{}, ctx.Err()
	}

	l := plan.Begin(b.at(cmp.Or(start.At, time.Now())), observer)
	engines, gpus := b.scraper.Watch(ctx), b.gpus.Watch(ctx)
	takeSamples := func() {
		l.Samples = slices.DeleteFunc(engines.Samples(), func(s results.Sample) bool { return s.At < l.Start })
		l.GPUSamples = slices.DeleteFunc(gpus.Samples(), func(s results.GPUSample) bool { return s.At < l.Start })
	}
	var checkpoint func(runner.SoFar)
	if observer.Checkpoint != nil {
		checkpoint = func(soFar runner.SoFar) {
			takeSamples()
			l.RecordedUntil, l.PeakInFlight = soFar.RecordedUntil, soFar.PeakInFlight
			l.GaugesLag = b.scraper.GaugesLag.Load()
			observer.Checkpoint()
		}
	}
	finishProfile := func() {}
	if plan.Profile > 0 {
		finishProfile = b.profileServer(ctx, plan, l, &observer)
	}
	start.Late = b.lateness(start.At)
	ended := b.runner.Run(allowed, plan, start, withDeadline(allowed, observer), checkpoint)
	if ctx.Err() != nil {
		ended.Stopped, ended.Err = results.StoppedInterrupted, ctx.Err()
	} else if allowed.Err() != nil {
		ended.Stopped = results.StoppedBudget
	}
	engines.Stop()
	gpus.Stop()
	takeSamples()
	if len(l.Samples) > 0 {
		b.scraper.Finish(ctx, &l.Samples[len(l.Samples)-1])
	}
	l.RecordedUntil, l.GaugesLag = 0, b.scraper.GaugesLag.Load()
	finishProfile()
	l.Stopped, l.PeakInFlight, l.Stall, l.Late = ended.Stopped, ended.PeakInFlight, ended.Stall, stats.Time(start.Late)
	b.mayBeBusy = ended.MayBeBusy
	b.noteRenewals()

	outcome := level.Outcome{Level: l, Lost: (ended.Err != nil || ended.EndedFailing != nil) && !b.reachable(ctx)}
	if ended.Err != nil {
		return outcome, ended.Err
	}
	if plan.Within == 0 && (outcome.Lost || ended.EndedInOutage) {
		outcome.Lost = !b.awaitReturn(ctx, ended)
	}
	if last := ended.EndedFailing; outcome.Lost {
		return outcome, cmp.Or(ctx.Err(),
			fmt.Errorf("the server was lost in mid-run (%s: %s); see its log", *last.ErrorKind, last.Error))
	}
	return outcome, nil
}

// awaitReturn reports whether a server that was away as a level ended came back in time.
// After an outage it must answer a request, since a gateway or a hung engine may still list its models.
func (b *Backend) awaitReturn(ctx context.Context, ended runner.Outcome) bool {
	isSilent := func(end *endpoint) bool { return !end.server.Answers(ctx) }
	deadline := time.Now().Add(ended.OutageLeft)
	for !b.reachable(ctx) || ended.EndedInOutage && slices.ContainsFunc(b.endpoints, isSilent) {
		if !time.Now().Before(deadline) {
			return false
		}
		b.Say("waiting for the server to come back")
		if !clock.Sleep(ctx, time.Second) {
			return false
		}
	}
	return true
}

// Rest implements [level.Backend].
func (b *Backend) Rest(ctx context.Context, d time.Duration) {
	if d > 0 {
		clock.Sleep(ctx, d)
	}
	if !b.mayBeBusy {
		return
	}
	b.Say("waiting for the server to go idle")
	for _, end := range b.endpoints {
		end.server.AwaitIdle(ctx)
	}
	b.mayBeBusy = false
}

// prepare lets the last level's backlog clear, and does what must not be timed.
func (b *Backend) prepare(ctx context.Context, plan level.Plan, start time.Time) {
	b.Rest(ctx, 0)
	if !start.IsZero() { // being on time matters more, and the requests can still connect for themselves
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(-buildLead))
		defer cancel()
	}
	b.runner.SendHistory(ctx, plan, b.Say)
	b.scraper.Prepare(ctx)
	// Without a warm-up no reply has been timed yet. Too few connections would put their handshakes into the TTFT.
	const usualITL = 25 * time.Millisecond
	guess := b.Server.Quickest + usualITL*time.Duration(b.Workload.OutputLimit(0))
	b.runner.Connect(ctx, plan.Load, cmp.Or(plan.Typical, guess))
}

// withDeadline keeps the time that is shown as left within a budget.
func withDeadline(ctx context.Context, observer level.Observer) level.Observer {
	deadline, limited := ctx.Deadline()
	tick := observer.Tick
	if limited && tick != nil {
		observer.Tick = func(p results.Progress) {
			p.Left = min(p.Left, max(0, time.Until(deadline)))
			tick(p)
		}
	}
	return observer
}
