// Package pages writes the HTML page of runs, of a sweep and of a comparison.
package pages

import (
	"embed"
	"io"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/webpage"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results/store"
)

var (
	//go:embed templates
	templates embed.FS
	//go:embed assets/uplot/LICENSE
	uplotLicence string
	//go:embed assets/uplot/uPlot.iife.min.js
	uplotJS string
	//go:embed assets/uplot/uPlot.min.css
	uplotCSS string
	//go:embed assets/charts.js
	chartsJS string
	//go:embed assets/report.js
	reportJS string
	//go:embed assets/report.css
	reportCSS string
)

var chartScript = "/*\n" + uplotLicence + "*/\n" + uplotJS + chartsJS + reportJS

// Save writes report.html into a saved run's folder.
func Save(dir string, run *sketch.Run) error {
	return disk.Replace(filepath.Join(dir, store.PageFile), func(w io.Writer) error { return Runs(w, run) })
}

// Runs writes the page of a run, or of several laid over each other.
func Runs(w io.Writer, runs ...*sketch.Run) error { return runsPage(w, runs, nil, func(*runsView) {}) }

// runsPage lets the caller add to the view.
func runsPage(w io.Writer, runs []*sketch.Run, effects []*charts.Chart, adjust func(*runsView)) error {
	runs = charts.DistinctLabels(runs)
	data, err := charts.Of(runs)
	if err != nil {
		return err
	}
	data.Effects = effects
	view := newRunsView(runs)
	if len(data.Sweep) > 0 {
		view.SweepNote = charts.SteadyNote
	}
	adjust(&view)
	return webpage.Page{
		Title: view.Heading, Templates: templates, Template: "run.html",
		View: view, Data: data, CSS: uplotCSS + reportCSS,
		Script: chartScript,
	}.Write(w)
}
