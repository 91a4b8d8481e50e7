package live

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file runs vLLM's or SGLang's own profiler for a few seconds of a level.

// checkServerProfiler finds a server that has none, before any load.
func (b *Backend) checkServerProfiler(ctx context.Context) error {
	if b.Scenario.ServerProfile == 0 {
		return nil
	}
	switch kind := b.Server.Kind; kind {
	case preflight.SGLang, preflight.Unknown: // asking SGLang would start it
		return nil
	case preflight.VLLM:
		// The route takes only POST, so a GET tells whether it is there and starts nothing.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		reply, err := b.target.Call(ctx, b.target.Root("/start_profile"), nil)
		if err != nil || reply.Status != http.StatusNotFound {
			return nil
		}
		return exit.Errorf(exit.Usage, `--server-profile: this vLLM has no /start_profile; start it with `+
			`--profiler-config '{"profiler": "torch", "torch_profiler_dir": "/tmp/traces"}', `+
			`and name it with --url, not its gateway`)
	default:
		return exit.Errorf(exit.Usage, "--server-profile is for vLLM and SGLang, and this server is %s; "+
			"for a GGUF model, use loadtest profile --model", kind)
	}
}

// profileServer has the observer start the profiler once the load is steady.
// finish stops it, if it still runs, and notes it in the level.
func (b *Backend) profileServer(
	ctx context.Context, p level.Plan, l *results.Level, observer *level.Observer,
) (finish func()) {
	// The load is steady once as many requests have ended as are in flight at a time.
	round := *cmp.Or(p.Load.Concurrency, new(1))
	if p.Load.Rate != nil {
		round = 1 + int(*p.Load.Rate*p.Typical.Seconds())
	}
	steady, deadline := make(chan struct{}), p.Deadline()
	record := observer.Record
	observer.Record = func(r *stats.Record, gaps []time.Duration) {
		record(r, gaps)
		round--
		if round == 0 {
			close(steady)
		}
	}
	running, levelEnded := context.WithCancel(ctx)
	done := make(chan *results.ServerProfile)
	go func() {
		var halfway <-chan time.Time // for a level too short for that
		if deadline > 0 {
			halfway = time.After(deadline / 2)
		}
		select {
		case <-steady:
		case <-halfway:
		case <-running.Done():
		}
		if running.Err() != nil {
			done <- &results.ServerProfile{
				Error: "the level ended before its load was steady; raise --duration or --requests",
			}
			return
		}
		done <- b.runServerProfiler(ctx, running, p.Profile)
	}()
	return func() {
		levelEnded()
		b.Say("waiting for the server to write its trace")
		l.ServerProfile = <-done
		l.Disturbed = l.ServerProfile.Start != nil
	}
}

func (b *Backend) runServerProfiler(run, running context.Context, length time.Duration) *results.ServerProfile {
	post := func(route string) string {
		// A profiler that is left running would slow the server for good,
		// so it is stopped even after an interrupt, if that is quick.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(run), 30*time.Minute)
		defer cancel()
		defer context.AfterFunc(run, func() { time.AfterFunc(5*time.Second, cancel) })()
		reply, err := b.target.Call(ctx, b.target.Root(route), []byte("{}"))
		if err != nil {
			return b.Gate.Message(fmt.Sprintf("%s failed: %v", route, err), nil)
		} else if reply.Status != http.StatusOK {
			return b.Gate.Message(fmt.Sprintf("%s answered with status %d: %s", route, reply.Status, reply.Body), nil)
		}
		return ""
	}
	profile := &results.ServerProfile{Start: new(b.Now())}
	profile.Error = post("/start_profile")
	if profile.Error != "" {
		profile.Start = nil
		return profile
	}
	clock.Sleep(running, length)
	profile.End = new(b.Now())
	profile.Error = post("/stop_profile")
	return profile
}
