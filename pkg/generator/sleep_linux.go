package generator

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// newSleeper sleeps on a timerfd. An idle Go runtime waits in whole
// milliseconds, which would make each request half a millisecond late.
func newSleeper(ctx context.Context, plain bool) (until func(time.Time) bool, release func()) {
	fallback := func(t time.Time) bool { return clock.SleepUntil(ctx, t) }
	if plain {
		return fallback, func() {}
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return fallback, func() {}
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	stop := context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })
	var ticks [8]byte
	until = func(t time.Time) bool {
		if d := time.Until(t); d > 0 {
			spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
			if unix.TimerfdSettime(fd, 0, &spec, nil) == nil {
				_, _ = file.Read(ticks[:]) // whatever ends the read early, the fallback finishes the wait
			}
		}
		return fallback(t)
	}
	return until, func() {
		stop()
		_ = file.Close()
	}
}
