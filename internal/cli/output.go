package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// output is how the commands that end in a run show it.
type output struct {
	*App
	csv                           string
	json, markdown, noFail, quiet bool
	exports                       []*export
	// unsaved says that no records will be on disk.
	unsaved bool
	// sketch is made as a run goes, so that its page never waits for the records to be read again.
	sketch *sketch.Run
}

const csvByLabel = "results/LABEL.csv"

func (o *output) flags(live bool) *pflag.FlagSet {
	f := scenario.NewFlags("Output")
	f.StringVar(&o.csv, "csv", "", "append a row per level to `FILE` (by default "+csvByLabel+"; - prints it)")
	f.Lookup("csv").NoOptDefVal = csvByLabel
	f.BoolVar(&o.json, "json", false, "print run.json in place of the table")
	f.BoolVar(&o.markdown, "markdown", false, "print the table as Markdown")
	o.exports = o.allExports()
	for _, e := range o.exports {
		f.StringVar(&e.path, e.flag, "", e.usage)
	}
	f.BoolVar(&o.noFail, "no-fail", false, "exit 0 even if an SLO is missed")
	if live {
		f.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	}
	return f
}

// asked lists the exports that were given a path, those that print last.
func (o *output) asked() []*export {
	files := slices.DeleteFunc(slices.Clone(o.exports), func(e *export) bool { return e.path == "" || e.path == "-" })
	return append(files, slices.DeleteFunc(slices.Clone(o.exports), func(e *export) bool { return e.path != "-" })...)
}

func (o *output) wants(flag string) bool {
	return slices.ContainsFunc(o.asked(), func(e *export) bool { return e.flag == flag })
}

// printing names the flags that claim standard output.
func (o *output) printing() (flags []string) {
	for flag, prints := range map[string]bool{"--json": o.json, "--markdown": o.markdown, "--csv -": o.csv == "-"} {
		if prints {
			flags = append(flags, flag)
		}
	}
	for _, e := range o.exports {
		if e.path == "-" {
			flags = append(flags, "--"+e.flag+" -")
		}
	}
	slices.Sort(flags)
	return flags
}

func (o *output) printsTable() bool { return o.markdown || o.printing() == nil }

// check finds, before any load, what would keep the results from being written.
func (o *output) check(label string) error {
	if flags := o.printing(); len(flags) > 1 {
		return exit.Errorf(exit.Usage, "%s and %s would both print; choose one, and get the other from loadtest report", flags[0], flags[1])
	}
	if o.csv == csvByLabel {
		o.csv = filepath.Join("results", results.FileName(label)+".csv")
	}
	taken := map[string]string{filepath.Clean(o.csv): "csv"}
	for _, e := range o.asked() {
		if e.records && o.unsaved {
			return exit.Errorf(exit.Usage, "--%s is made from the saved run; leave out --no-save", e.flag)
		}
		if err := e.check(); err != nil {
			return err
		}
		if other := taken[filepath.Clean(e.path)]; other != "" {
			return exit.Errorf(exit.Usage, "--%s and --%s both name %q; give each its own file", other, e.flag, e.path)
		}
		taken[filepath.Clean(e.path)] = e.flag
	}
	if o.csv == "" || o.csv == "-" {
		return nil
	}
	err := report.CheckCSV(o.csv)
	if errors.Is(err, report.ErrForeignCSV) {
		return exit.With(exit.Usage, err)
	}
	return err
}

// watch returns a function that sketches a run record by record, or nil if it will have no page.
func (o *output) watch(run *results.Run) func(*stats.Record) {
	if o.unsaved && !o.wants("html") {
		return nil
	}
	o.sketch = sketch.New(run)
	return o.sketch.Add
}

// savePage writes report.html into a run that has just been saved.
func (o *output) savePage(saved *results.Saved) error {
	if saved.Dir == "" {
		return nil
	}
	if err := report.SaveHTML(saved.Dir, o.sketch); err != nil {
		return fmt.Errorf("the run is saved, but not its page (%w); make one with loadtest report --html", err)
	}
	return nil
}

// show writes every output, even if one of them fails.
func (o *output) show(saved ...*results.Saved) error {
	var errs []error
	runs := runsOf(saved)
	// Files come first, since a reader of standard output may keep us waiting.
	if o.csv != "" && o.csv != "-" {
		errs = append(errs, report.AppendCSV(o.csv, runs...))
	}
	for _, e := range o.asked() {
		errs = append(errs, e.save(o.Stdout, saved))
	}
	if o.csv == "-" {
		errs = append(errs, report.CSV(o.Stdout, runs...))
	}
	for i, s := range saved {
		report.Warnings(o.Stderr, s.Run)
		switch {
		case o.json:
			errs = append(errs, results.Encode(o.Stdout, s.Run))
		case o.printsTable():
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
	case code != exit.Unmeasured && o.printsTable():
		return exit.With(code, errReported)
	}
	return exit.With(code, errors.New(why))
}
