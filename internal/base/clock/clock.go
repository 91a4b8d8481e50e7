// Package clock has the one way to wait that ends with a context. It uses plain timers, so it works in virtual time.
package clock

import (
	"context"
	"time"
)

// Sleep reports whether the whole time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// SleepUntil reports whether t came before ctx ended.
func SleepUntil(ctx context.Context, t time.Time) bool { return Sleep(ctx, time.Until(t)) }
