// Package pipeline is a whole test, from a scenario to its reports. The command line and
// pkg/loadtest both come through [Run], and differ only in how they fill the scenario.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Job is a test to run.
type Job struct {
	Scenario *scenario.Scenario
	Output   *Output
	Env      level.Env
	// Backend is nil for a real server.
	Backend level.Open
	// Drive chooses and runs the levels. Nil runs those that the scenario lists.
	Drive func(context.Context, *experiment.Experiment) error
	// Measured, if set, is called when the last level has ended, before anything is printed.
	Measured func()
}

// Run checks what could go wrong, measures, and saves and shows whatever was measured.
// It returns each run that began. Why one ended early, or missed an SLO, is in the run and not in the error.
func Run(ctx context.Context, job Job) (runs []*store.Saved, err error) {
	job.Scenario.Conceal(job.Env.Gate, job.Env.Getenv)
	out := job.Output
	out.unsaved = job.Scenario.NoSave
	if err := checkRepeat(job.Scenario, out); err != nil {
		return nil, exit.With(exit.Usage, err)
	}
	if err := out.Check(job.Scenario.Label); err != nil {
		return nil, err
	}
	stopServing, err := out.servePrometheus()
	if err != nil {
		return nil, err
	}
	defer stopServing()
	for _, s := range job.Scenario.Repetitions() {
		var saved *store.Saved
		saved, err = job.measure(ctx, s)
		if saved == nil {
			break
		}
		runs = append(runs, saved)
		if err != nil || saved.Interrupted || saved.Error != "" {
			break
		}
	}
	if job.Measured != nil {
		job.Measured()
	}
	if runs == nil {
		return nil, err
	}
	return runs, errors.Join(err, out.Show(runs...))
}

func (job Job) backend() level.Open {
	if job.Backend == nil {
		return live.Open
	}
	return job.Backend
}

func (job Job) drive(ctx context.Context, e *experiment.Experiment) error {
	if job.Drive == nil {
		return experiment.List(ctx, e)
	}
	return job.Drive(ctx, e)
}

// measure makes one run, and saves it with its page. The run is nil if it did not begin.
func (job Job) measure(ctx context.Context, s *scenario.Scenario) (*store.Saved, error) {
	out, env := job.Output, job.Env
	out.observeProgress(&env, s.Label)
	e, err := experiment.Start(ctx, s, env, job.backend())
	if err != nil {
		return nil, err
	}
	if s.Repetition > 0 {
		e.Say(fmt.Sprintf("run %d of %d", s.Repetition, s.Repeat))
	}
	e.OnRecord = out.observeRecords(e.Run, out.Watch(e.Run))
	saved, saveErr := e.Finish(ctx, job.drive(ctx, e))
	return saved, errors.Join(saveErr, out.SavePage(saved))
}

func checkRepeat(s *scenario.Scenario, out *Output) error {
	if s.Repeat <= 1 {
		return nil
	}
	if out.Wants("hdr-log") {
		return errors.New("--hdr-log holds one run, and --repeat makes several; export each with loadtest report")
	}
	if s.Out == "" {
		return nil
	}
	err := store.CheckFree(s.Out)
	for _, each := range s.Repetitions() {
		err = cmp.Or(err, store.CheckFree(each.Out))
	}
	return err
}

// Flags lists, in the groups of the help, all that a scenario's keys can set.
func Flags(s *scenario.Scenario, out *Output, getenv func(string) string) []*pflag.FlagSet {
	return []*pflag.FlagSet{
		s.LoadFlags(), s.Flags(), s.TraceFlags(), s.ServerFlags(live.CheckSimulator), s.PacingFlags(),
		s.ShardFlags(getenv), out.Flags(true), s.SaveFlags(),
	}
}
