package live

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// This file keeps a set start, by which shards begin together without talking to each other.

// Before a set start, so much time is kept for warming up, connecting and building the first requests.
const (
	warmLead    = time.Minute
	connectLead = time.Second
	buildLead   = 100 * time.Millisecond
)

// warmUpInTime warms up shortly before the start, and gives that up in order to be on time.
func (b *Backend) warmUpInTime(ctx context.Context, load results.Load) (typical time.Duration, err error) {
	start := b.origin
	announce := func() {
		left := time.Until(start)
		if left > 0 {
			at := b.Scenario.StartAt.Format(time.RFC3339)
			b.Say(fmt.Sprintf("starting at %s, in %v", at, left.Round(time.Second)))
		}
	}
	askedFor := cmp.Or(b.Scenario.WarmUp, &scenario.Limit{}).Duration
	warmFrom := start.Add(-warmLead - askedFor)
	if time.Until(warmFrom) > 0 {
		announce()
		clock.SleepUntil(ctx, warmFrom)
	}
	warming, cancel := context.WithDeadline(ctx, start.Add(-2*buildLead))
	defer cancel()
	typical, err = b.warmUp(warming, load)
	if warming.Err() != nil && err != nil {
		b.Method.WarmUpCut = true
		err = ctx.Err()
	}
	b.mayBeBusy = false // with other shards at work, the server may never go idle
	announce()
	clock.SleepUntil(ctx, start.Add(-connectLead))
	return typical, err
}

// lateness is how long ago a set start was, if that is more than can pass for send lag.
func (b *Backend) lateness(start time.Time) time.Duration {
	const onTime = 20 * time.Millisecond
	late := time.Since(start)
	if start.IsZero() || late <= onTime {
		return 0
	}
	b.Say(fmt.Sprintf("starting %v late", late.Round(time.Millisecond)))
	return late
}
