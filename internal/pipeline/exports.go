package pipeline

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// export is a file that a flag asks for.
type export struct {
	flag, example, usage string
	// records says that it is made from requests.jsonl.
	records bool
	write   func(io.Writer, []*store.Saved) error
	path    string
}

func (o *Output) allExports() []*export {
	return []*export{
		{flag: "html", example: "report.html", usage: "write the page of charts to `FILE`; several runs overlay", write: o.writeHTML},
		{flag: "junit", example: "slos.xml", usage: "write the SLOs to `FILE` as JUnit XML", write: func(w io.Writer, saved []*store.Saved) error {
			return report.JUnit(w, runsOf(saved)...)
		}},
		{flag: "requests-csv", example: "requests.csv", usage: "write a row per request to `FILE`", records: true, write: func(w io.Writer, saved []*store.Saved) error {
			return report.RequestsCSV(w, saved...)
		}},
		{flag: "hdr-log", example: "run.hlog", usage: "write HdrHistogram's interval log to `FILE`", records: true, write: func(w io.Writer, saved []*store.Saved) error {
			return report.HDRLog(w, saved[0])
		}},
	}
}

func runsOf(saved []*store.Saved) (runs []*results.Run) {
	for _, s := range saved {
		runs = append(runs, s.Run)
	}
	return runs
}

func (o *Output) writeHTML(w io.Writer, saved []*store.Saved) error {
	sketches, err := o.sketchesOf(saved)
	if err != nil {
		return err
	}
	if o.sweep != nil {
		return report.SweepHTML(w, o.sweep, sketches...)
	}
	return report.HTML(w, sketches...)
}

// sketchesOf reads the records again only of the runs that were not sketched as they went.
func (o *Output) sketchesOf(saved []*store.Saved) (sketches []*sketch.Run, err error) {
	if o.sketches != nil {
		return o.sketches, nil
	}
	sketches = make([]*sketch.Run, len(saved))
	for i, s := range saved {
		if sketches[i], err = sketch.Read(s); err != nil {
			return nil, err
		}
	}
	return sketches, nil
}

func (o *Output) checkSVG() error {
	if o.svg == "" {
		return nil
	}
	if strings.HasPrefix(o.svg, "-") || strings.EqualFold(filepath.Ext(o.svg), ".svg") {
		return exit.Errorf(exit.Usage, "--svg %q: each chart gets a file of its own; name a folder, as in --svg charts", o.svg)
	}
	if err := os.MkdirAll(o.svg, 0o777); err != nil {
		return exit.Errorf(exit.Usage, "--svg %q: the folder cannot be made (%w); name another", o.svg, errors.Unwrap(err))
	}
	return nil
}

func (o *Output) saveSVGs(saved []*store.Saved) error {
	if o.svg == "" {
		return nil
	}
	sketches, err := o.sketchesOf(saved)
	if err == nil {
		err = report.SaveSVGs(o.svg, sketches...)
	}
	if err != nil {
		return fmt.Errorf("--svg: %w", err)
	}
	return nil
}

// check tries the file's folder, and leaves the file itself alone.
func (e *export) check() error {
	refuse := func(code int, why any) error {
		return exit.Errorf(code, "--%s %q: %v; name a file, as in --%[1]s %[4]s", e.flag, e.path, why, e.example)
	}
	switch info, err := os.Stat(e.path); {
	case e.path == "-":
		return nil
	case strings.HasPrefix(e.path, "-"):
		return refuse(exit.Usage, "that is a flag")
	case err == nil && info.IsDir() || os.IsPathSeparator(e.path[len(e.path)-1]):
		return refuse(exit.Usage, "that is a folder")
	case slices.Contains([]string{store.RunFile, store.RecordsFile}, filepath.Base(e.path)):
		return refuse(exit.Usage, "that name belongs to a saved run, which is never overwritten")
	case e.special():
		return nil
	}
	err := os.MkdirAll(filepath.Dir(e.path), 0o777)
	if err == nil {
		var f *os.File
		if f, err = os.CreateTemp(filepath.Dir(e.path), ".loadtest"); err == nil {
			return cmp.Or(f.Close(), os.Remove(f.Name()))
		}
	}
	return refuse(exit.Unmeasured, fmt.Sprintf("its folder cannot be written to (%v)", errors.Unwrap(err)))
}

// special reports whether the path is a pipe, a device or a link, which must be written to and not replaced.
func (e *export) special() bool {
	info, err := os.Lstat(e.path)
	return err == nil && !info.Mode().IsRegular()
}

func (e *export) save(stdout io.Writer, saved []*store.Saved) (err error) {
	write := func(w io.Writer) error {
		buffer := bufio.NewWriter(w)
		err := e.write(buffer, saved)
		// Flush repeats any error of writing, so what is left is a damaged run.
		return cmp.Or(buffer.Flush(), exit.With(exit.Usage, err))
	}
	switch {
	case e.records && saved[0].Dir == "":
		err = errors.New("it is made from the saved run, and there is none")
	case e.path == "-":
		err = write(stdout)
	case e.special():
		var f *os.File
		if f, err = os.Create(e.path); err == nil {
			err = cmp.Or(write(f), f.Close())
		}
	default:
		err = store.WriteFile(e.path, write)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", e.flag, err)
	}
	return nil
}
