package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/analysis/compare"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) compareCommand() *cobra.Command {
	var slos []results.SLO
	var force, asJSON, markdown, noFail bool
	threshold := 0.05
	cmd := &cobra.Command{
		Use:     "compare BASE NEW",
		Short:   "Say whether a saved run is better or worse than another",
		Long:    "Compare two saved runs, level by level. It exits 1 if a metric is worse by more\nthan the threshold, beyond noise.",
		Example: "  loadtest compare results/before results/after --markdown",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name two saved runs, as in loadtest compare results/before results/after")
			}
			return nil
		},
		RunE: a.action(func(cmd *cobra.Command, paths []string) error {
			saved, err := openRuns(cmd.Context(), paths, nil)
			if err != nil {
				return err
			}
			base, next := saved[0], saved[1]
			if differences := results.Differences(base.Run, next.Run); differences != nil && !force {
				return exit.Errorf(exit.Usage, "the runs differ in %s; repeat one to match, or add --force", strings.Join(differences, ", "))
			}
			r, err := compare.Compare(compare.Side{Run: base.Run, Records: base.Records}, compare.Side{Run: next.Run, Records: next.Records}, threshold, slos)
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			if r.Base == r.New {
				r.Base, r.New = paths[0], paths[1]
			}
			if asJSON {
				err = results.Encode(a.Stdout, r)
			} else {
				err = report.Compare(a.Stdout, r, markdown)
			}
			switch {
			case err != nil:
				return err
			case len(r.Changes) == 0:
				return errors.New("the runs have no requests to compare")
			case next.Error != "": // a gate must not pass a run that broke off
				return fmt.Errorf("the new run did not finish: %s", next.Error)
			case next.Interrupted:
				return errors.New("the new run was interrupted, so it cannot show that nothing got worse; run it again")
			case r.Count(results.Worse) > 0 && !noFail:
				return exit.With(exit.Missed, errReported)
			}
			return nil
		}),
	}
	f := scenario.NewFlags("Comparing")
	f.Var(scenario.One(&threshold, "5%", percentage), "threshold", "changes within this `PERCENT` count as the same")
	f.Var(scenario.List(&slos, results.ParseSLO), "slo", "compare the attainment of this `SLO` in place of the saved ones")
	f.BoolVar(&force, "force", false, "compare runs whose workloads or loads differ")
	f.BoolVar(&asJSON, "json", false, "print JSON in place of the table")
	f.BoolVar(&markdown, "markdown", false, "print Markdown, for a pull request")
	f.BoolVar(&noFail, "no-fail", false, "exit 0 even after a regression")
	addFlags(cmd, f)
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

// percentage needs its sign, since 0.5 could be half a percent or fifty.
func percentage(text string) (float64, error) {
	number, signed := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(number, 64)
	if err != nil || !signed && v != 0 || !(v >= 0 && v < 100) {
		return 0, fmt.Errorf("%q is not a percentage under 100; try 5%%", text)
	}
	return v / 100, nil
}
