package pipeline

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// ShowSweep ranks a saved sweep by the runs in its folder, which may have been given other SLOs, and writes every
// output. Its page and its charts are the sweep's own. Its other exports and its JSON are those of the runs.
func (o *Output) ShowSweep(sweep *results.Sweep, dir string, saved []*store.Saved) (err error) {
	runsOf := func(v *results.Variant) []*store.Saved {
		folder := filepath.Join(dir, filepath.Base(v.Run)) + string(filepath.Separator)
		return slices.DeleteFunc(slices.Clone(saved), func(s *store.Saved) bool {
			return v.Run == "" || s.Interrupted || !strings.HasPrefix(s.Dir+string(filepath.Separator), folder)
		})
	}
	runs := make([][]*results.Run, len(sweep.Variants))
	for i := range sweep.Variants {
		runs[i] = Documents(runsOf(&sweep.Variants[i]))
	}
	judge.Sweep(sweep, runs)
	if drawn := charted(sweep, runsOf); drawn != nil && o.WantsCharts() {
		o.sweep = sweep
		if o.charted, err = o.sketchesOf(drawn); err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	var errs []error
	switch {
	case len(saved) == 0:
		if len(o.asked()) > 0 || o.csv != "" || o.svg != "" {
			errs = append(errs, exit.Errorf(exit.Unmeasured, "%s has no run to export; run the sweep again", dir))
		}
	case o.style.Verbose || !o.PrintsTable():
		errs = append(errs, o.Show(saved...))
		if o.PrintsTable() {
			_, _ = fmt.Fprintln(o.Stdout)
		}
	default:
		errs = o.export(saved)
		text.SweepWarnings(o.Stderr, slices.Concat(runs...), o.style)
	}
	if o.PrintsTable() {
		errs = append(errs, text.Sweep(o.Stdout, sweep, slices.Concat(runs...), dir, o.style))
	}
	return errors.Join(errs...)
}

// charted are the runs that a sweep's page draws. Of a search, those are the latest of the best few and of the present
// settings.
func charted(sweep *results.Sweep, runsOf func(*results.Variant) []*store.Saved) (runs []*store.Saved) {
	if sweep.Search == nil {
		for _, v := range sweep.Variants {
			runs = append(runs, runsOf(&v)...)
		}
		return runs
	}
	const mostRuns = 7
	for _, v := range sweep.Ranked() {
		if own := runsOf(&v); len(own) > 0 && (len(runs) < mostRuns || v.Present) {
			runs = append(runs, own[len(own)-1])
		}
	}
	return runs
}
