package pages

import (
	"cmp"
	"io"
	"slices"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
)

// Sweep writes the page of a sweep's runs under its ranking. Of many runs, it charts those of the best variants.
func Sweep(w io.Writer, s *results.Sweep, runs ...*sketch.Run) error {
	const mostRuns = 48
	all := len(runs)
	if all > mostRuns {
		ranked := s.Ranked()
		place := func(run *sketch.Run) int {
			return slices.IndexFunc(ranked, func(v results.Variant) bool { return v.Name == run.Label })
		}
		runs = slices.SortedStableFunc(slices.Values(runs), func(a, b *sketch.Run) int {
			return cmp.Or(cmp.Compare(a.Method.Repetition, b.Method.Repetition), cmp.Compare(place(a), place(b)))
		})[:mostRuns]
	}
	return runsPage(w, runs, charts.Effects(s), func(v *runsView) {
		v.Heading = report.SweepTitle(s)
		v.Ranking = []document.Table{report.BriefRanking(s)}
		if s.Search != nil {
			v.AllTried = []document.Table{report.RankingTable(s)}
		}
		if s.Effects != nil {
			v.Effects, v.EffectsNote = []document.Table{report.EffectsTable(s)}, report.EffectsNote(s)
		}
		v.Winner = newAnswerView(s.Answer)
		v.Subtitle = human.Join(" · ", report.Subject(&runs[0].Method), report.StartTime(&runs[0].Method),
			human.When(all > mostRuns, "the charts show the best %d of %d runs", mostRuns, all),
			human.When(s.Search != nil, "the runs below are the latest of the best few and of the present settings"))
		v.WinnerCommand = report.WinnersCommand(s)
		for _, failure := range report.Failures(s) {
			v.Cautions = append(v.Cautions, failure.String())
		}
	})
}
