package charts

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
)

// heatMap has a cell for each row and column; nil where nothing was measured.
type heatMap struct {
	Columns []string      `json:"columns"`
	Rows    []string      `json:"rows"`
	Cells   [][]*heatCell `json:"cells"`
	// Least and Most are the ends of its scale.
	Least string `json:"least"`
	Most  string `json:"most"`
}

type heatCell struct {
	Text string `json:"text"`
	// Depth is its place on the scale, from 0 to 1, in logarithms.
	Depth float64 `json:"depth"`
}

// heatMaps are for a sweep of lengths. A length makes the columns, and all else that varies makes the rows.
func heatMaps(runs []*sketch.Run) (charts []*Chart) {
	varied := runs[0].Method.Variant
	for _, length := range []struct{ flag, name string }{
		{"prompt-tokens", "Prompt"}, {"output-tokens", "Output"}, {"prefix-tokens", "Prefix"},
	} {
		if slices.ContainsFunc(runs, func(run *sketch.Run) bool { return run.Method.Variant[length.flag] == "" }) ||
			!slices.ContainsFunc(runs, func(run *sketch.Run) bool {
				return run.Method.Variant[length.flag] != varied[length.flag]
			}) {
			continue
		}
		add := func(name, unit string, of func(*results.Level) *float64) {
			heat := newHeatMap(runs, length.flag, unit, of)
			if heat != nil {
				charts = append(charts, &Chart{
					Title: name + " by length",
					Note: human.When(unit != "ms", "In %s. ", unit) +
						"A stronger blue is more. Repeated runs are averaged.",
					X: Axis{Name: length.name, Unit: "tokens"}, Y: Axis{Name: "Level", Unit: "load"}, Heat: heat,
				})
			}
		}
		add("TTFT p95", "ms", func(l *results.Level) *float64 { return l.TTFT.P95 })
		add("ITL p50", "ms", func(l *results.Level) *float64 { return l.ITL.P50 })
		add("E2E p95", "ms", func(l *results.Level) *float64 { return l.E2E.P95 })
		add("Throughput", report.WorkUnit(runs[0].Levels), func(l *results.Level) *float64 {
			return l.Throughput.Work()
		})
		break
	}
	return charts
}

// newHeatMap is nil if no level has the figure.
func newHeatMap(runs []*sketch.Run, flag, unit string, of func(*results.Level) *float64) *heatMap {
	h := new(heatMap)
	place := func(names *[]string, name string) int {
		if !slices.Contains(*names, name) {
			*names = append(*names, name)
		}
		return slices.Index(*names, name)
	}
	cells := map[[2]int][]float64{}
	for _, run := range runs {
		values, levels := run.Method.Variant, run.Levels
		var others []string
		for _, name := range slices.Sorted(maps.Keys(values)) {
			others = append(others, human.When(name != flag && name != "concurrency" && name != "rate", "%s=%s",
				name, human.Line(values[name])))
		}
		if run.Capacity != nil {
			levels = report.BracketLevels(run.Run)
			levels = levels[:min(1, len(levels))]
		}
		for _, l := range levels {
			load := report.LoadName(l.Load)
			if run.Capacity != nil {
				load = "near capacity"
			}
			value := of(l)
			if value != nil {
				cell := [2]int{
					place(&h.Rows, human.Join(", ", human.Join(" ", others...), load)),
					place(&h.Columns, values[flag]),
				}
				cells[cell] = append(cells[cell], *value)
			}
		}
	}
	if len(cells) == 0 {
		return nil
	}
	means, least, most := map[[2]int]float64{}, math.Inf(1), 0.0
	for cell, values := range cells {
		means[cell] = stat.Mean(values, nil)
		least, most = min(least, means[cell]), max(most, means[cell])
	}
	format := human.Number
	if unit == "ms" {
		format = human.Ms
	}
	h.Least, h.Most = format(least), format(most)
	const widestSpan = 1e4 // keeps a zero off the scale of logarithms
	least = max(least, most/widestSpan)
	for range h.Rows {
		h.Cells = append(h.Cells, make([]*heatCell, len(h.Columns)))
	}
	for cell, mean := range means {
		shown := &heatCell{Text: format(mean)}
		if mean > least {
			shown.Depth = shortened(math.Log(mean/least) / math.Log(most/least))
		}
		h.Cells[cell[0]][cell[1]] = shown
	}
	return h
}
