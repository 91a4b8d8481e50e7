package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Signal is the cause of a context that a signal ended.
type Signal syscall.Signal

func (s Signal) Error() string { return syscall.Signal(s).String() }

// Is lets a signal count as the cancellation that it caused.
func (Signal) Is(err error) bool { return err == context.Canceled }

// Interruptible returns a context that the first signal ends, so that the run
// is reported and saved. A second signal exits at once.
func Interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup the run goes on
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		cancel(Signal((<-signals).(syscall.Signal)))
		os.Exit(128 + int((<-signals).(syscall.Signal)))
	}()
	return ctx
}
