package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

func SweepTitle(s *results.Sweep) string {
	how := "ranked by"
	if len(s.Winners()) == 0 {
		how = "with their"
	}
	count := human.Counted(len(s.Variants), "variant")
	if s.Search != nil && s.Search.Tried < s.Search.Combinations {
		count = human.Count(s.Search.Tried) + " of " + human.Counted(s.Search.Combinations, "variant")
	}
	return fmt.Sprintf("%s: %s, %s %s", s.Label, count, how, s.RankedBy)
}

// ShownVariants are all, from best to worst. Of a search, they are only the best and the present settings.
func ShownVariants(s *results.Sweep) (shown []results.Variant) {
	const mostRows = 10
	for i, v := range s.Ranked() {
		if s.Search == nil || v.Present || i < mostRows {
			shown = append(shown, v)
		}
	}
	return shown
}

// BriefRanking is the table of those. A search's names are long, so it leaves out their latencies.
func BriefRanking(s *results.Sweep) document.Table {
	t := RankingTable(s, ShownVariants(s))
	if s.Search == nil {
		return t
	}
	for _, name := range []string{"TTFT p95", "ITL p50", "E2E p95"} {
		if column := slices.Index(t.Header, name); column >= 0 {
			t.Header = slices.Delete(t.Header, column, column+1)
			for i, row := range t.Rows {
				t.Rows[i] = slices.Delete(row, column, column+1)
			}
		}
	}
	return t
}

// metHere stands for a variant that is ranked by a load at which it met the SLOs, though its run as a whole fails.
const metHere = "met here"

// RankingNote explains the words of a ranking that need it.
func RankingNote(t document.Table) string {
	return human.When(slices.ContainsFunc(t.Rows, func(row []string) bool { return row[len(row)-1] == metHere }),
		"%q means that it met the SLOs at that load, but missed at another or in another run.", metHere)
}

// RankingTable has a row for each of the variants.
func RankingTable(s *results.Sweep, variants []results.Variant) document.Table {
	unit := map[string]string{"requests/s": "req/s", "tokens/s": "tok/s"}[s.Unit]
	if s.RankedBy == results.ByCost {
		unit = "cost/1,000"
	}
	t := document.Table{Header: []string{
		"Variant", "Rank", "Runs", cmp.Or(unit, s.Unit), "at", "TTFT p95", "ITL p50", "E2E p95", "SLO",
	}}
	for _, v := range variants {
		row := []string{
			human.When(v.Present, "now: ") + v.Name, human.Maybe(v.Rank, human.Count),
			countIfAny(v.Runs),
			human.MaybeNumber(v.Score) + human.When(v.Predicted, "~"),
		}
		if v.Best == nil {
			t.Rows = append(t.Rows, append(row, strings.ReplaceAll(v.Outcome, "_", " "),
				human.Missing, human.Missing, human.Missing, human.Missing))
			continue
		}
		row = append(row, LoadName(v.Best.Load))
		for _, key := range []results.Figure{results.TTFTP95, results.ITLP50, results.E2EP95} {
			value, ok := v.Best.Figures[key]
			row = append(row, cmp.Or(human.When(ok, "%s", human.Ms(value)), human.Missing))
		}
		t.Rows = append(t.Rows, append(row, verdictWord(v)))
	}
	return document.WithoutEmptyColumns(nameVerdicts(t))
}

func verdictWord(v results.Variant) string {
	met := v.Best.Met != nil && *v.Best.Met
	switch {
	case v.Fault != "" && (!met || v.Rank == nil):
		return v.Fault
	case met && v.FailsItsRun():
		return metHere
	case met:
		return SLOWords[results.Passed]
	case v.Best.Met != nil:
		return SLOWords[results.Missed]
	case *v.Verdict != results.Passed:
		return SLOWords[*v.Verdict]
	}
	return human.Missing
}

// nameVerdicts heads a table's last column "Verdict" in place of "SLO", unless it says that one was met or missed.
func nameVerdicts(t document.Table) document.Table {
	last, ofSLOs := len(t.Header)-1, []string{SLOWords[results.Passed], SLOWords[results.Missed], metHere}
	if !slices.ContainsFunc(t.Rows, func(row []string) bool { return slices.Contains(ofSLOs, row[last]) }) {
		t.Header[last] = "Verdict"
	}
	return t
}

// EffectsTable has a row for each value of a search's settings.
func EffectsTable(s *results.Sweep) document.Table {
	t := document.Table{Header: []string{"Setting", "Effect", "Likely range", "Tried", "No rank", "Failed"}}
	for _, e := range s.Effects {
		for _, v := range e.Values {
			if v.Tried == 0 {
				continue
			}
			within := human.Maybe(v.Range, func(r results.Range) string { return signed(r[0]) + " to " + signed(r[1]) })
			t.Rows = append(t.Rows, []string{
				e.Setting + "=" + v.Value, cmp.Or(ChangeWords(v), human.Missing), within, human.Count(v.Tried),
				countIfAny(v.Unranked), countIfAny(v.Failed),
			})
		}
	}
	return document.WithoutEmptyColumns(t)
}

// EffectsNote says how to read them.
func EffectsNote(s *results.Sweep) string {
	return "An effect is the estimated change in " + s.RankedBy +
		" from the setting's first value, on average over the other settings."
}

func countIfAny(n int) string { return cmp.Or(human.When(n > 0, "%d", n), human.Missing) }

func signed(share float64) string { return fmt.Sprintf("%+d%%", int(math.Round(100*share))) }

// ChangeWords are empty for the value that the others are held against.
func ChangeWords(v results.ValueEffect) string {
	if v.Change == nil {
		return "no score"
	}
	return human.When(v.Range != nil, "%s", signed(*v.Change))
}

// EffectWords say whether a setting matters.
func EffectWords(e results.Effect) string {
	switch {
	case e.Matters == nil:
		return "Too little was measured to tell whether it matters."
	case *e.Matters:
		return "It made a difference."
	}
	return "It made no difference."
}

// WinnersCommand starts the best variant's server. It is empty unless all were ranked together.
func WinnersCommand(s *results.Sweep) string {
	winners := s.Winners()
	if len(winners) > 0 && winners[0].Group == 0 {
		return cmp.Or(winners[0].Command, winners[0].Launch) // an earlier release saved only the second
	}
	return ""
}

// SLOWords put an outcome in a table's cell.
var SLOWords = map[results.Outcome]string{
	results.Passed: "met", results.Undecided: "undecided", results.Missed: "MISSED", results.Unmeasured: "not judged",
}
