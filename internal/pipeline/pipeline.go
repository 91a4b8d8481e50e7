// Package pipeline is a whole test, from a scenario to its reports. The command line and
// pkg/loadtest both come through [Run], and differ only in how they fill the scenario.
package pipeline

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Job is a test to run.
type Job struct {
	Scenario *scenario.Scenario
	Output   *Output
	Env      experiment.Env
	// Drive chooses and runs the levels. Nil runs those that the scenario lists.
	Drive func(*experiment.Experiment, context.Context) error
	// Measured, if set, is called when the last level has ended, before anything is printed.
	Measured func()
}

// Run checks what could go wrong, measures, and saves and shows whatever was measured.
// The run is nil if none began. Why one ended early, or missed an SLO, is in the run and not in the error.
func Run(ctx context.Context, job Job) (*store.Saved, error) {
	out := job.Output
	out.unsaved = job.Scenario.NoSave
	if err := out.Check(job.Scenario.Label); err != nil {
		return nil, err
	}
	e, err := experiment.Start(ctx, job.Scenario, job.Env)
	if err != nil {
		return nil, err
	}
	e.OnRecord = out.Watch(e.Run)
	if job.Drive == nil {
		job.Drive = (*experiment.Experiment).Sweep
	}
	saved, saveErr := e.Finish(ctx, job.Drive(e, ctx))
	if job.Measured != nil {
		job.Measured()
	}
	return saved, errors.Join(saveErr, out.SavePage(saved), out.Show(saved))
}

// Flags lists, in the groups of the help, all that a scenario's keys can set.
func Flags(s *scenario.Scenario, out *Output, getenv func(string) string) []*pflag.FlagSet {
	return []*pflag.FlagSet{
		s.LoadFlags(), s.Flags(), s.TraceFlags(), s.ServerFlags(experiment.CheckSimulator), s.PacingFlags(),
		s.ShardFlags(getenv), out.Flags(true), s.SaveFlags(),
	}
}
