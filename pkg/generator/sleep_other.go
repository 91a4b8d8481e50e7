//go:build !linux

package generator

import (
	"context"
	"time"
)

func newSleeper(ctx context.Context, _ bool) (until func(time.Time) bool, release func()) {
	return func(t time.Time) bool { return sleepUntil(ctx, t) }, func() {}
}
