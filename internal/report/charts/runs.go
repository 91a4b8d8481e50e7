package charts

import (
	_ "embed"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
)

// Data is every chart of a page.
type Data struct {
	// Lead is the title of the chart that stands beside the answer.
	Lead    string   `json:"lead,omitempty"`
	Sweep   []*Chart `json:"sweep"`
	Effects []*Chart `json:"effects,omitempty"`
	Runs    []Run    `json:"runs"`
}

type Run struct {
	Label  string  `json:"label"`
	Shown  int     `json:"shown"`
	Levels []Level `json:"levels"`
}

// DistinctLabels tells runs that share a label apart by their folders, or else by numbers.
func DistinctLabels(runs []*sketch.Run) (named []*sketch.Run) {
	for i, run := range runs {
		if run.Method.Predicted && len(runs) > 1 && !strings.Contains(run.Label, "predicted") {
			renamed, copied := *run.Run, *run
			renamed.Label += " (predicted)"
			copied.Run, run = &renamed, &copied
		}
		sameLabel := func(other *sketch.Run) bool { return other.Label == run.Label }
		sameFolder := func(other *sketch.Run) bool { return folderOf(other) == folderOf(run) }
		if others := slices.Concat(runs[:i], runs[i+1:]); slices.ContainsFunc(others, sameLabel) {
			mark := folderOf(run)
			if run.Dir == "" || slices.ContainsFunc(others, sameFolder) {
				mark = strconv.Itoa(i + 1)
			}
			renamed, copied := *run.Run, *run
			renamed.Label = fmt.Sprintf("%s (%s)", run.Label, mark)
			copied.Run, run = &renamed, &copied
		}
		named = append(named, run)
	}
	return named
}

// folderOf leaves out the rest of the path, since a page gets passed on. A repeat's number comes with its parent.
func folderOf(run *sketch.Run) string {
	name := filepath.Base(run.Dir)
	if _, err := strconv.Atoi(name); err == nil {
		return path.Join(filepath.Base(filepath.Dir(run.Dir)), name)
	}
	return name
}

// Of makes the charts of runs that are laid over each other. zoomable keeps more detail than fits in a chart's width.
func Of(runs []*sketch.Run, zoomable bool) (Data, error) {
	levels := 0
	for _, run := range runs {
		levels += len(run.Levels)
	}
	// So many levels fit in the page's 2 MB in full detail. More are drawn coarser.
	const inFull = 24
	coarseness := min(1+2*(levels/inFull), 16)
	mostSpans := 4 * briefSpans / coarseness
	if zoomable { // the levels share the 5 MB of a long run's page
		mostSpans = max(mostSpans, sketch.MostSpans/max(1, levels)/coarseness/coarseness)
	}
	data := Data{Sweep: sweepCharts(runs)}
	for r, run := range runs {
		page := Run{Label: human.Line(run.Label), Shown: ShownLevel(runs, run.Run), Levels: []Level{}}
		for i, l := range run.Levels {
			charts, err := charter{l, run.Run, run.Level(i), r, coarseness, mostSpans}.charts()
			if err != nil {
				return data, err
			}
			page.Levels = append(page.Levels, charts)
		}
		data.Runs = append(data.Runs, page)
	}
	data.Lead = lead(runs, data)
	return data, nil
}

// ShownLevel is the level that the page opens on: a search's answer, else the last load that all the
// runs share, else the one that the answer is about. It is -1 if there are no levels.
func ShownLevel(runs []*sketch.Run, run *results.Run) int {
	if run.Capacity != nil && len(run.Levels) > 0 {
		return slices.Index(run.Levels, report.BracketLevels(run)[0])
	}
	find := func(in *results.Run, load results.Load) int {
		return slices.IndexFunc(in.Levels, func(l *results.Level) bool { return l.Load.Same(load) })
	}
	for _, l := range slices.Backward(runs[0].Levels) {
		lacksIt := func(other *sketch.Run) bool { return find(other.Run, l.Load) < 0 }
		if len(runs) > 1 && !slices.ContainsFunc(runs, lacksIt) {
			return find(run, l.Load)
		}
	}
	return slices.Index(run.Levels, judge.Deciding(run))
}
