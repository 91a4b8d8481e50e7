// Package report shows results: as text, as a page of charts, as exports, and live.
//
// It knows only the documents of results and profile, and nothing of how they were measured. It changes
// no figure, and takes every verdict from the judge. The only counting here is that of the charts and the HDR log, from the records.
package report

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/results"
)

// Text writes a run for a terminal, or as Markdown. dir is where it is saved, if it is.
func Text(w io.Writer, run *results.Run, dir string, markdown bool) error {
	d := newDocument(markdown)
	d.Heading(title(run))
	levels, sweep := run.Levels, len(run.Levels) > 1
	if run.Capacity != nil {
		if len(run.Capacity.Trials) > 0 {
			figures(d, trialTable(run))
		}
		levels = bracketLevels(run)
		levels, sweep = levels[:min(1, len(levels))], false
	} else if sweep {
		figures(d, sweepTable(levels))
	}
	for _, l := range levels {
		d.Blank()
		d.Text("%s", outcome(l))
		if !sweep {
			figures(d, append([]Table{metricTable(l)}, partTables(l)...)...)
		} else if parts := partTables(l); parts != nil {
			figures(d, parts...)
		}
		facts(d, levelFacts(l, !sweep))
		d.Field("Warnings", warningNames(l))
	}
	if run.Capacity != nil {
		if met, failed := run.Bracket(); met != nil && failed != nil && run.Capacity.Binding != results.TrialRateLimit {
			d.Field("Beyond it", "At "+failed.Load.String()+": "+diagnosis(failed.Diagnosis))
		}
	}
	d.Blank()
	if sweep && len(levels) > 0 {
		d.Field("Tokens", lengths(levels[len(levels)-1]))
	}
	facts(d, methodFacts(&run.Method))
	d.Field("Saved", dir)
	if _, err := os.Stat(filepath.Join(dir, PageFile)); dir != "" && err == nil {
		d.Field("Charts", filepath.Join(dir, PageFile))
	}
	d.Command("Repeat", run.Method.Command)
	d.Answer(judge.Run(run))
	return d.Print(w)
}

func facts(d document, list []fact) {
	for _, f := range list {
		d.Field(f.Name, f.Text)
	}
}

func figures(d document, tables ...Table) {
	for _, t := range tables {
		d.Blank()
		d.Table(t)
	}
	if note := footnote(tables); note != "" {
		d.Text("%s", note)
	}
	d.Blank()
}

// warnings tells each kind once, for the last level that had it.
func warnings(run *results.Run) (texts []string) {
	levels := run.Levels
	if run.Capacity != nil {
		levels = bracketLevels(run)
		if run.Capacity.Binding == results.TrialRateLimit { // that trial was meant to be turned away
			levels = levels[:min(1, len(levels))]
		}
	}
	told := map[results.WarningCode]bool{}
	if run.Capacity != nil {
		for _, warning := range run.Capacity.Warnings {
			texts, told[warning.Code] = append(texts, string(warning.Code)+": "+warning.Message), true
		}
	}
	for _, l := range slices.Backward(levels) {
		for _, warning := range l.Warnings {
			if !told[warning.Code] {
				texts = append(texts, warningName(warning)+when(len(run.Levels) > 1, " at %s", l.Load)+": "+warning.Message)
			}
			told[warning.Code] = true
		}
	}
	return texts
}

// Warnings writes the warnings in full. Among several runs, each names its own.
func Warnings(w io.Writer, run *results.Run, amongSeveral bool) {
	for _, text := range warnings(run) {
		var p Page
		p.Field("warning:", text+when(amongSeveral, " (in %s)", run.Label))
		_ = p.Print(w)
	}
}
