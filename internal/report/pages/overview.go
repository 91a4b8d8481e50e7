package pages

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// This file has the tables of what was met and what was missed.
// A verdict stands beside its row's name, so that a phone shows the two together.

func overviewTable(run *results.Run) document.Table {
	levels := run.Levels
	t := report.SweepTable(levels)
	t.Header = append(t.Header, "steady "+report.WorkUnit(levels), "goodput/s", "failed", "SLO")
	for i, l := range levels {
		t.Rows[i] = append(t.Rows[i], human.MaybeNumber(l.Steady.Work()),
			human.MaybeNumber(l.Goodput), human.Count(l.Requests.Failed), sloWord(run, l))
	}
	return lastColumnTo(1, t)
}

// lastColumnTo moves a table's last column, which is in no group, to before any group.
func lastColumnTo(column int, t document.Table) document.Table {
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		copy(row, slices.Concat(row[:column], row[len(row)-1:], row[column:]))
	}
	if t.Groups != nil {
		moved := map[int]string{}
		for start, title := range t.Groups {
			moved[start+1] = title
		}
		t.Groups = moved
	}
	return t
}

// sloWord is the judge's verdict on a level, for a table.
func sloWord(run *results.Run, l *results.Level) string {
	outcome := judge.Level(run, l).Outcome
	if outcome == results.Passed && !run.HasSLOs() {
		return human.Missing
	}
	return cmp.Or(judge.Fault(run, l), report.SLOWords[outcome])
}

// checkTable has a row for each SLO in each stage and class of a level. One SLO alone needs no table.
func checkTable(run *results.Run, l *results.Level) []document.Table {
	t := document.Table{Header: []string{"SLO", "Verdict", "within it", "requests"}, Text: 2}
	if len(run.Levels) > 1 {
		t.Header[0] += " at " + l.Load.String()
	}
	for _, c := range judge.Checks(run, l) {
		if c.IsAssumed && c.Outcome == results.Passed {
			continue
		}
		name, word := human.Join(": ", c.Stage, c.Objective), report.SLOWords[c.Outcome]
		if c.Stage == "" && l.Stages != nil {
			name = "all stages: " + name
		}
		if c.Outcome == results.Passed && (c.Met == nil || !*c.Met) {
			word = "too few to tell"
		}
		t.Rows = append(t.Rows, []string{name, word, human.Maybe(c.Attainment, human.Percent), human.Count(c.Judged)})
	}
	if len(t.Rows) < 2 {
		return nil
	}
	return []document.Table{t}
}
