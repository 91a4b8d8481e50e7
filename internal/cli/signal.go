package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/loadtest/loadtest/internal/live/launch"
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
		second := (<-signals).(syscall.Signal)
		launch.KillAll()
		os.Exit(128 + int(second))
	}()
	return ctx
}

// Outlast returns a writer to a standard stream whose reader may leave early, as head does.
// What is written after that is dropped, so the run goes on, is saved, and exits with its own code.
func Outlast(stream *os.File) io.Writer {
	// Go ends a program that writes to such a stream, unless it has asked for the signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if info, err := stream.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return stream
	}
	return pipe{stream}
}

type pipe struct{ file *os.File }

func (p pipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		return len(data), nil
	}
	return n, err
}
