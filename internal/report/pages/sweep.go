package pages

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// Sweep writes the page of a sweep's runs under its ranking. Of many runs, it charts those of the best variants.
// dir is the folder that the page goes in, from which it links to the pages of the saved runs.
func Sweep(w io.Writer, dir string, s *results.Sweep, saved []*store.Saved, runs ...*sketch.Run) error {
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
	links := map[string]string{}
	for _, v := range saved {
		links[v.Label] = cmp.Or(links[v.Label], link(dir, v.Dir))
	}
	return runsPage(w, runs, func(v *runsView, data *charts.Data) {
		v.Heading = report.SweepTitle(s)
		v.Subtitle = human.Join(" · ", cmp.Or(report.Caveat(documents(runs)...), report.Subject(&runs[0].Method)),
			report.StartTime(&runs[0].Method),
			human.When(all > mostRuns, "the charts show the best %d of %d runs", mostRuns, all),
			human.When(s.Search != nil, "the runs below are the latest of the best few and of the present settings"))
		v.Sweep = newSweepView(s, links)
		for _, failure := range report.Failures(s) {
			v.Cautions = append(v.Cautions, failure.String())
		}
		for i, run := range runs {
			if own := slices.IndexFunc(saved, func(v *store.Saved) bool { return v.Run == run.Run }); own >= 0 {
				v.Runs[i].Link = link(dir, saved[own].Dir)
			}
			v.Runs[i].Place = placeInWords(s, run.Label)
		}
		data.Effects = charts.Effects(s)
		if v.Sweep.Ranking.HasBars {
			data.Lead = ""
		}
	})
}

// sweepView is what templates/sweep.html shows.
type sweepView struct {
	Winner  answerView
	Command string
	Ranking *rankingView
	// These are those of a sweep that searched.
	AllTried    *rankingView
	Effects     []document.Table
	EffectsNote string
}

func newSweepView(s *results.Sweep, links map[string]string) *sweepView {
	v := &sweepView{
		Winner: newAnswerView(s.Answer), Command: report.WinnersCommand(s),
		Ranking: newRankingView(s, report.ShownVariants(s), links),
	}
	if len(v.Ranking.Rows) < len(s.Variants) {
		v.AllTried = newRankingView(s, s.Ranked(), links)
	}
	if s.Effects != nil {
		v.Effects, v.EffectsNote = []document.Table{report.EffectsTable(s)}, report.EffectsNote(s)
	}
	return v
}

// rankingView is also the chart of a sweep's answer, where its scores can be held against each other.
type rankingView struct {
	Header  []string
	Rows    []rankingRow
	Note    string
	HasBars bool
}

type rankingRow struct {
	Name, Link string
	Cells      []string
	// Bar is its score as a share of the highest, or 0 if it has no rank.
	Bar float64
}

func newRankingView(s *results.Sweep, variants []results.Variant, links map[string]string) *rankingView {
	t := report.RankingTable(s, variants)
	v := &rankingView{Note: report.RankingNote(t)}
	last := t.Header[len(t.Header)-1]
	if score := slices.Index(t.Header, "at") - 1; score > 0 && (last == "SLO" || last == "Verdict") {
		t = lastColumnTo(score+1, t)
	}
	v.Header = t.Header
	var highest float64
	for i, variant := range variants {
		row := rankingRow{Name: t.Rows[i][0], Link: links[variant.Name], Cells: t.Rows[i][1:]}
		if variant.Rank != nil && variant.Score != nil && variant.Group == 0 {
			row.Bar = *variant.Score
		}
		v.Rows, highest = append(v.Rows, row), max(highest, row.Bar)
	}
	v.HasBars = highest > 0
	for i := range v.Rows {
		v.Rows[i].Bar /= cmp.Or(highest, 1)
	}
	return v
}

// placeInWords says how a variant can have a rank though its own run fails.
func placeInWords(s *results.Sweep, name string) string {
	for _, v := range s.Variants {
		if v.Name == name && v.Rank != nil && v.Best != nil && v.FailsItsRun() {
			return fmt.Sprintf("It has rank %d by what it did at %s. Its run as a whole:", *v.Rank, v.Best.Load)
		}
	}
	return ""
}
