package report

import (
	"cmp"
	"fmt"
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
	return fmt.Sprintf("%s: %s, %s %s", s.Label, human.Counted(len(s.Variants), "variant"), how, s.RankedBy)
}

// RankingTable has a row for each variant.
func RankingTable(s *results.Sweep) document.Table {
	unit := map[string]string{"requests/s": "req/s", "tokens/s": "tok/s"}[s.Unit]
	if s.RankedBy == results.ByCost {
		unit = "cost/1,000"
	}
	t := document.Table{
		Header: []string{"Variant", "Rank", cmp.Or(unit, s.Unit), "at", "TTFT p95", "ITL p50", "E2E p95", "SLO"},
	}
	for _, v := range s.Ranked() {
		row := []string{
			v.Name, human.Maybe(v.Rank, human.Count), human.MaybeNumber(v.Score) + human.When(v.Predicted, "~"),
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
		word := human.Maybe(v.Best.Met, func(met bool) string { return cmp.Or(human.When(met, "met"), "MISSED") })
		if v.Best.Met == nil && *v.Verdict != results.Passed {
			word = SLOWords[*v.Verdict]
		}
		t.Rows = append(t.Rows, append(row, word))
	}
	return document.WithoutEmptyColumns(t)
}

// WinnersCommand starts the best variant's server. It is empty unless all were ranked together.
func WinnersCommand(s *results.Sweep) string {
	winners := s.Winners()
	if len(winners) > 0 && winners[0].Group == 0 {
		return winners[0].Launch
	}
	return ""
}

// SLOWords put an outcome in a table's cell.
var SLOWords = map[results.Outcome]string{
	results.Passed: "met", results.Undecided: "undecided", results.Missed: "MISSED", results.Unmeasured: "not judged",
}
