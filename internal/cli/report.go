package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/analysis"
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/analysis/stretch"
	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) reportCommand() *cobra.Command {
	var how opening
	out := a.output()
	cmd := &cobra.Command{
		Use:   "report RUN...",
		Short: "Show or export saved runs, or judge them against another SLO",
		Long: "Show or export saved runs, or judge them against another SLO. Of a sweep's\n" +
			"folder it prints the ranking, and with --verbose every variant too.",
		Example: `  loadtest report results/np1-20261225-101500 --slo "ttft<500ms@p99"
  loadtest report results/night --from 2h10m --to 2h20m
  loadtest report results/np1-*/ results/np4-*/ --html slots.html`,
		Args: needRuns,
		RunE: a.action(func(cmd *cobra.Command, paths []string) error {
			if plan := store.FindPlan(paths[0]); plan != "" && len(paths) == 1 {
				return a.reportPlan(cmd, plan, out)
			}
			isCut := how.isCut()
			sweepDir := strings.TrimSuffix(paths[0], store.SweepFile)
			sweep, err := store.ReadSweep(sweepDir)
			switch {
			case len(paths) > 1 || isCut || how.chain > 0 || err != nil: // those are about each run
				sweep, paths = nil, expand(a.skipOthers(paths))
			default:
				sweepDir = filepath.Clean(sweepDir)
				paths = slices.DeleteFunc(store.Expand(sweepDir), func(path string) bool { return path == sweepDir })
			}
			if len(paths) > 1 && out.Wants("hdr-log") {
				return exit.Errorf(exit.Usage,
					"--hdr-log holds one run, and %d were named; export each to its own file", len(paths))
			}
			if isCut || out.WantsCharts() {
				how.watch = out.Watch
			}
			saved, err := how.open(cmd.Context(), paths)
			if err != nil {
				return err
			}
			if sweep != nil {
				return reportSweep(sweep, sweepDir, saved, how.slos != nil, out)
			}
			if err := out.Check(saved[0].Label); err != nil {
				return err
			}
			if isCut {
				if err := out.SaveStretchPages(saved); err != nil { // the run's folder may be another user's
					a.complain(fmt.Errorf("the stretch has no page (%w); name a file for it with --html", err))
				}
			}
			if err := out.Show(saved...); err != nil {
				return err
			}
			return exitOfRuns(out, saved...)
		}),
	}
	judging := scenario.NewFlags("Judging")
	judging.Var(scenario.List(&how.slos, results.ParseSLO), "slo",
		"judge against this `SLO` in place of the saved ones; repeatable")
	judging.Var(scenario.One(&how.chain, "", scenario.Whole(1, 20)), "chain",
		"report the chance that one of `N` calls in a row is slow")
	part := scenario.NewFlags("Stretch")
	part.Var(scenario.One(&how.from, "", stretch.ParseBound), "from",
		"show only the requests due from this `TIME` on: 2h10m into the load, 02:14 by the clock, or -10m from the end")
	part.Var(scenario.One(&how.to, "", stretch.ParseBound), "to", "show only the requests due before this `TIME`")
	addFlags(cmd, judging, part, out.Flags(false))
	return cmd
}

// reportSweep shows the ranking. hasOtherSLOs says that the runs were judged anew.
func reportSweep(
	sweep *results.Sweep, dir string, saved []*store.Saved, hasOtherSLOs bool, out *pipeline.Output,
) error {
	if hasOtherSLOs {
		sweep.Effects = nil // they were worked out from the earlier scores
	}
	if err := out.Check(sweep.Label); err != nil {
		return err
	}
	if err := out.ShowSweep(sweep, dir, saved); err != nil {
		return err
	}
	return exitOf(out.NoFail, out.PrintsTable(), sweep.Answer)
}

func needRuns(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a saved run: a folder such as results/run-20261225-101500")
	}
	return nil
}

// expand puts the runs of --repeat in place of the folder that holds them.
func expand(paths []string) (runs []string) {
	for _, path := range paths {
		runs = append(runs, store.Expand(path)...)
	}
	return runs
}

// skipOthers leaves out what a pattern such as results/* finds beside the runs.
// A path that does not exist stays, as do all if none is a run, so that reading them says what is wrong.
func (a *App) skipOthers(paths []string) []string {
	var runs, others []string
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil || store.IsRun(store.Expand(path)[0]) {
			runs = append(runs, path)
		} else {
			others = append(others, path)
		}
	}
	if runs == nil {
		return paths
	}
	if others != nil {
		a.complain(errors.New("skipped what is not a run: " + human.Line(strings.Join(others, ", "))))
	}
	return runs
}

// opening says how saved runs are to be read. The zero value takes them as they are.
type opening struct {
	slos     []results.SLO
	chain    int
	from, to *stretch.Bound
	// watch gets the records of each run whose figures have to be counted.
	watch analysis.Watch
}

func (o opening) isCut() bool { return o.from != nil || o.to != nil }

func (o opening) open(ctx context.Context, paths []string) ([]*store.Saved, error) {
	saved := make([]*store.Saved, len(paths))
	for i, path := range paths {
		s, err := store.Read(path)
		if err == nil {
			s.Cancel = ctx.Done()
			s, err = o.count(s)
		}
		if err != nil {
			return nil, exit.With(exit.Usage, err)
		}
		s.Answer, saved[i] = judge.Run(s.Run), s
	}
	return saved, nil
}

// count reads a run's records again where its saved figures will not do.
func (o opening) count(s *store.Saved) (*store.Saved, error) {
	s.Method.Chain = cmp.Or(o.chain, s.Method.Chain)
	if o.slos != nil {
		s.SetSLOs(o.slos)
		if err := s.Method.CheckSLOs(); err != nil {
			return nil, err
		}
	}
	switch {
	case o.isCut():
		disk.NoteInputs(filepath.Join(s.Dir, store.PageFile)) // so that no export takes its place
		part, err := stretch.Cut(s, o.from, o.to, o.watch)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Dir, err)
		}
		return part, nil
	case o.slos != nil || o.chain > 0 || s.Unfinished():
		return s, analysis.Recount(s, o.watch)
	}
	return s, nil
}
