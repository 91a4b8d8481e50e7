package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment/alternate"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Versus is the second server of a live comparison. Without a model, it has that of the first.
type Versus struct {
	URL, Model string
	scenario.Credentials
}

// Alternate measures the scenario's server and another in turns, and saves them as base and new under dir.
// The runs are nil if they never began.
func Alternate(ctx context.Context, job Job, vs Versus, dir string) (runs []*store.Saved, err error) {
	base, next := *job.Scenario, *job.Scenario.Against(vs.URL, vs.Credentials)
	next.Model = cmp.Or(vs.Model, base.Model)
	for name, s := range map[string]*scenario.Scenario{"base": &base, "new": &next} {
		s.Label += "-" + name
		s.Out, s.NoSave = filepath.Join(dir, name), false
	}

	pair, err := alternate.Start(ctx, &base, next, job.Env, job.backend())
	if err != nil {
		return nil, err
	}
	for _, e := range pair {
		e.OnRecord = job.Output.Watch(e.Run)
	}
	failed, cause := pair.Run(ctx)
	for _, e := range pair {
		own := cause
		if cause != nil && e != failed && ctx.Err() == nil {
			own = errors.New("the other side of the comparison broke off")
		}
		saved, saveErr := e.Finish(ctx, own)
		runs = append(runs, saved)
		err = errors.Join(err, saveErr, job.Output.SavePage(saved))
	}
	return runs, errors.Join(cause, err)
}

// ClaimVersus checks that a scenario can be cut into blocks, and takes the folder for its comparison.
// That is a temporary one if nothing is to be saved, since the comparison is made from the saved records.
func ClaimVersus(s *scenario.Scenario) (*disk.Folder, error) {
	err := s.Validate()
	switch {
	case err != nil:
	case s.Stages != nil:
		err = errors.New(
			"stages cannot be cut into blocks; run each server with --repeat 5, and compare the saved runs")
	case !slices.ContainsFunc(s.Classes(), func(c scenario.Class) bool { return c.Endpoint.URLs == nil }):
		err = errors.New("every class names its own url, so --vs would change nothing; " +
			"leave it out of those that are to be compared")
	case s.Repeat > 1 || s.Settle:
		err = errors.New(
			"--vs has its own blocks; leave out --repeat and --settle, and raise --duration for a surer answer")
	case s.Limit.Requests == 1:
		err = errors.New("--requests is each side's total, and too small to cut into blocks; try 200")
	}
	if err != nil {
		return nil, exit.With(exit.Usage, err)
	}
	if s.NoSave {
		return disk.Temporary()
	}
	folder, err := store.Claim(s.Out, store.DefaultName(s.Label))
	if _, failed := errors.AsType[*disk.WriteError](err); failed {
		err = fmt.Errorf("the comparison cannot be saved (%w); free some space, or use another --out", err)
	}
	return folder, err
}
