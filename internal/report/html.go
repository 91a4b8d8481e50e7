package report

import (
	_ "embed"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// PageFile is the name of the page in a saved run.
const PageFile = store.PageFile

var (
	//go:embed assets/uplot/LICENSE
	uplotLicence string
	//go:embed assets/uplot/uPlot.iife.min.js
	uplotJS string
	//go:embed assets/uplot/uPlot.min.css
	uplotCSS string
	//go:embed assets/charts.js
	chartsJS string
	//go:embed assets/svg.js
	svgJS string
	//go:embed assets/report.js
	reportJS string
	//go:embed assets/report.css
	reportCSS string
)

// SaveHTML writes report.html into a saved run's folder.
func SaveHTML(dir string, run *sketch.Run) error {
	return disk.Replace(filepath.Join(dir, PageFile), func(w io.Writer) error { return HTML(w, run) })
}

type pageData struct {
	Sweep []*chart  `json:"sweep"`
	Runs  []pageRun `json:"runs"`
}

type pageRun struct {
	Label  string        `json:"label"`
	Shown  int           `json:"shown"`
	Levels []levelCharts `json:"levels"`
}

// HTML writes the page of a run, or of several laid over each other.
func HTML(w io.Writer, runs ...*sketch.Run) error { return runsPage(w, runs, func(*runsView) {}) }

// runsPage lets the caller add to the view.
func runsPage(w io.Writer, runs []*sketch.Run, adjust func(*runsView)) error {
	runs = distinctLabels(runs)
	data, err := chartData(runs)
	if err != nil {
		return err
	}
	view := newRunsView(runs)
	if len(data.Sweep) > 0 {
		view.SweepNote = steadyNote
	}
	adjust(&view)
	return webPage{
		title: view.Heading, template: "run.html", view: view, data: data, css: uplotCSS + reportCSS,
		script: "/*\n" + uplotLicence + "*/\n" + uplotJS + chartsJS + svgJS + reportJS,
	}.write(w)
}

// distinctLabels numbers runs that share a label, as those with none do.
func distinctLabels(runs []*sketch.Run) (named []*sketch.Run) {
	for i, run := range runs {
		if run.Method.Predicted && len(runs) > 1 && !strings.Contains(run.Label, "predicted") {
			renamed, copied := *run.Run, *run
			renamed.Label += " (predicted)"
			copied.Run, run = &renamed, &copied
		}
		if slices.ContainsFunc(slices.Concat(runs[:i], runs[i+1:]), func(other *sketch.Run) bool { return other.Label == run.Label }) {
			renamed, copied := *run.Run, *run
			renamed.Label = fmt.Sprintf("%s (%d)", run.Label, i+1)
			copied.Run, run = &renamed, &copied
		}
		named = append(named, run)
	}
	return named
}

func chartData(runs []*sketch.Run) (pageData, error) {
	levels := 0
	for _, run := range runs {
		levels += len(run.Levels)
	}
	// So many levels fit in the page's 2 MB in full detail. More are drawn coarser.
	const inFull = 24
	coarseness := min(1+2*(levels/inFull), 16)
	data := pageData{Sweep: sweepCharts(runs)}
	for r, run := range runs {
		page := pageRun{Label: human.Line(run.Label), Shown: shownLevel(runs, run.Run), Levels: []levelCharts{}}
		for i, l := range run.Levels {
			charts, err := charter{l, run.Run, run.Level(i), r, coarseness}.charts()
			if err != nil {
				return data, err
			}
			page.Levels = append(page.Levels, charts)
		}
		data.Runs = append(data.Runs, page)
	}
	return data, nil
}

// shownLevel is the level that the page opens on: a search's answer, else the last load that all the
// runs share, else the one that the answer is about. It is -1 if there are no levels.
func shownLevel(runs []*sketch.Run, run *results.Run) int {
	if run.Capacity != nil && len(run.Levels) > 0 {
		return slices.Index(run.Levels, bracketLevels(run)[0])
	}
	find := func(in *results.Run, load results.Load) int {
		return slices.IndexFunc(in.Levels, func(l *results.Level) bool { return l.Load.Same(load) })
	}
	for _, l := range slices.Backward(runs[0].Levels) {
		if len(runs) > 1 && !slices.ContainsFunc(runs, func(other *sketch.Run) bool { return find(other.Run, l.Load) < 0 }) {
			return find(run, l.Load)
		}
	}
	return slices.Index(run.Levels, judge.Deciding(run))
}
