package experiment

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file runs vLLM's or SGLang's own profiler for a few seconds of a level.

// checkServerProfiler finds a server that has none, before any load.
func (e *Experiment) checkServerProfiler(ctx context.Context) error {
	if e.scenario.ServerProfile == 0 || e.offline {
		return nil
	}
	switch kind := e.Server.Kind; kind {
	case preflight.SGLang, preflight.Unknown: // asking SGLang would start it
		return nil
	case preflight.VLLM:
		// The route takes only POST, so a GET tells whether it is there and starts nothing.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if reply, err := e.target.Call(ctx, e.target.Root("/start_profile"), nil); err != nil || reply.Status != http.StatusNotFound {
			return nil
		}
		return exit.Errorf(exit.Usage, `--server-profile: this vLLM has no /start_profile; start it with --profiler-config '{"profiler": "torch", "torch_profiler_dir": "/tmp/traces"}', and name it with --url, not its gateway`)
	default:
		return exit.Errorf(exit.Usage, "--server-profile is for vLLM and SGLang, and this server is %s; for a GGUF model, use loadtest profile --model", kind)
	}
}

// profileServer adds to a plan what starts the profiler once the load is steady. finish stops it, if it still runs.
func (e *Experiment) profileServer(ctx context.Context, p *Plan) (finish func() *results.ServerProfile) {
	// The load is steady once as many requests have ended as are in flight at a time.
	round := *cmp.Or(p.Load.Concurrency, new(1))
	if p.Load.Rate != nil {
		round = 1 + int(*p.Load.Rate*e.typical.Seconds())
	}
	steady, deadline := make(chan struct{}), p.Deadline()
	p.onRecord = func(*stats.Record) {
		if round--; round == 0 {
			close(steady)
		}
	}
	level, levelEnded := context.WithCancel(ctx)
	done := make(chan *results.ServerProfile)
	go func() {
		var halfway <-chan time.Time // for a level too short for that
		if deadline > 0 {
			halfway = time.After(deadline / 2)
		}
		select {
		case <-steady:
		case <-halfway:
		case <-level.Done():
		}
		if level.Err() != nil {
			done <- &results.ServerProfile{Error: "the level ended before its load was steady; raise --duration or --requests"}
			return
		}
		done <- e.runServerProfiler(ctx, level)
	}()
	return func() *results.ServerProfile {
		levelEnded()
		e.Say("waiting for the server to write its trace")
		return <-done
	}
}

func (e *Experiment) runServerProfiler(run, level context.Context) *results.ServerProfile {
	post := func(route string) string {
		// A profiler that is left running would slow the server for good, so it is stopped even after an interrupt, if that is quick.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(run), 30*time.Minute)
		defer cancel()
		defer context.AfterFunc(run, func() { time.AfterFunc(5*time.Second, cancel) })()
		reply, err := e.target.Call(ctx, e.target.Root(route), []byte("{}"))
		if err != nil {
			return e.env.Gate.Message(fmt.Sprintf("%s failed: %v", route, err), nil)
		} else if reply.Status != http.StatusOK {
			return e.env.Gate.Message(fmt.Sprintf("%s answered with status %d: %s", route, reply.Status, reply.Body), nil)
		}
		return ""
	}
	profile := &results.ServerProfile{Start: new(e.at(time.Now()))}
	if profile.Error = post("/start_profile"); profile.Error != "" {
		profile.Start = nil
		return profile
	}
	clock.Sleep(level, e.scenario.ServerProfile)
	profile.End = new(e.at(time.Now()))
	profile.Error = post("/stop_profile")
	return profile
}
