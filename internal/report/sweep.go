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
	return fmt.Sprintf("%s: %s, ranked by %s", s.Label, human.Counted(len(s.Variants), "variant"), s.RankedBy)
}

func score(s *results.Sweep, v results.Variant) string {
	return number(v.Score) + " " + s.Unit + when(v.Predicted, " (predicted)")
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
		for _, key := range []string{"ttft_ms.p95", "itl_ms.p50", "e2e_ms.p95"} {
			value, ok := v.Best.Figures[key]
			row = append(row, cmp.Or(when(ok, "%s", human.Ms(value)), missing))
		}
		t.Rows = append(t.Rows, append(row, or(v.Best.Met, func(met bool) string { return cmp.Or(when(met, "met"), "MISSED") })))
	}
	return withoutEmptyColumns(t)
}

// winner names it, and says by how much it won.
func winner(s *results.Sweep) string {
	winners, ranked := s.Winners(), s.Ranked()
	switch {
	case ranked[0].Rank == nil:
		return "NO WINNER: no variant could be measured."
	case winners == nil:
		return "NO WINNER: no variant served a request within the SLOs."
	}
	best := winners[0]
	text := fmt.Sprintf("WINNER: %s, with a %s of %s.", best.Name, s.RankedBy, score(s, best))
	if len(winners) > 1 {
		var others []string
		for _, v := range winners[1:min(len(winners), 6)] {
			others = append(others, v.Name)
		}
		text = fmt.Sprintf("NO CLEAR WINNER: %s has the best %s, %s, but cannot be told apart from %s%s. Longer runs or --repeat may separate them.",
			best.Name, s.RankedBy, score(s, best), strings.Join(others, "; "), when(len(winners) > 6, " and %d more", len(winners)-6))
	}
	if rest := ranked[len(winners):]; len(rest) > 0 && rest[0].Rank != nil {
		switch next := rest[0]; {
		case next.Score == nil || *next.Score == 0:
			text += fmt.Sprintf(" The next, %s, served no request within the SLOs.", next.Name)
		case s.RankedBy == results.ByCost:
			text += fmt.Sprintf(" That is %s less than the next, %s.", human.Percent(1 - *best.Score / *next.Score), next.Name)
		default:
			text += fmt.Sprintf(" That is %.0f%% more than the next, %s.", 100*(*best.Score / *next.Score - 1), next.Name)
		}
	}
	missed := best.Best != nil && best.Best.Met != nil && !*best.Best.Met
	return join(" ", when(s.Interrupted, "INTERRUPTED: add --resume to go on. So far,"), text, when(missed, "Even it misses an SLO at every load that was tried."))
}

// Sweep writes the ranking, what went wrong, and last the winner with its command. dir is where it is saved.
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
	d.Blank()
	d.Text("%s", winner(s))
	if winners := s.Winners(); winners != nil {
		d.Command("Start it", winners[0].Launch)
	}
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
		v.Heading, v.Ranking, v.Winner = sweepTitle(s), []Table{rankingTable(s)}, winner(s)
		v.Subtitle = join(" · ", subject(&runs[0].Method), startTime(&runs[0].Method), when(all > mostRuns, "the charts show the best %d of %d runs", mostRuns, all))
		if winners := s.Winners(); winners != nil {
			v.WinnerCommand = winners[0].Launch
		}
		for _, variant := range s.Variants {
			if variant.Error != "" {
				v.Cautions = append(v.Cautions, variant.Name+": "+variant.Error)
			}
		}
	})
}
