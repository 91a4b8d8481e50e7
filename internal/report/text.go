// Package report shows results: as text, CSV and other exports, and live. It formats figures and computes none.
package report

import (
	"io"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/results"
)

// Text writes a run for a terminal. dir is where it is saved, if it is.
func Text(w io.Writer, run *results.Run, dir string) error {
	var p Page
	p.Text("%s", title(run))
	sweep := len(run.Levels) > 1
	if sweep {
		p.figures(sweepTable(run.Levels))
	}
	for _, l := range run.Levels {
		p.Blank()
		p.Text("%s", outcome(l))
		if !sweep {
			p.figures(append([]Table{metricTable(l)}, partTables(l)...)...)
		} else if parts := partTables(l); parts != nil {
			p.figures(parts...)
		}
		p.facts(levelFacts(l, !sweep))
	}
	p.Blank()
	if sweep {
		p.Field("Tokens", lengths(run.Levels[len(run.Levels)-1]))
	}
	p.facts(methodFacts(&run.Method))
	p.Command("Repeat", run.Method.Command)
	p.Field("Saved", dir)
	if text := headline(run); text != "" {
		p.Blank()
		p.Text("%s", text)
	}
	return p.Print(w)
}

func (p *Page) facts(facts []fact) {
	for i, f := range facts {
		if i > 0 && facts[i-1].Name == f.Name {
			f.Name = ""
		}
		p.Field(f.Name, f.Text)
	}
}

func (t Table) marked() bool {
	return slices.ContainsFunc(t.Rows, func(row []string) bool { return strings.Contains(strings.Join(row[1:], ""), "*") })
}

func (p *Page) figures(tables ...Table) {
	for _, t := range tables {
		p.Blank()
		p.Table(t)
	}
	if slices.ContainsFunc(tables, Table.marked) {
		p.Text(tailNote)
	}
	p.Blank()
}

// Warnings writes the warnings in full. In a sweep, each kind is told once, for the last level that had it.
func Warnings(w io.Writer, run *results.Run) {
	var p Page
	told := map[string]bool{}
	for _, l := range slices.Backward(run.Levels) {
		for _, warning := range l.Warnings {
			if !told[warning.Code] {
				p.Field("warning:", warning.Code+when(len(run.Levels) > 1, " at %s", l.Load)+": "+warning.Message)
			}
			told[warning.Code] = true
		}
	}
	_ = p.Print(w)
}
