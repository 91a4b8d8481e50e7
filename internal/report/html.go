package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/compare"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/report/webpage"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// PageFile is the name of the page in a saved run.
const PageFile = "report.html"

var (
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

// SaveHTML writes report.html into a saved run's folder.
func SaveHTML(dir string, run *sketch.Run) error {
	return results.WriteFile(filepath.Join(dir, PageFile), func(w io.Writer) error { return HTML(w, run) })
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
func HTML(w io.Writer, runs ...*sketch.Run) error {
	runs = distinctLabels(runs)
	data, err := chartData(runs)
	if err != nil {
		return err
	}
	var h htmlPage
	var labels []string
	for _, run := range runs {
		labels = append(labels, run.Label)
	}
	heading := strings.Join(labels, " against ")
	if len(runs) == 1 {
		heading = title(runs[0].Run)
	}
	h.put("<h1>%s</h1>", heading)
	h.summary(runs)
	h.put("<noscript><p>The charts need JavaScript. The figures below do not.</p></noscript>")
	if len(data.Sweep) > 0 {
		h.put(`<section><h2>Across loads</h2><p class="soft">%s</p><div class="grid" id="sweep"></div></section>`, steadyNote)
	}
	h.put(`<div><div id="picker" hidden></div>
<section hidden><h2>Out to the tail</h2><p class="soft">Latencies are of successful requests. An SLO also counts each failure as a miss.</p><div class="grid narrow" id="percentiles"></div></section>
<section hidden><h2>Over time</h2><div class="grid" id="timeline"></div></section>
<section hidden><h2>Request by request</h2><div class="grid" id="waterfalls"></div></section></div>`)
	for _, run := range runs {
		h.details(run.Run, when(len(runs) > 1, " of %s", run.Label))
	}
	return webpage.Page{
		Title: human.Line(heading), Body: h.String(), Data: data, CSS: uplotCSS + reportCSS,
		Script: "/*\n" + uplotLicence + "*/\n" + uplotJS + chartsJS + reportJS,
	}.Write(w)
}

// distinctLabels numbers runs that share a label, as those with none do.
func distinctLabels(runs []*sketch.Run) (named []*sketch.Run) {
	for i, run := range runs {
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
	data := pageData{Sweep: sweepCharts(runs)}
	for r, run := range runs {
		page := pageRun{Label: human.Line(run.Label), Shown: shownLevel(runs, run.Run), Levels: []levelCharts{}}
		for i, l := range run.Levels {
			charts, err := charter{l, run.Run, run.Level(i), r, min(1+2*(levels/inFull), 16)}.charts()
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
// runs share, else the first level to miss an SLO, else the last. It is -1 if there are no levels.
func shownLevel(runs []*sketch.Run, run *results.Run) int {
	if run.Capacity != nil && len(run.Levels) > 0 {
		return slices.Index(run.Levels, bracketLevels(run)[0])
	}
	find := func(in *results.Run, load results.Load) int {
		return slices.IndexFunc(in.Levels, func(l *results.Level) bool { return l.Load.String() == load.String() })
	}
	for _, l := range slices.Backward(runs[0].Levels) {
		if len(runs) > 1 && !slices.ContainsFunc(runs, func(other *sketch.Run) bool { return find(other.Run, l.Load) < 0 }) {
			return find(run, l.Load)
		}
	}
	if i := slices.IndexFunc(run.Levels, func(l *results.Level) bool { return sloWord(l) == "MISSED" }); i >= 0 {
		return i
	}
	return len(run.Levels) - 1
}

// sloWord sums up a level's SLOs.
func sloWord(l *results.Level) string {
	word := missing
	for i, v := range l.Verdicts() {
		switch {
		case v.Met != nil && !*v.Met:
			return "MISSED"
		case v.Met == nil:
			word = "not judged"
		case i == 0:
			word = "met"
		}
	}
	return word
}

// summary is the verdict and the diagnosis of each run, in words.
func (h *htmlPage) summary(runs []*sketch.Run) {
	first := runs[0]
	if len(runs) == 1 {
		var workload []string
		for _, c := range first.Method.Workload {
			workload = append(workload, class(c))
		}
		h.Text("%s", join(" · ", strings.Join(workload, "; "), first.Method.StartedAt.UTC().Format("2006-01-02 15:04 MST")))
	}
	h.put(`<div class="grid" id="verdicts">`)
	for i, run := range runs {
		outcome, _ := run.Verdict()
		tone := map[results.Outcome]string{results.Passed: "good", results.Undecided: "warn", results.Missed: "bad", results.Unmeasured: "bad"}[outcome]
		if outcome == results.Passed && run.Interrupted {
			tone = "warn"
		} else if headline(run.Run) == "" {
			tone = ""
		}
		h.put(`<div class="card %s">`, tone)
		if len(runs) > 1 {
			h.put(`<h3><i class="swatch" style="background: var(--c%s)"></i>%s <span class="soft">%s</span></h3>`,
				fmt.Sprint(i%8), run.Label, strings.TrimPrefix(title(run.Run), run.Label+": "))
		}
		h.put(`<p class="lead">%s</p>`, cmp.Or(headline(run.Run), "Measured, with no SLO to judge it by."))
		h.findings(run.Run, shownLevel(runs, run.Run))
		h.put("</div>")
	}
	h.put("</div>")
	for _, run := range runs[1:] {
		if differences := unlike(first.Run, run.Run); differences != nil {
			h.put(`<div class="card warn">Take care: %s and %s differ in %s.</div>`, first.Label, run.Label, strings.Join(differences, ", "))
		}
	}
	if shown := shownLevel(runs, first.Run); len(runs) == 1 && shown >= 0 && first.Levels[shown].Requests.OK > 0 {
		h.tiles(first.Levels[shown])
	}
}

// unlike names what makes an overlay unfair. Loads are on its axes, so they may differ.
func unlike(a, b *results.Run) []string {
	differences := compare.Differences(&results.Run{Method: a.Method}, &results.Run{Method: b.Method})
	slos := func(run *results.Run) string {
		return cmp.Or(strings.Join(slices.Sorted(slices.Values(run.Method.SLOs)), " "), "none")
	}
	if slos(a) != slos(b) {
		differences = append(differences, fmt.Sprintf("the SLOs (%s against %s)", slos(a), slos(b)))
	}
	return differences
}

func (h *htmlPage) findings(run *results.Run, shown int) {
	if shown < 0 {
		return
	}
	levels := []*results.Level{run.Levels[shown]}
	if run.Capacity != nil {
		levels = bracketLevels(run)
	}
	for _, l := range levels {
		h.put("<p><b>At %s.</b> %s</p>", l.Load.String(), join(" ", append([]string{diagnosis(l.Diagnosis)}, l.Diagnosis.Arithmetic...)...))
		for _, v := range l.Verdicts() {
			h.put(`<p class="soft">SLO %s.</p>`, verdict(v, growing(l)))
		}
		for _, e := range l.Errors[:min(3, len(l.Errors))] {
			h.put(`<p class="soft">%s × %s: %s</p>`, human.Count(e.Count), e.Kind, e.Example)
		}
	}
	for _, l := range run.Levels {
		if l.Diagnosis.Knee && run.Capacity == nil && !slices.Contains(levels, l) {
			h.put("<p><b>The knee is at %s:</b> beyond it, latency rises faster than throughput.</p>", l.Load.String())
		}
	}
	for _, text := range warnings(run) {
		h.put(`<p class="soft"><b class="caution">Warning</b> %s</p>`, text)
	}
}

func (h *htmlPage) tiles(l *results.Level) {
	h.put(`<h2>At %s</h2><div class="tiles">`, l.Load.String())
	tile := func(name, value, below string) {
		if !strings.HasPrefix(value, missing) {
			h.put(`<div class="card"><span class="soft">%s</span><b>%s</b><span class="soft">%s</span></div>`, name, value, below)
		}
	}
	percentiles := func(name string, s stats.Summary) {
		if s.Count < 20 { // p95 would be no more than the slowest
			tile(name+" p50", ms(s.P50), "worst "+ms(s.Max))
		} else {
			tile(name+" p95", ms(s.P95), "p50 "+ms(s.P50))
		}
	}
	percentiles("TTFT", l.TTFT)
	percentiles("ITL", l.ITL)
	percentiles("E2E", l.E2E)
	tile("Throughput", number(l.Throughput.OutputTokens)+" tok/s", number(l.Throughput.Requests)+" req/s")
	tile("Goodput", number(l.Goodput)+" req/s", "within every limit")
	tile("Succeeded", human.Count(l.Requests.OK), "of "+human.Counted(l.Requests.Sent+l.Requests.Unsent, "request"))
	h.put("</div>")
}

// details are all the figures of the text report, and the method.
func (h *htmlPage) details(run *results.Run, of string) {
	if len(run.Levels) > 0 {
		h.put("<h2>%s</h2>", "Figures"+of)
	}
	if run.Capacity != nil || len(run.Levels) > 1 {
		h.put(`<div class="card overview">`)
		figures(h, overviewTable(run))
		h.put("</div>")
	}
	for _, l := range run.Levels {
		h.put(`<details class="card level"`+when(len(run.Levels) == 1, " open")+"><summary>%s</summary>", outcome(l))
		figures(h, append([]Table{metricTable(l)}, partTables(l)...)...)
		facts(h, slices.DeleteFunc(levelFacts(l, true), func(f fact) bool { return f.Name == "Warnings" }))
		for _, w := range l.Warnings {
			h.Field("Warnings", w.Code+": "+w.Message)
		}
		h.put("</details>")
	}
	h.put(`<h2>%s</h2><div class="card method">`, "Method"+of)
	h.Field("Model", run.Method.Model)
	facts(h, methodFacts(&run.Method))
	h.Field("SLOs", strings.Join(run.Method.SLOs, ", "))
	h.Command("Repeat", run.Method.Command)
	h.put("</div>")
}

func overviewTable(run *results.Run) Table {
	if run.Capacity != nil {
		return trialTable(run)
	}
	t := sweepTable(run.Levels)
	t.Header = append(t.Header, "steady tok/s", "goodput/s", "failed", "SLO")
	for i, l := range run.Levels {
		t.Rows[i] = append(t.Rows[i], number(l.Steady.OutputTokens), number(l.Goodput), human.Count(l.Requests.Failed), sloWord(l))
	}
	return t
}
