package generator

import (
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// newSleeper sleeps on a precise timer. Go's own would make each request half a millisecond late.
func newSleeper(ctx context.Context, plain bool) (until func(time.Time) bool, release func()) {
	fallback := func(t time.Time) bool { return clock.SleepUntil(ctx, t) }
	var timer *clock.Timer
	if !plain {
		timer = clock.NewTimer()
	}
	if timer == nil {
		return fallback, func() {}
	}
	stop := context.AfterFunc(ctx, timer.Interrupt)
	until = func(t time.Time) bool {
		timer.SleepUntil(t)
		return fallback(t) // whatever ends that early, this finishes the wait
	}
	return until, func() {
		stop()
		timer.Close()
	}
}
