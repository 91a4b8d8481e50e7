//go:build !linux

package generator

import (
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
)

func newSleeper(ctx context.Context, _ bool) (until func(time.Time) bool, release func()) {
	return func(t time.Time) bool { return clock.SleepUntil(ctx, t) }, func() {}
}
