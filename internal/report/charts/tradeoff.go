package charts

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file has the charts that set several runs against each other.

// tradeOff is one level: how fast it is for a user, and how much the server gets done.
type tradeOff struct {
	perUser, total float64
	met            bool
}

func tradeOffCharts(runs []*sketch.Run) []*Chart {
	unscaled := func(*results.Method) float64 { return 1 }
	charts := []*Chart{tradeOffChart(runs, "the server", Axis{Name: "The server", Unit: "tokens/s"}, unscaled)}
	if !slices.ContainsFunc(runs, func(run *sketch.Run) bool { return run.Method.HourlyCost(results.Load{}) == 0 }) {
		perCost := func(m *results.Method) float64 { return 3600 / m.HourlyCost(results.Load{}) / 1e6 }
		charts = append(charts,
			tradeOffChart(runs, "the cost", Axis{Name: "For a unit of cost", Unit: "million tokens"}, perCost))
	}
	return charts
}

// tradeOffChart multiplies each run's tokens a second by its scale.
func tradeOffChart(runs []*sketch.Run, against string, y Axis, scale func(*results.Method) float64) *Chart {
	c := &Chart{
		Title: "Speed for each user against " + against, Wide: true, X: Axis{Name: "Each user", Unit: "tokens/s"}, Y: y,
		Note: "Up and to the right is better. A user's speed is that of the median stream once it has begun. " +
			"No level beats one on the Pareto front in both.",
	}
	var points []tradeOff
	missed := &series{Name: "misses an SLO", Style: "missed"}
	var slowest float64 // that the SLOs allow
	for r, run := range runs {
		for _, mode := range []string{results.Closed, results.Open} {
			s := &series{Run: r, Style: "marked"}
			for _, i := range byLoad(run.Run, mode) {
				l := run.Levels[i]
				tokens := cmp.Or(l.Steady.OutputTokens, l.Throughput.OutputTokens)
				if l.DecodeTPS.P50 == nil || tokens == nil {
					continue
				}
				outcome := judge.Level(run.Run, l).Outcome
				p := tradeOff{
					*l.DecodeTPS.P50, *tokens * scale(&run.Method), outcome == results.Passed && run.HasSLOs(),
				}
				s.add(&p.perUser, &p.total, report.LoadName(l.Load))
				points = append(points, p)
				if outcome == results.Missed {
					missed.add(&p.perUser, &p.total, "")
				}
			}
			c.Series = append(c.Series, s)
		}
		for _, o := range objectives(run.Run, slo.ITL) {
			slowest = max(slowest, 1/o.Limit.Seconds())
		}
	}
	if len(points) < 2 {
		return &Chart{}
	}

	front := &series{Name: "Pareto front", Style: "front"}
	for _, p := range paretoFront(points) {
		front.add(&p.perUser, &p.total, "")
	}
	if len(front.X) == 1 { // a line needs two ends
		const halfWidth = 0.03
		front.X = []float64{(1 - halfWidth) * front.X[0], (1 + halfWidth) * front.X[0]}
		front.Y = append(front.Y, front.Y[0])
	}
	// The region is all that some level within the SLOs matches or beats, which is a staircase.
	region := &series{Name: "within the SLOs", Style: "region"}
	for _, p := range paretoFront(slices.DeleteFunc(points, func(p tradeOff) bool { return !p.met })) {
		region.X = append(region.X, min(slowest, p.perUser), p.perUser)
		region.Y = append(region.Y, p.total, p.total)
		region.Low = append(region.Low, 0, 0)
		slowest = p.perUser
	}
	c.Series = slices.Concat([]*series{region, front}, c.Series, []*series{missed})
	return c
}

// paretoFront keeps the points that no other beats in both, from the slowest for a user to the quickest.
func paretoFront(points []tradeOff) (front []tradeOff) {
	quickestFirst := func(a, b tradeOff) int {
		return cmp.Or(cmp.Compare(b.perUser, a.perUser), cmp.Compare(b.total, a.total))
	}
	for _, p := range slices.SortedFunc(slices.Values(points), quickestFirst) {
		if len(front) == 0 || p.total > front[len(front)-1].total {
			front = append(front, p)
		}
	}
	slices.Reverse(front)
	return front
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
					Title: name + " by length", Note: "Darker is more. Repeated runs are averaged.",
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
	h := &heatMap{Unit: unit}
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
				name, human.Cut(human.Line(values[name]), 16)))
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
					place(&h.Rows, human.Join(" ", strings.TrimSpace(strings.Join(others, " ")), load)),
					place(&h.Columns, values[flag]),
				}
				cells[cell] = append(cells[cell], *value)
			}
		}
	}
	if len(cells) == 0 {
		return nil
	}
	for range h.Rows {
		h.Values = append(h.Values, make([]*float64, len(h.Columns)))
	}
	for cell, values := range cells {
		var sum float64
		for _, v := range values {
			sum += v
		}
		h.Values[cell[0]][cell[1]] = rounded(sum / float64(len(values)))
	}
	return h
}
