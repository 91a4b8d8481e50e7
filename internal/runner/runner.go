// Package runner drives a scenario level by level, and turns the client's results into records.
package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/exit"
	"github.com/loadtest/loadtest/internal/preflight"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Env is the world outside a run.
type Env struct {
	Getenv  func(string) string
	Command string
	Version string
	// Say and Progress tell the user what is going on. Either may be nil.
	Say      func(string)
	Progress func(Progress)
	// Dial is set by tests that run in virtual time. It also turns off all that needs a real clock.
	Dial target.Dialer
}

// Runner holds a run that is under way.
type Runner struct {
	Run    *results.Run
	Server *preflight.Server
	Target *target.Target

	scenario *scenario.Scenario
	env      Env
	client   *client.Client
	workload *workload.Workload
	store    *results.Writer
	stopSim  func()

	origin time.Time
	// typical is about how long a request takes, and abandoned says that the server may still be busy with some.
	typical   time.Duration
	abandoned bool
}

// Start checks the scenario and the server. It sends no load. The caller must call Finish.
func Start(ctx context.Context, s *scenario.Scenario, env Env) (*Runner, error) {
	if env.Say == nil {
		env.Say = func(string) {}
	}
	r := &Runner{scenario: s, env: env, stopSim: func() {}}
	if err := r.start(ctx); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (r *Runner) start(ctx context.Context) (err error) {
	s := r.scenario
	if err := s.Validate(); err != nil {
		return exit.With(exit.Usage, err)
	}
	if s.Out != "" {
		if err := results.CheckFree(s.Out); err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	if err := r.checkOpenFiles(); err != nil {
		return err
	}
	options := s.Target
	if s.Sim != nil {
		if options.URL, err = r.startSim(); err != nil {
			return err
		}
	}
	if r.Target, err = target.New(options, r.env.Getenv, r.env.Dial); err != nil {
		return exit.With(exit.Usage, err)
	}
	r.workload = &workload.Workload{Salt: rand.Uint64()}
	wishes := preflight.Wishes{Model: s.Model, API: s.API, IgnoreEOS: s.IgnoreEOS, Timeout: s.Timeout, Salt: r.workload.Salt}
	for _, c := range s.Classes() {
		r.workload.Classes = append(r.workload.Classes, c.Class)
		wishes.WithSystem = wishes.WithSystem || c.PrefixTokens > 0
	}
	if r.Server, err = preflight.Check(ctx, r.Target, wishes, r.env.Say); err != nil {
		return err
	}
	r.workload.Scale = r.Server.Scale
	if r.client, err = client.New(r.Server.Options); err != nil {
		return err
	}
	r.origin = time.Now()
	r.Run = &results.Run{Kind: "run", Format: results.Format, Label: r.Target.Hide(s.Label), Method: r.method(), Levels: []*results.Level{}}
	if !s.NoSave {
		r.store, err = results.Create(s.Out, r.Run)
	}
	return err
}

func (r *Runner) startSim() (url string, err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("the simulator cannot listen on loopback: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = sim.Serve(ctx, l, *r.scenario.Sim) // if it fails, so do the requests
	}()
	r.stopSim = func() {
		cancel()
		<-done
	}
	return "http://" + l.Addr().String(), nil
}

func (r *Runner) checkOpenFiles() error {
	const spare = 32
	need := slices.Max(append([]int{0}, r.scenario.Concurrency...))
	if r.scenario.Sim != nil {
		need *= 2 // both ends are in this process
	}
	if limit := openFileLimit(); len(r.scenario.Rates) == 0 && r.env.Dial == nil && uint64(need+spare) > limit {
		return fmt.Errorf("this client may open only %d files, and that concurrency needs about %d; raise the limit with ulimit -n %[2]d", limit, need+spare)
	}
	return nil
}

func (r *Runner) method() results.Method {
	s, options := r.scenario, r.Server.Options
	m := results.Method{
		URL: r.Target.String(), API: string(options.API), Model: r.Target.Clean(options.Model),
		Simulated: r.Server.Kind == preflight.Simulator, Seed: s.Seed, StartedAt: r.origin.UTC(),
		Command: r.Target.Hide(r.env.Command), Version: r.env.Version, Server: r.Server.Server,
		IgnoreEOS: options.IgnoreEOS, NaturalLength: s.IgnoreEOS != nil && !*s.IgnoreEOS, SLOs: s.SLOs, Notes: map[string]string{},
		Calibrated: r.Server.Scale.Calibrated, TemplateTokens: max(0, int(math.Round(r.Server.Scale.Template))),
	}
	if s.Target.ExtraBody != "" {
		m.ExtraBody = json.RawMessage(target.RedactJSON(s.Target.ExtraBody))
	}
	for key, value := range s.Notes {
		m.Notes[key] = r.Target.Hide(value)
	}
	for _, c := range s.Classes() {
		m.Workload = append(m.Workload, describe(c))
	}
	return m
}

func describe(c scenario.Class) results.Class {
	d := results.Class{Name: c.Name, PromptTokens: c.Prompt.String(), OutputTokens: c.Output.String()}
	if c.PrefixTokens > 0 {
		d.PrefixTokens, d.Prefixes = c.PrefixTokens, c.Prefixes
	}
	if c.Turns.Mean() > 1 {
		d.Turns, d.ThinkTime = c.Turns.String(), stats.Time(c.Think)
	}
	return d
}

// Sweep warms up and runs each of the scenario's levels.
func (r *Runner) Sweep(ctx context.Context) error {
	loads := r.scenario.Loads()
	if err := r.WarmUp(ctx, loads[0]); err != nil {
		return err
	}
	for _, load := range loads {
		if _, err := r.Level(ctx, Plan{Load: load, Limit: r.scenario.Limit, Seed: r.scenario.Seed, Of: len(loads)}); err != nil {
			return err
		}
	}
	return nil
}

// WarmUp sends requests that are never counted.
func (r *Runner) WarmUp(ctx context.Context, load results.Load) error {
	limit := r.scenario.WarmUp
	if limit != nil && *limit == (scenario.Limit{}) {
		return nil
	}
	r.env.Say("warming up")
	if limit != nil {
		_, err := r.run(ctx, Plan{Load: load, Limit: *limit, Seed: ^r.scenario.Seed}, false)
		if ctx.Err() == nil && exit.Code(err) != exit.Usage {
			return nil // the measured level will show what is wrong
		}
		return err
	}
	for _, turn := range r.workload.WarmUp() {
		payload, err := r.client.Prepare(client.Request{Messages: turn.Messages, MaxTokens: turn.Output})
		if err != nil {
			return err
		}
		// One stalled request must not hold up the start for a whole timeout.
		try, cancel := context.WithTimeout(ctx, 30*time.Second+100*r.Server.Quickest)
		res := r.client.Do(try, payload)
		cancel()
		if res.Err == nil && res.Chunks > 1 {
			perToken := res.Last.Sub(res.First) / time.Duration(res.Chunks-1)
			r.typical = res.First.Sub(res.Sent) + perToken*time.Duration(r.scenario.Output.Mean())
		}
	}
	return ctx.Err()
}

// Finish saves the run. cause is what ended it early, if anything did.
func (r *Runner) Finish(ctx context.Context, cause error) error {
	r.release()
	r.Run.Interrupted = ctx.Err() != nil
	if cause != nil && !errors.Is(cause, context.Canceled) {
		r.Run.Error = r.Target.Clean(cause.Error())
	}
	return r.store.Close(r.Run)
}

func (r *Runner) release() {
	if r.client != nil {
		r.client.Close()
	}
	r.stopSim()
}

// Dir is where the run is saved; empty if it is not.
func (r *Runner) Dir() string {
	if r.store == nil {
		return ""
	}
	return r.store.Dir
}

func (r *Runner) at(t time.Time) stats.Time { return stats.Time(t.Sub(r.origin)) }
