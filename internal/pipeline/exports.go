package pipeline

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report/exports"
	"github.com/loadtest/loadtest/internal/report/pages"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/report/svg"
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
	html := &export{
		flag: "html", example: "report.html", usage: "write the page of charts to `FILE`; several runs overlay",
	}
	html.write = func(w io.Writer, saved []*store.Saved) error { return o.writeHTML(w, filepath.Dir(html.path), saved) }
	return []*export{
		html,
		{
			flag: "junit", example: "slos.xml", usage: "write the SLOs to `FILE` as JUnit XML",
			write: func(w io.Writer, saved []*store.Saved) error {
				return exports.JUnit(w, Documents(saved)...)
			},
		},
		{
			flag: "requests-csv", example: "requests.csv", usage: "write a row per request to `FILE`",
			records: true, write: func(w io.Writer, saved []*store.Saved) error {
				return exports.RequestsCSV(w, saved...)
			},
		},
		{
			flag: "hdr-log", example: "run.hlog", usage: "write HdrHistogram's interval log to `FILE`",
			records: true, write: func(w io.Writer, saved []*store.Saved) error {
				return exports.HDRLog(w, saved[0])
			},
		},
	}
}

// Documents leaves out where the runs are saved.
func Documents(saved []*store.Saved) (runs []*results.Run) {
	for _, s := range saved {
		runs = append(runs, s.Run)
	}
	return runs
}

// writeHTML takes the folder that the page goes in.
func (o *Output) writeHTML(w io.Writer, dir string, saved []*store.Saved) error {
	sketches, err := o.sketchesOf(saved)
	if err != nil {
		return err
	}
	if o.sweep != nil {
		return pages.Sweep(w, dir, o.sweep, saved, sketches...)
	}
	return pages.Runs(w, sketches...)
}

// sketchesOf reads the records again only of the runs that were not sketched as they went.
func (o *Output) sketchesOf(saved []*store.Saved) (sketches []*sketch.Run, err error) {
	if o.charted != nil {
		return o.charted, nil
	}
	for _, s := range saved {
		own := o.watched(s)
		if own == nil {
			if own, err = sketch.Read(s); err != nil {
				return nil, err
			}
			o.sketches = append(o.sketches, own)
		}
		own.Dir = s.Dir
		sketches = append(sketches, own)
	}
	return sketches, nil
}

func (o *Output) checkSVG() error {
	if o.svg == "" {
		return nil
	}
	if strings.HasPrefix(o.svg, "-") || strings.EqualFold(filepath.Ext(o.svg), ".svg") {
		return exit.Errorf(exit.Usage, "--svg %q: each chart gets a file of its own; name a folder, as in --svg charts",
			o.svg)
	}
	err := disk.MakeDir(o.svg)
	if failure, failed := errors.AsType[*disk.WriteError](err); failed {
		return exit.Errorf(exit.Usage, "--svg %q: the folder cannot be made (%w); name another", o.svg, failure.Err)
	}
	// The charts' names are known only afterwards, so any that is there may be replaced.
	charts, _ := fs.Glob(os.DirFS(o.svg), "*.svg")
	for _, name := range charts {
		err = cmp.Or(err, disk.Expect(filepath.Join(o.svg, name)))
	}
	return err
}

func (o *Output) saveSVGs(saved []*store.Saved) error {
	if o.svg == "" {
		return nil
	}
	sketches, err := o.sketchesOf(saved)
	if err == nil {
		err = svg.Save(o.svg, o.sweep, sketches...)
	}
	if err != nil {
		return fmt.Errorf("--svg: %w", err)
	}
	return nil
}

// check tries the file's folder, and leaves the file itself alone.
func (e *export) check() error {
	if e.path == "-" {
		return nil
	}
	return store.ReserveFile(e.flag, e.path, e.example, "")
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
	default:
		err = disk.Replace(e.path, write)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", e.flag, err)
	}
	return nil
}
