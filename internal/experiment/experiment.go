// Package experiment decides which levels to run, and keeps the run's document as they go.
//
// An [Experiment] meets the server once, and then runs a list of loads or lets a search choose them.
// The packages below it each decide levels in their own way. None of them prints or formats anything.
package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis"
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/live/runner"
	"github.com/loadtest/loadtest/internal/live/scrape"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Env is the world outside an experiment.
type Env struct {
	Getenv func(string) string
	// Gate is passed by all that the command saves or shows. Nil makes one for this experiment alone.
	Gate *redact.Gate
	// Command repeats the run, and Version is this program's. Both are only recorded.
	Command []string
	Version string
	// Tell prints a line that stays, before anything else is shown. It may be nil.
	Tell func(string)
	// Say and Progress tell the user what is going on. Either may be nil.
	Say      func(string)
	Progress func(results.Progress)
	// Dial, if set, replaces the network.
	Dial target.Dialer
	// VirtualTime says that the clock is that of testing/synctest.
	VirtualTime bool
}

// Experiment is a run under way.
type Experiment struct {
	Run *results.Run
	// Server is that of the first class.
	Server   *preflight.Server
	Workload *workload.Workload
	Runner   *runner.Runner
	// OnRecord, if set, gets each measured record, off the timed path.
	OnRecord func(*stats.Record)

	scenario  *scenario.Scenario
	env       Env
	classes   []*class
	endpoints []*endpoint
	// target is that of the first endpoint.
	target   *target.Target
	scraper  scrape.Scraper
	gpus     scrape.GPUs
	analyser *analysis.Analyser
	writer   *store.Writer
	// closers release what was opened, and are called last to first.
	closers []func()

	// salt, if set, makes the prompts those of another experiment, and sentBefore says that this server gets both.
	salt       uint64
	sentBefore bool
	// offline says that no server is to be contacted.
	offline bool
	// model is set if the levels are predicted.
	model *Model
	// lastRequests is the source of the latest level.
	lastRequests *workload.Source

	// origin is the instant that the run's times count from.
	origin time.Time
	// typical is about how long a request takes.
	typical time.Duration
	// abandoned says that the server may still be at work on requests that we gave up.
	abandoned bool
}

// Start checks the scenario and the server. It sends no load. If it succeeds, the caller must call Finish.
func Start(ctx context.Context, s *scenario.Scenario, env Env) (*Experiment, error) {
	return (&Experiment{scenario: s, env: env}).open(ctx)
}

func (e *Experiment) open(ctx context.Context) (*Experiment, error) {
	e.env.Gate = cmp.Or(e.env.Gate, new(redact.Gate))
	e.scenario.Conceal(e.env.Gate, e.env.Getenv)
	if err := e.start(ctx); err != nil {
		e.close()
		return nil, cmp.Or(ctx.Err(), err) // whatever an interrupt broke is not worth telling
	}
	return e, nil
}

func (e *Experiment) start(ctx context.Context) (err error) {
	s := e.scenario
	if err := e.checkScenario(); err != nil {
		return err
	}
	if err := e.setEndpoints(); err != nil {
		return err
	}
	metricsURLs, err := e.parseMetricsURLs()
	if err != nil {
		return err
	}
	if err := e.readWorkload(ctx); err != nil {
		return exit.With(exit.Usage, err)
	}
	if err := disk.CheckReserved(); err != nil { // only now are all the inputs known
		return err
	}
	if err := e.meetServers(ctx); err != nil {
		return err
	}

	if err := e.checkServerProfiler(ctx); err != nil {
		return err
	}

	e.origin = time.Now()
	if !s.StartAt.IsZero() {
		e.origin = e.origin.Add(s.StartAt.Sub(e.origin)) // from here on only the monotonic clock is read
	}
	if err := e.makeRunner(); err != nil {
		return err
	}
	silentMetrics := e.setScrapers(ctx, metricsURLs)
	e.Run = &results.Run{Kind: "run", Format: results.Format, Label: s.Label, Method: e.method(), Levels: []*results.Level{}}
	e.Run.Method.SilentMetrics = silentMetrics
	if e.model != nil {
		if err := e.markPredicted(); err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	e.Run.Method.Setup = e.setup()
	e.analyser = analysis.New(e.Run)
	if !s.NoSave {
		e.writer, err = store.Create(s.Out, e.Run)
	}
	return err
}

// checkScenario finds what is wrong before anything is opened.
func (e *Experiment) checkScenario() error {
	s := e.scenario
	if err := s.Validate(); err != nil {
		return exit.With(exit.Usage, err)
	}
	if s.Out != "" {
		if err := store.CheckFree(s.Out); err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	const spareFiles = 32
	need := s.MostUsers()
	if s.Sim != "" {
		need *= 2 // both ends are in this process
	}
	need += spareFiles
	if limit := runner.OpenFileLimit(); !e.offline && !s.Open() && need > limit {
		return fmt.Errorf("this client may open only %d files, and that concurrency needs about %d; raise the limit with ulimit -n %[2]d", limit, need)
	}
	return nil
}

// readWorkload checks the user's files.
func (e *Experiment) readWorkload(ctx context.Context) error {
	s := e.scenario
	w := &workload.Workload{Salt: cmp.Or(e.salt, rand.Uint64()), SentBefore: s.Repetition > 1 || s.SentBefore || e.sentBefore}
	for _, c := range e.classes {
		w.Classes = append(w.Classes, c.Class.Class)
	}
	if s.Trace.Path != "" {
		w.Trace = &s.Trace
	}
	e.Workload = w
	e.closers = append(e.closers, w.Close)
	if err := w.Check(ctx); err != nil {
		return err
	}
	atOnce := min(s.MostUsers(), cmp.Or(s.Limit.Requests, s.MostUsers()))
	if err := w.CheckMemory(atOnce); err != nil && e.model == nil { // a prediction writes no text
		return err
	}
	if err := s.CheckFiles(w.Files); err != nil {
		return err
	}
	if e.env.Tell != nil && s.Repetition <= 1 {
		for _, summary := range e.fileSummaries() {
			e.env.Tell(summary)
		}
	}
	if s.Shard != nil {
		_, w.Salt = e.sharedIdentity()
	}
	return nil
}

// fileSummaries say what was understood of each file.
func (e *Experiment) fileSummaries() (summaries []string) {
	for _, file := range e.Workload.Files {
		if summary := e.env.Gate.Text(file.Summary); summary != "" && !slices.Contains(summaries, summary) {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}

func (e *Experiment) makeRunner() error {
	s := e.scenario
	options := runner.Options{
		Origin: e.origin, Grace: s.Grace, Shard: s.Share(), Gate: e.env.Gate, SaveText: s.SaveText, VirtualTime: e.env.VirtualTime,
		SessionHeader: s.SessionHeader, SessionPrefix: fmt.Sprintf("%012x", rand.Uint64()>>16),
	}
	for _, end := range e.endpoints {
		server := end.server
		c, err := client.New(server.Options)
		if err != nil {
			return err
		}
		e.closers = append(e.closers, c.Close)
		end.sender = runner.NewEndpoint(c, runner.ServerFacts{
			Context: cmp.Or(server.Context, s.Context), Calibrated: server.Scale.Calibrated,
			LongestPrompt: server.LongestPrompt, ForcesLength: server.ForcesLength(),
		})
		end.sender.Replica = 1 + slices.Index(e.replicas(), end.target.String())
		end.sender.IgnoresRowModels = end.simulated
		options.Timeout = max(options.Timeout, end.timeout)
	}
	for _, c := range e.classes {
		own := runner.Class{Class: c.Class.Class, Validator: c.Validator}
		for _, end := range c.endpoints {
			own.Endpoints = append(own.Endpoints, end.sender)
		}
		options.Classes = append(options.Classes, own)
	}
	e.Runner = runner.New(options)
	return nil
}

// Single sends one request to the first class's server, outside any level.
func (e *Experiment) Single(ctx context.Context, request client.Request) (*stats.Record, error) {
	return e.Runner.Single(ctx, e.endpoints[0].sender, request)
}

// Searching reports whether a capacity search is to choose the loads.
func (e *Experiment) Searching() bool { return e.scenario.Searching }

// Say tells the user what is being waited for.
func (e *Experiment) Say(text string) {
	if e.env.Say != nil {
		e.env.Say(text)
	}
}

// Finish saves the run. cause is what ended it early, if anything did.
// The run is returned even if it could not be saved, and then has no folder.
func (e *Experiment) Finish(ctx context.Context, cause error) (*store.Saved, error) {
	e.close()
	e.Run.Interrupted = ctx.Err() != nil
	if cause != nil && (ctx.Err() == nil || !errors.Is(cause, ctx.Err())) {
		e.Run.Error = e.env.Gate.Message(cause.Error(), nil)
	}
	e.Run.Answer = judge.Run(e.Run)
	saved := &store.Saved{Run: e.Run}
	err := e.writer.Close(e.Run)
	if err == nil && e.writer != nil {
		saved.Dir = e.writer.Dir
	}
	return saved, err
}

func (e *Experiment) close() {
	for _, release := range slices.Backward(e.closers) {
		release()
	}
}

func (e *Experiment) at(t time.Time) stats.Time { return stats.Time(t.Sub(e.origin)) }
