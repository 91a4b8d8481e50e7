package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/exit"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// output is how the commands that end in a run show it.
type output struct {
	*App
	csv                           string
	json, markdown, noFail, quiet bool
}

const csvByLabel = "results/LABEL.csv"

func (o *output) flags(live bool) *pflag.FlagSet {
	f := scenario.NewFlags("Output")
	f.StringVar(&o.csv, "csv", "", "append a row per level to `FILE` (by default "+csvByLabel+"; - prints it)")
	f.Lookup("csv").NoOptDefVal = csvByLabel
	f.BoolVar(&o.json, "json", false, "print run.json in place of the table")
	f.BoolVar(&o.markdown, "markdown", false, "print the table as Markdown")
	f.BoolVar(&o.noFail, "no-fail", false, "exit 0 even if an SLO is missed")
	if live {
		f.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	}
	return f
}

// check finds, before any load, what would keep the results from being written.
func (o *output) check(label string) error {
	if o.json && o.markdown || (o.json || o.markdown) && o.csv == "-" {
		return exit.Errorf(exit.Usage, "two of --json, --markdown and --csv - would both print; choose one, and get the other from loadtest report")
	}
	if o.csv == csvByLabel {
		o.csv = filepath.Join("results", results.FileName(label)+".csv")
	}
	if o.csv == "" || o.csv == "-" {
		return nil
	}
	_, err := report.CheckCSV(o.csv)
	if errors.Is(err, report.ErrForeignCSV) {
		return exit.With(exit.Usage, err)
	}
	return err
}

// show writes every output, even if one of them fails.
func (o *output) show(saved ...*results.Saved) error {
	var errs []error
	runs := make([]*results.Run, len(saved))
	for i, s := range saved {
		runs[i] = s.Run
	}
	// Files come first, since a closed pipe on standard output ends the process.
	if o.csv != "" && o.csv != "-" {
		errs = append(errs, report.AppendCSV(o.csv, runs...))
	}
	if o.csv == "-" {
		errs = append(errs, report.CSV(o.Stdout, runs...))
	}
	for i, s := range saved {
		report.Warnings(o.Stderr, s.Run)
		switch {
		case o.json:
			errs = append(errs, results.Encode(o.Stdout, s.Run))
		case o.csv != "-":
			if i > 0 {
				_, _ = fmt.Fprintln(o.Stdout)
			}
			errs = append(errs, report.Text(o.Stdout, s.Run, s.Dir, o.markdown))
		}
	}
	return errors.Join(errs...)
}

// judge turns the worst outcome into an exit code.
func (o *output) judge(saved ...*results.Saved) error {
	worst, why := results.Passed, ""
	for _, s := range saved {
		if outcome, reason := s.Verdict(); outcome > worst && (outcome != results.Missed || !o.noFail) {
			worst, why = outcome, reason
		}
	}
	code := map[results.Outcome]int{results.Undecided: exit.Undecided, results.Missed: exit.Missed, results.Unmeasured: exit.Unmeasured}[worst]
	switch {
	case code == exit.OK:
		return nil
	case code != exit.Unmeasured && !o.json && o.csv != "-":
		return exit.With(code, errReported)
	}
	return exit.With(code, errors.New(why))
}
