package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
)

func sweepTitle(s *results.Sweep) string {
	how := "ranked by"
	if len(s.Winners()) == 0 {
		how = "with their"
	}
	return fmt.Sprintf("%s: %s, %s %s", s.Label, human.Counted(len(s.Variants), "variant"), how, s.RankedBy)
}

func rankingTable(s *results.Sweep) Table {
	unit := map[string]string{"requests/s": "req/s", "tokens/s": "tok/s"}[s.Unit]
	if s.RankedBy == results.ByCost {
		unit = "cost/1,000"
	}
	t := Table{Header: []string{"Variant", "Rank", cmp.Or(unit, s.Unit), "at", "TTFT p95", "ITL p50", "E2E p95", "SLO"}}
	for _, v := range s.Ranked() {
		row := []string{v.Name, or(v.Rank, human.Count), number(v.Score) + when(v.Predicted, "~")}
		if v.Best == nil {
			t.Rows = append(t.Rows, append(row, strings.ReplaceAll(v.Outcome, "_", " "), missing, missing, missing, missing))
			continue
		}
		row = append(row, loadName(v.Best.Load))
		for _, key := range []results.Figure{results.TTFTP95, results.ITLP50, results.E2EP95} {
			value, ok := v.Best.Figures[key]
			row = append(row, cmp.Or(when(ok, "%s", human.Ms(value)), missing))
		}
		word := or(v.Best.Met, func(met bool) string { return cmp.Or(when(met, "met"), "MISSED") })
		if v.Best.Met == nil && *v.Verdict != results.Passed {
			word = sloWords[*v.Verdict]
		}
		t.Rows = append(t.Rows, append(row, word))
	}
	return withoutEmptyColumns(t)
}

// winnersCommand starts the best variant's server. It is empty unless all were ranked together.
func winnersCommand(s *results.Sweep) string {
	if winners := s.Winners(); len(winners) > 0 && winners[0].Group == 0 {
		return winners[0].Launch
	}
	return ""
}

// Sweep writes the ranking, what went wrong, the winner's command, and last the answer. dir is where it is saved.
func Sweep(w io.Writer, s *results.Sweep, runs []*results.Run, dir string, markdown bool) error {
	d := newDocument(markdown)
	d.Heading(sweepTitle(s) + when(slices.ContainsFunc(runs, func(r *results.Run) bool { return r.Method.Simulated }), " (SIMULATED, not a real server)"))
	figures(d, rankingTable(s))
	d.Field("Note", when(slices.ContainsFunc(s.Variants, func(v results.Variant) bool { return v.Predicted }),
		"~ marks a capacity that is predicted by a model of that server, since --budget was too short to measure it."))
	warned := map[string][]string{}
	for _, run := range runs {
		for _, text := range warnings(run) {
			code := text[:strings.IndexAny(text, ":")]
			code, _, _ = strings.Cut(code, " at ")
			if !slices.Contains(warned[code], run.Label) {
				warned[code] = append(warned[code], run.Label)
			}
		}
	}
	for _, code := range slices.Sorted(maps.Keys(warned)) {
		d.Field("Warnings", code+" in "+cmp.Or(when(len(warned[code]) > 3, "%d variants", len(warned[code])), strings.Join(warned[code], "; ")))
	}
	for _, v := range s.Variants {
		if v.Error == "" {
			continue
		}
		d.Blank()
		d.Field("Failed", v.Name+": "+v.Error)
		for _, line := range v.LogTail {
			d.Field("Its log", line)
		}
		d.Field("All of it", v.Log)
	}
	d.Blank()
	d.Field("Saved", dir)
	if _, err := os.Stat(filepath.Join(dir, PageFile)); err == nil {
		d.Field("Charts", filepath.Join(dir, PageFile))
	}
	d.Command("Start it", winnersCommand(s))
	d.Answer(s.Answer)
	return d.Print(w)
}

// SweepHTML writes the page of a sweep's runs under its ranking. Of many runs, it charts those of the best variants.
func SweepHTML(w io.Writer, s *results.Sweep, runs ...*sketch.Run) error {
	const mostRuns = 48
	all := len(runs)
	if ranked := s.Ranked(); all > mostRuns {
		place := func(run *sketch.Run) int {
			return slices.IndexFunc(ranked, func(v results.Variant) bool { return v.Name == run.Label })
		}
		runs = slices.SortedStableFunc(slices.Values(runs), func(a, b *sketch.Run) int {
			return cmp.Or(cmp.Compare(a.Method.Repetition, b.Method.Repetition), cmp.Compare(place(a), place(b)))
		})[:mostRuns]
	}
	return runsPage(w, runs, func(v *runsView) {
		v.Heading, v.Ranking, v.Winner = sweepTitle(s), []Table{rankingTable(s)}, newAnswerView(s.Answer)
		v.Subtitle = join(" · ", subject(&runs[0].Method), startTime(&runs[0].Method), when(all > mostRuns, "the charts show the best %d of %d runs", mostRuns, all))
		v.WinnerCommand = winnersCommand(s)
		for _, variant := range s.Variants {
			if variant.Error != "" {
				v.Cautions = append(v.Cautions, variant.Name+": "+variant.Error)
			}
		}
	})
}
