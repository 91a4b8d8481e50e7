// Package runner drives a scenario level by level, and turns the client's results into records.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/server/preflight"
	"github.com/loadtest/loadtest/internal/server/scrape"
	"github.com/loadtest/loadtest/internal/server/target"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Env is the world outside a run.
type Env struct {
	Getenv  func(string) string
	Command []string
	Version string
	// Say and Progress tell the user what is going on. Progress may be nil.
	Say      func(string)
	Progress func(Progress)
	// Dial is set by tests that run in virtual time. It also turns off all that needs a real clock.
	Dial target.Dialer
}

// Runner holds a run that is under way.
type Runner struct {
	Run      *results.Run
	Server   *preflight.Server
	Target   *target.Target
	Workload *workload.Workload
	// OnRecord, if set, gets each measured record, off the timed path.
	OnRecord func(*stats.Record)

	scenario *scenario.Scenario
	env      Env
	client   *client.Client
	store    *results.Writer
	stopSim  func()
	scraper  scrape.Scraper
	judge    *replyJudge

	origin time.Time
	// typical is about how long a request takes, and abandoned says that the server may still be busy with some.
	typical   time.Duration
	abandoned bool
}

// Start checks the scenario and the server. It sends no load. The caller must call Finish.
func Start(ctx context.Context, s *scenario.Scenario, env Env) (*Runner, error) {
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
	var metricsURL *url.URL
	if s.MetricsURL != "" && s.MetricsURL != "off" {
		u, err := target.ParseURL(s.MetricsURL)
		if err != nil {
			return exit.Errorf(exit.Usage, "--metrics-url: %w/metrics", err)
		}
		metricsURL = u
	}
	if err := r.meetServer(ctx); err != nil {
		return err
	}
	if r.client, err = client.New(r.Server.Options); err != nil {
		return err
	}
	if r.origin = time.Now(); !s.StartAt.IsZero() {
		r.origin = r.origin.Add(s.StartAt.Sub(r.origin)) // from here on only the monotonic clock is read
	}
	r.scraper.Target, r.scraper.Model, r.scraper.Origin = r.Target, r.Server.Options.Model, r.origin
	r.scraper.URLs = r.metricsURLs(metricsURL)
	r.judge = newReplyJudge(r.Server, r.Workload.Context)
	r.Run = &results.Run{Kind: "run", Format: results.Format, Label: r.Target.Scrub(s.Label), Method: r.method(), Levels: []*results.Level{}}
	if !s.NoSave {
		r.store, err = results.Create(s.Out, r.Run)
	}
	return err
}

// metricsURLs lists the places to look for the server's metrics. given is --metrics-url, if that is an address.
func (r *Runner) metricsURLs(given *url.URL) (urls []string) {
	if given != nil && strings.Trim(given.Path, "/") != "" {
		return []string{given.String()}
	}
	hasNone := r.scenario.MetricsURL == "off" || r.Server.Kind == preflight.Ollama || r.Server.Kind == preflight.Hosted
	for _, path := range scrape.Paths(r.Server.Kind) {
		if given != nil {
			urls = append(urls, given.JoinPath(path).String())
		} else if !hasNone {
			urls = append(urls, r.Target.Root(path))
		}
	}
	return urls
}

// meetServer checks the user's files, and then fits the workload to the server.
func (r *Runner) meetServer(ctx context.Context) (err error) {
	s, w := r.scenario, &workload.Workload{Salt: rand.Uint64()}
	r.Workload = w
	wishes := preflight.Wishes{Model: s.Model, API: s.API, IgnoreEOS: s.IgnoreEOS, Timeout: s.Timeout}
	for _, c := range s.Classes() {
		w.Classes = append(w.Classes, c.Class)
		wishes.WithSystem = wishes.WithSystem || c.PrefixTokens > 0
	}
	if s.Trace.Path != "" {
		w.Trace = &s.Trace
	}
	if err := w.Check(); err != nil {
		return exit.With(exit.Usage, err)
	}
	if s.Shard != nil {
		_, w.Salt = r.identify()
	}
	wishes.Salt, wishes.OutputTokens = w.Salt, w.OutputLimit()
	rich := slices.ContainsFunc(w.Files, func(f workload.FileInfo) bool { return f.Rich })
	wishes.Portable = rich || slices.ContainsFunc(w.Files, func(f workload.FileInfo) bool { return f.Fields })
	if r.Server, err = preflight.Check(ctx, r.Target, wishes, r.env.Say); err != nil {
		return err
	}
	w.Scale, w.Context, w.API = r.Server.Scale, cmp.Or(s.Context, r.Server.Context), r.Server.Options.API
	w.CacheSalt = r.Server.Kind == preflight.VLLM
	return exit.With(exit.Usage, w.Carries(rich))
}

func (r *Runner) startSim() (address string, err error) {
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
	need := r.scenario.MostUsers()
	if r.scenario.Sim != nil {
		need *= 2 // both ends are in this process
	}
	if limit := openFileLimit(); !r.scenario.Open() && r.env.Dial == nil && uint64(need+spare) > limit {
		return fmt.Errorf("this client may open only %d files, and that concurrency needs about %d; raise the limit with ulimit -n %[2]d", limit, need+spare)
	}
	return nil
}

// Sweep warms up and runs each of the scenario's levels.
func (r *Runner) Sweep(ctx context.Context) error {
	loads := r.scenario.Loads()
	warmUp, start := r.WarmUp, time.Time{}
	if !r.scenario.StartAt.IsZero() {
		warmUp, start = r.warmUpInTime, r.origin
	}
	if err := warmUp(ctx, loads[0]); err != nil {
		return err
	}
	for _, load := range loads {
		p := Plan{Load: load, Limit: r.scenario.Limit, Seed: r.scenario.Seed, Of: len(loads), startAt: start}
		start = time.Time{}
		if r.scenario.Settle {
			watch, err := settle.Watcher(&r.Run.Method, load.Mode == results.Open)
			if err != nil {
				return err
			}
			p.Limit, p.Watch = cmp.Or(p.Limit, scenario.Limit{Duration: mostDuration}), watch
		}
		if _, err := r.Level(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// Single sends one request, outside any level.
func (r *Runner) Single(ctx context.Context, request client.Request) (*stats.Record, error) {
	payload, err := r.client.Prepare(request)
	if err != nil {
		return nil, err
	}
	res := r.client.Do(ctx, payload)
	rec := &stats.Record{Due: r.at(res.Sent), AskedOutput: payload.MaxTokens()}
	r.judge.checkLength(payload, &res)
	r.fill(rec, &res)
	return rec, nil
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
	if r.Workload != nil {
		r.Workload.Close()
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
