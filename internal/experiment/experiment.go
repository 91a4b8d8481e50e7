// Package experiment runs levels on a backend, and keeps the run's document as they go.
//
// It has the one loop that counts, saves and shows a level. The packages below it each choose levels in their
// own way, and none can tell a measured level from a predicted one. None of them prints or formats anything.
package experiment

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/loadtest/loadtest/internal/analysis"
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Experiment is a run under way.
type Experiment struct {
	*level.Spec
	Backend level.Backend
	Run     *results.Run
	// OnRecord, if set, gets each record of the run, off the timed path.
	OnRecord func(*stats.Record)
	// WhenWarm, if set, is called after the warm-up. Its error ends the run.
	WhenWarm func(context.Context, *Experiment) error
	// Typical is about how long a request takes; 0 until that is known.
	Typical time.Duration

	analyser *analysis.Analyser
	writer   *store.Writer
	// latest is the source of the latest level.
	latest *workload.Source
}

// Start checks the scenario, and opens the backend. It sends no load. If it succeeds, the caller must call
// Finish or Discard.
func Start(ctx context.Context, s *scenario.Scenario, env level.Env, open level.Open) (*Experiment, error) {
	e := &Experiment{Run: &results.Run{Kind: "run", Format: results.Format, Levels: []*results.Level{}}}
	if err := e.start(ctx, s, env, open); err != nil {
		e.close()
		return nil, cmp.Or(ctx.Err(), err) // whatever an interrupt broke is not worth telling
	}
	return e, nil
}

func (e *Experiment) start(ctx context.Context, s *scenario.Scenario, env level.Env, open level.Open) (err error) {
	e.Spec, err = level.NewSpec(ctx, s, env, &e.Run.Method)
	if err != nil {
		return err
	}
	e.Backend, err = open(ctx, e.Spec)
	if err != nil {
		return err
	}
	if err := e.CheckContext(); err != nil {
		return err
	}
	e.FinishMethod()
	e.Run.Label = s.Label
	e.analyser = analysis.New(e.Run)
	if !s.NoSave {
		e.writer, err = store.Create(s.Out, e.Run)
	}
	return err
}

// WarmUp readies the server for a load. Nothing of it is counted.
func (e *Experiment) WarmUp(ctx context.Context, load results.Load) (err error) {
	if err := e.askFirst(ctx); err != nil {
		return err
	}
	e.Typical, err = e.Backend.WarmUp(ctx, load)
	if err == nil && e.WhenWarm != nil {
		return e.WhenWarm(ctx, e)
	}
	return err
}

// WarmUpUntil warms up with one user. That the deadline cut it short is no error.
func (e *Experiment) WarmUpUntil(ctx context.Context, deadline time.Time) error {
	warming, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := e.WarmUp(warming, e.Scenario.ClosedLoad(1)); warming.Err() == nil {
		return err
	}
	return ctx.Err()
}

// Countdown tells how much is left of a time that starts now, by the backend's clock.
func (e *Experiment) Countdown(allowed time.Duration) (left func() time.Duration) {
	end := e.Backend.Now() + stats.Time(allowed)
	return func() time.Duration { return time.Duration(end - e.Backend.Now()) }
}

// Finish saves the run. cause is what ended it early, if anything did.
// The run is returned even if it could not be saved, and then has no folder.
func (e *Experiment) Finish(ctx context.Context, cause error) (*store.Saved, error) {
	e.close()
	e.Run.Interrupted = ctx.Err() != nil
	if cause != nil && (ctx.Err() == nil || !errors.Is(cause, ctx.Err())) {
		e.Run.Error = e.Gate.Message(cause.Error(), nil)
	}
	e.Run.Answer = judge.Run(e.Run)
	saved := &store.Saved{Run: e.Run}
	err := e.writer.Close(e.Run)
	if err == nil && e.writer != nil {
		saved.Dir = e.writer.Dir
	}
	return saved, err
}

// Discard ends the experiment, and leaves no run behind.
func (e *Experiment) Discard() {
	e.close()
	if e.writer != nil {
		e.writer.Discard()
	}
}

func (e *Experiment) close() {
	if e.Backend != nil {
		e.Backend.Close()
	}
	if e.Spec != nil {
		e.Close()
	}
}
