package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/webpage"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// These are what templates/run.html shows.

type runsView struct {
	Heading, Subtitle string
	Overlaid          bool
	Runs              []runView
	Cautions          []string
	TilesAt           string
	Tiles             []webpage.Tile
	SweepNote         string
	// Ranking and Winner are those of a sweep, whose runs' own verdicts then follow the charts.
	Ranking       []document.Table
	Winner        answerView
	WinnerCommand string
	// These are those of a sweep that searched.
	AllTried, Effects []document.Table
	EffectsNote       string
}

type runView struct {
	Label, Subject string
	Colour         int
	Answer         answerView
	Findings       []finding
	Knee           string // its load, unless that is among the findings
	Warnings       []string

	// BadReplies are a few of those that --save-text kept.
	BadReplies []document.Fact

	Overview []document.Table
	Levels   []levelView
	Method   []document.Fact
	Command  string
}

// finding is the diagnosis of a level, with its verdicts and errors as notes.
type finding struct {
	Load, Diagnosis string
	Notes           []string
}

type levelView struct {
	Summary string
	Tables  []document.Table
	Facts   []document.Fact
}

func newRunsView(runs []*sketch.Run) runsView {
	v := runsView{Overlaid: len(runs) > 1}
	first := runs[0].Run
	var labels []string
	for i, run := range runs {
		labels = append(labels, run.Label)
		v.Runs = append(v.Runs, newRunView(run.Run, i, charts.ShownLevel(runs, run.Run)))
		v.Runs[i].BadReplies = badReplies(run)
		differences := unlike(first, run.Run)
		if differences != nil && (run.Method.Variant == nil || first.Method.Variant == nil) {
			v.Cautions = append(v.Cautions, fmt.Sprintf("Take care: %s and %s differ in %s.",
				first.Label, run.Label, strings.Join(differences, ", ")))
		}
	}
	if v.Overlaid {
		const most = 4
		v.Heading = strings.Join(labels, " against ")
		if len(labels) > most {
			v.Heading = human.Counted(len(labels), "run") + " side by side"
		}
		return v
	}

	var workload []string
	for _, c := range first.Method.Workload {
		workload = append(workload, report.Class(c))
	}
	v.Heading = report.Title(first)
	v.Subtitle = human.Join(" · ", strings.Join(workload, "; "), report.StartTime(&first.Method))
	shown := charts.ShownLevel(runs, first)
	if shown >= 0 && first.Levels[shown].Requests.OK > 0 {
		v.TilesAt, v.Tiles = first.Levels[shown].Load.String(), levelTiles(first.Levels[shown])
	}
	return v
}

// badReplies lists those of the levels that were worse before the others.
func badReplies(run *sketch.Run) []document.Fact {
	const most = 6
	var worse, others []document.Fact
	for i, l := range run.Levels {
		for _, r := range run.Level(i).BadReplies {
			how := human.Join(", ", human.When(r.Crossed, "crossed"), human.When(r.Wrong(), "wrong"),
				strings.ReplaceAll(r.Flaw, "_", " "))
			fact := document.Fact{Name: fmt.Sprintf("%s, request %d: %s", l.Load, r.Seq, how), Text: r.Text}
			if l.BadReplies() {
				worse = append(worse, fact)
			} else {
				others = append(others, fact)
			}
		}
	}
	return append(worse, others...)[:min(most, len(worse)+len(others))]
}

// unlike names what makes an overlay unfair. Loads are on its axes, so they may differ.
func unlike(a, b *results.Run) []string {
	differences := judge.DifferencesInWorkload(a, b)
	slos := func(run *results.Run) string {
		return cmp.Or(strings.Join(slices.Sorted(slices.Values(sloTexts(run))), " "), "none")
	}
	if slos(a) != slos(b) {
		differences = append(differences, fmt.Sprintf("the SLOs (%s against %s)", slos(a), slos(b)))
	}
	return differences
}

func sloTexts(run *results.Run) (texts []string) {
	for _, s := range run.Method.SLOs {
		texts = append(texts, s.String())
	}
	return texts
}

// newRunView opens on the level with the index shown, which is -1 if the run has none.
func newRunView(run *results.Run, index, shown int) runView {
	const colours = 8
	v := runView{
		Label: run.Label, Subject: report.Subject(&run.Method), Colour: index % colours,
		Answer: newAnswerView(judge.Run(run)), Warnings: report.Warnings(run),
		Method: slices.Concat(
			[]document.Fact{{Name: "Model", Text: run.Method.Model}},
			report.MethodFacts(&run.Method),
			[]document.Fact{{Name: "SLOs", Text: strings.Join(sloTexts(run), ", ")}},
		),
		Command: run.Method.Command,
	}
	if run.Capacity != nil {
		v.Overview = []document.Table{report.TrialTable(run)}
		for _, l := range report.BracketLevels(run) {
			v.Findings = append(v.Findings, newFinding(l))
		}
	} else if shown >= 0 {
		v.Findings = []finding{newFinding(run.Levels[shown])}
		knee := slices.IndexFunc(run.Levels, func(l *results.Level) bool { return l.Diagnosis.Knee })
		if knee >= 0 && knee != shown {
			v.Knee = run.Levels[knee].Load.String()
		}
		if len(run.Levels) > 1 {
			v.Overview = []document.Table{overviewTable(run)}
		}
	}
	for _, l := range run.Levels {
		level := levelView{
			Summary: report.Outcome(l),
			Tables:  append([]document.Table{report.MetricTable(l)}, report.PartTables(l)...),
			Facts:   report.LevelFacts(l, true),
		}
		for _, w := range l.Warnings {
			level.Facts = append(level.Facts, document.Fact{
				Name: "Warnings", Text: report.WarningName(w) + ": " + w.Message,
			})
		}
		v.Levels = append(v.Levels, level)
	}
	return v
}

// answerView is what templates/answer.html shows of an answer.
type answerView struct {
	*results.Answer
	// Tone is a CSS class.
	Tone string
}

func newAnswerView(a *results.Answer) answerView {
	tones := map[results.Outcome]string{
		results.Passed: "good", results.Undecided: "warn", results.Missed: "bad", results.Unmeasured: "bad",
	}
	if a.Outcome == results.Passed && a.ClaimsNothing {
		return answerView{Answer: a}
	}
	return answerView{a, tones[a.Outcome]}
}

func newFinding(l *results.Level) finding {
	f := finding{
		Load:      l.Load.String(),
		Diagnosis: human.Join(" ", append([]string{report.Diagnosis(l.Diagnosis)}, l.Diagnosis.Arithmetic...)...),
	}
	for _, v := range l.Verdicts() {
		f.Notes = append(f.Notes,
			"SLO "+human.When(l.Stages != nil, "over the stages together, ")+report.Verdict(v, l)+".")
	}
	for _, e := range l.Errors[:min(3, len(l.Errors))] {
		f.Notes = append(f.Notes, report.ErrorGroup(e))
	}
	return f
}

func levelTiles(l *results.Level) (tiles []webpage.Tile) {
	tile := func(name, figure, note string) {
		tiles = append(tiles, webpage.Tile{Name: name, Figure: figure, Note: note})
	}
	latency := func(name string, s stats.Summary) {
		if s.Count >= results.SamplesForP95 {
			tile(name+" p95", human.MaybeMs(s.P95), "p50 "+human.MaybeMs(s.P50))
		} else if s.Count > 0 { // p95 would be no more than the slowest
			tile(name+" p50", human.MaybeMs(s.P50), "worst "+human.MaybeMs(s.Max))
		}
	}
	latency("TTFT", l.TTFT)
	latency("ITL", l.ITL)
	latency("E2E", l.E2E)
	if l.Task != nil {
		latency("Whole task", *l.Task)
	}
	t := l.Throughput
	if t.Inputs != nil && l.Tokens.Output == 0 {
		tile("Throughput", human.MaybeNumber(t.Inputs)+" inputs/s", human.MaybeNumber(t.Requests)+" req/s")
	} else if t.OutputTokens != nil {
		tile("Throughput", human.MaybeNumber(t.OutputTokens)+" tok/s", human.MaybeNumber(t.Requests)+" req/s")
	}
	if l.Goodput != nil {
		tile("Goodput", human.MaybeNumber(l.Goodput)+" req/s", "within every limit")
	}
	tile("Succeeded", human.Count(l.Requests.OK), "of "+human.Counted(l.Requests.Sent+l.Requests.Unsent, "request"))
	return tiles
}

func overviewTable(run *results.Run) document.Table {
	levels := run.Levels
	t := report.SweepTable(levels)
	t.Header = append(t.Header, "steady "+report.WorkUnit(levels), "goodput/s", "failed", "SLO")
	for i, l := range levels {
		t.Rows[i] = append(t.Rows[i], human.MaybeNumber(l.Steady.Work()),
			human.MaybeNumber(l.Goodput), human.Count(l.Requests.Failed), sloWord(run, l))
	}
	return t
}

// sloWord is the judge's verdict on a level, for a table.
func sloWord(run *results.Run, l *results.Level) string {
	outcome := judge.Level(run, l).Outcome
	if outcome == results.Passed && !run.HasSLOs() {
		return human.Missing
	}
	return report.SLOWords[outcome]
}
