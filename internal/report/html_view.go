package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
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
	Tiles             []tile
	SweepNote         string
	// Ranking and Winner are those of a sweep, whose runs' own verdicts then follow the charts.
	Ranking       []Table
	Winner        answerView
	WinnerCommand string
}

type runView struct {
	Label, Subject string
	Colour         int
	Answer         answerView
	Findings       []finding
	Knee           string // its load, unless that is among the findings
	Warnings       []string

	Overview []Table
	Levels   []levelView
	Method   []fact
	Command  string
}

// finding is the diagnosis of a level, with its verdicts and errors as notes.
type finding struct {
	Load, Diagnosis string
	Notes           []string
}

type levelView struct {
	Summary string
	Tables  []Table
	Facts   []fact
}

func newRunsView(runs []*sketch.Run) runsView {
	v := runsView{Overlaid: len(runs) > 1}
	first := runs[0].Run
	var labels []string
	for i, run := range runs {
		labels = append(labels, run.Label)
		v.Runs = append(v.Runs, newRunView(run.Run, i, shownLevel(runs, run.Run)))
		if differences := unlike(first, run.Run); differences != nil && (run.Method.Variant == nil || first.Method.Variant == nil) {
			v.Cautions = append(v.Cautions, fmt.Sprintf("Take care: %s and %s differ in %s.", first.Label, run.Label, strings.Join(differences, ", ")))
		}
	}
	if v.Overlaid {
		const most = 4
		if v.Heading = strings.Join(labels, " against "); len(labels) > most {
			v.Heading = human.Counted(len(labels), "run") + " side by side"
		}
		return v
	}

	var workload []string
	for _, c := range first.Method.Workload {
		workload = append(workload, class(c))
	}
	v.Heading = title(first)
	v.Subtitle = join(" · ", strings.Join(workload, "; "), startTime(&first.Method))
	if shown := shownLevel(runs, first); shown >= 0 && first.Levels[shown].Requests.OK > 0 {
		v.TilesAt, v.Tiles = first.Levels[shown].Load.String(), levelTiles(first.Levels[shown])
	}
	return v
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
		Label: run.Label, Subject: subject(&run.Method), Colour: index % colours,
		Answer: newAnswerView(judge.Run(run)), Warnings: warnings(run),
		Method:  slices.Concat([]fact{{"Model", run.Method.Model}}, methodFacts(&run.Method), []fact{{"SLOs", strings.Join(sloTexts(run), ", ")}}),
		Command: run.Method.Command,
	}
	if run.Capacity != nil {
		v.Overview = []Table{trialTable(run)}
		for _, l := range bracketLevels(run) {
			v.Findings = append(v.Findings, newFinding(l))
		}
	} else if shown >= 0 {
		v.Findings = []finding{newFinding(run.Levels[shown])}
		if knee := slices.IndexFunc(run.Levels, func(l *results.Level) bool { return l.Diagnosis.Knee }); knee >= 0 && knee != shown {
			v.Knee = run.Levels[knee].Load.String()
		}
		if len(run.Levels) > 1 {
			v.Overview = []Table{overviewTable(run)}
		}
	}
	for _, l := range run.Levels {
		level := levelView{Summary: outcome(l), Tables: append([]Table{metricTable(l)}, partTables(l)...), Facts: levelFacts(l, true)}
		for _, w := range l.Warnings {
			level.Facts = append(level.Facts, fact{"Warnings", warningName(w) + ": " + w.Message})
		}
		v.Levels = append(v.Levels, level)
	}
	return v
}

// answerView is what templates/parts.html shows of an answer.
type answerView struct {
	*results.Answer
	// Tone is a CSS class.
	Tone string
}

func newAnswerView(a *results.Answer) answerView {
	tones := map[results.Outcome]string{results.Passed: "good", results.Undecided: "warn", results.Missed: "bad", results.Unmeasured: "bad"}
	if a.Outcome == results.Passed && a.ClaimsNothing {
		return answerView{Answer: a}
	}
	return answerView{a, tones[a.Outcome]}
}

func newFinding(l *results.Level) finding {
	f := finding{Load: l.Load.String(), Diagnosis: join(" ", append([]string{diagnosis(l.Diagnosis)}, l.Diagnosis.Arithmetic...)...)}
	for _, v := range l.Verdicts() {
		f.Notes = append(f.Notes, "SLO "+when(l.Stages != nil, "over the stages together, ")+verdict(v, l)+".")
	}
	for _, e := range l.Errors[:min(3, len(l.Errors))] {
		f.Notes = append(f.Notes, errorGroup(e))
	}
	return f
}

func levelTiles(l *results.Level) (tiles []tile) {
	latency := func(name string, s stats.Summary) {
		if s.Count >= 20 {
			tiles = append(tiles, tile{name + " p95", ms(s.P95), "p50 " + ms(s.P50)})
		} else if s.Count > 0 { // p95 would be no more than the slowest
			tiles = append(tiles, tile{name + " p50", ms(s.P50), "worst " + ms(s.Max)})
		}
	}
	latency("TTFT", l.TTFT)
	latency("ITL", l.ITL)
	latency("E2E", l.E2E)
	if l.Task != nil {
		latency("Whole task", *l.Task)
	}
	if t := l.Throughput; t.Inputs != nil && l.Tokens.Output == 0 {
		tiles = append(tiles, tile{"Throughput", number(t.Inputs) + " inputs/s", number(t.Requests) + " req/s"})
	} else if t.OutputTokens != nil {
		tiles = append(tiles, tile{"Throughput", number(t.OutputTokens) + " tok/s", number(t.Requests) + " req/s"})
	}
	if l.Goodput != nil {
		tiles = append(tiles, tile{"Goodput", number(l.Goodput) + " req/s", "within every limit"})
	}
	return append(tiles, tile{"Succeeded", human.Count(l.Requests.OK), "of " + human.Counted(l.Requests.Sent+l.Requests.Unsent, "request")})
}

func overviewTable(run *results.Run) Table {
	levels := run.Levels
	t := sweepTable(levels)
	t.Header = append(t.Header, "steady "+workUnit(levels), "goodput/s", "failed", "SLO")
	for i, l := range levels {
		t.Rows[i] = append(t.Rows[i], number(l.Steady.Work()), number(l.Goodput), human.Count(l.Requests.Failed), sloWord(run, l))
	}
	return t
}

// sloWord is the judge's verdict on a level, for a table.
func sloWord(run *results.Run, l *results.Level) string {
	outcome := judge.Level(run, l).Outcome
	if outcome == results.Passed && !run.HasSLOs() {
		return missing
	}
	return sloWords[outcome]
}

var sloWords = map[results.Outcome]string{
	results.Passed: "met", results.Undecided: "undecided", results.Missed: "MISSED", results.Unmeasured: "not judged",
}
