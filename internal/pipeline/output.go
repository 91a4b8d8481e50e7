package pipeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report/exports"
	"github.com/loadtest/loadtest/internal/report/pages"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Output is how a run is shown and exported. Its flags set the rest.
type Output struct {
	Stdout, Stderr io.Writer
	// NoFail, Quiet and DryRun are for the caller to heed.
	NoFail, Quiet, DryRun bool

	csv, svg string
	json     bool
	style    text.Style
	exports  []*export
	// unsaved says that no records will be on disk.
	unsaved bool
	// sketches are made as the runs go, so that their pages never wait for the records to be read again.
	sketches []*sketch.Run
	// sweep is set if the runs are its variants, and charted are then those that are drawn.
	sweep   *results.Sweep
	charted []*sketch.Run

	// listen is the address for Prometheus, and exporter is set once that is served.
	listen   string
	exporter *exports.Prometheus
}

const csvByLabel = "results/LABEL.csv"

// Flags binds the settings. live adds those that only a run under way has.
func (o *Output) Flags(live bool) *pflag.FlagSet {
	f := scenario.NewFlags("Output")
	f.StringVar(&o.csv, "csv", "", "append a row for each load to `FILE` (by default "+csvByLabel+"; - prints it)")
	f.Lookup("csv").NoOptDefVal = csvByLabel
	f.BoolVar(&o.json, "json", false, "print run.json in place of the table")
	f.BoolVar(&o.style.Markdown, "markdown", false, "print the report as Markdown")
	VerboseFlag(f, &o.style.Verbose)
	o.exports = o.allExports()
	for _, e := range o.exports {
		f.StringVar(&e.path, e.flag, "", e.usage)
	}
	f.StringVar(&o.svg, "svg", "", "write each chart as an SVG file in `DIR`")
	f.BoolVar(&o.NoFail, "no-fail", false, "exit 0 even if an SLO is missed, or its verdict is undecided")
	if live {
		f.BoolVarP(&o.Quiet, "quiet", "q", false, "show no progress")
		f.StringVar(&o.listen, "prometheus-listen", "",
			"serve the live figures to Prometheus at this `ADDRESS` or port")
		f.BoolVar(&o.DryRun, "dry-run", false,
			"print the first requests and what was understood of any file, and contact no server")
	}
	return f
}

// VerboseFlag is the same for every command.
func VerboseFlag(f *pflag.FlagSet, verbose *bool) {
	f.BoolVarP(verbose, "verbose", "v", false, "print the details too, and each warning in full")
}

// asked lists the exports that were given a path, those that print last.
func (o *Output) asked() []*export {
	files := slices.DeleteFunc(slices.Clone(o.exports), func(e *export) bool { return e.path == "" || e.path == "-" })
	return append(files, slices.DeleteFunc(slices.Clone(o.exports), func(e *export) bool { return e.path != "-" })...)
}

// Wants reports whether the export of that flag was asked for.
func (o *Output) Wants(flag string) bool {
	return slices.ContainsFunc(o.asked(), func(e *export) bool { return e.flag == flag })
}

// WantsCharts reports whether a flag asks for any.
func (o *Output) WantsCharts() bool { return o.Wants("html") || o.svg != "" }

// printing names the flags that claim standard output.
func (o *Output) printing() (flags []string) {
	formats := map[string]bool{"--json": o.json, "--markdown": o.style.Markdown, "--csv -": o.csv == "-"}
	for flag, prints := range formats {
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

// PrintsTable reports whether standard output gets the report for people, which ends with the verdict.
func (o *Output) PrintsTable() bool { return o.style.Markdown || o.printing() == nil }

// Check finds, before any load, what would keep the results from being written.
func (o *Output) Check(label string) error {
	flags := o.printing()
	if len(flags) > 1 {
		return exit.Errorf(exit.Usage, "%s and %s would both print; choose one, and get the other from loadtest report",
			flags[0], flags[1])
	}
	if o.csv == csvByLabel {
		o.csv = filepath.Join("results", store.FileName(label)+".csv")
	}
	if err := o.checkCSV(); err != nil {
		return err
	}
	for _, e := range o.asked() {
		if e.records && o.unsaved {
			return exit.Errorf(exit.Usage, "--%s is made from the saved run; leave out --no-save", e.flag)
		}
		if err := e.check(); err != nil {
			return err
		}
	}
	return o.checkSVG()
}

func (o *Output) checkCSV() error {
	if o.csv == "" || o.csv == "-" {
		return nil
	}
	err := store.ReserveFile("csv", o.csv, "levels.csv", "")
	// To add to a file that is there, its folder need not be writable.
	_, missing := os.Stat(o.csv)
	if missing == nil && exit.Code(err) != exit.Usage {
		err = exports.CheckCSV(o.csv)
	}
	if errors.Is(err, exports.ErrForeignCSV) {
		return exit.With(exit.Usage, err)
	}
	return err
}

// Watch returns a function that sketches a run record by record, or nil if it will have no page.
func (o *Output) Watch(run *results.Run) func(*stats.Record) {
	if o.unsaved && !o.WantsCharts() {
		return nil
	}
	s := sketch.New(run)
	o.sketches = append(o.sketches, s)
	return s.Add
}

// watched is the sketch that Watch made of a run, or nil.
func (o *Output) watched(saved *store.Saved) *sketch.Run {
	if i := slices.IndexFunc(o.sketches, func(s *sketch.Run) bool { return s.Run == saved.Run }); i >= 0 {
		return o.sketches[i]
	}
	return nil
}

// SavePage writes report.html into a run that has just been saved.
func (o *Output) SavePage(saved *store.Saved) error {
	if saved.Dir == "" {
		return nil
	}
	if err := pages.Save(saved.Dir, o.watched(saved)); err != nil {
		return fmt.Errorf("the run is saved, but not its page (%w); make one with loadtest report --html", err)
	}
	return nil
}

// SaveStretchPages writes the page of each stretch beside that of its whole run, unless --html takes them elsewhere.
func (o *Output) SaveStretchPages(stretches []*store.Saved) (err error) {
	if o.Wants("html") {
		return nil
	}
	for i := 0; i < len(stretches) && err == nil; i++ {
		err = pages.Save(stretches[i].Dir, o.watched(stretches[i]))
	}
	return err
}

// export writes the files that were asked for, and whatever prints in place of the report.
func (o *Output) export(saved []*store.Saved) (errs []error) {
	// Files come first, since a reader of standard output may keep us waiting.
	if o.csv != "" && o.csv != "-" {
		errs = append(errs, exports.AppendCSV(o.csv, Documents(saved)...))
	}
	errs = append(errs, o.saveSVGs(saved))
	for _, e := range o.asked() {
		errs = append(errs, e.save(o.Stdout, saved))
	}
	if o.csv == "-" {
		errs = append(errs, exports.CSV(o.Stdout, Documents(saved)...))
	}
	return errs
}

// Show writes every output, even if one of them fails.
func (o *Output) Show(saved ...*store.Saved) error {
	errs, runs := o.export(saved), Documents(saved)
	for i, s := range saved {
		text.RunWarnings(o.Stderr, s.Run, len(saved) > 1, o.style)
		switch {
		case o.json:
			errs = append(errs, results.Encode(o.Stdout, s.Run))
		case o.PrintsTable():
			if i > 0 {
				_, _ = fmt.Fprintln(o.Stdout)
			}
			errs = append(errs, text.Run(o.Stdout, s.Run, s.Dir, o.style))
		}
	}
	if o.PrintsTable() {
		errs = append(errs, text.Spread(o.Stdout, runs, o.style))
	}
	return errors.Join(errs...)
}

// ShowPreview writes a dry run.
func (o *Output) ShowPreview(p *results.Preview) error { return text.Preview(o.Stdout, p, o.style) }
