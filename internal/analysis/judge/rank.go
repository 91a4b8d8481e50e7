package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// entry is a variant that was measured.
type entry struct {
	*results.Variant
	runs  []*results.Run
	score score
	// outcome is that of the load that its score rests on, in the worst of its runs.
	outcome results.Outcome
	// unlike says that its replies were of another length than its group's.
	unlike bool
	// badReplies says that they were worse than another variant's, or than its own at a lighter load.
	badReplies bool
}

// canRank reports whether its score rests on like work, at a load at which every SLO held.
func (e *entry) canRank() bool { return e.outcome == results.Passed && e.score.runs > 0 && !e.unlike }

// failsSomewhere reports whether its own run fails, as at the heaviest of several loads.
func (e *entry) failsSomewhere() bool { return *e.Verdict >= results.Missed }

// Sweep ranks the variants whose outcome is ok, and writes the answer into the sweep. runs has the runs of each.
func Sweep(s *results.Sweep, runs [][]*results.Run) {
	s.RankedBy, s.Unit = criterion(s, slices.Concat(runs...))
	var groups [][]*entry
	for i := range s.Variants {
		v := &s.Variants[i]
		v.Rank, v.Score, v.Best, v.Verdict = nil, nil, nil, nil
		v.Group, v.Reason, v.Fault, v.Predicted = 0, "", "", false
		if v.Outcome != results.VariantOK || len(runs[i]) == 0 {
			continue
		}
		e := newEntry(v, runs[i], s.RankedBy)
		group := slices.IndexFunc(groups, func(g []*entry) bool { return Differences(g[0].runs[0], e.runs[0]) == nil })
		if group < 0 {
			group, groups = len(groups), append(groups, nil)
		}
		groups[group] = append(groups[group], e)
	}
	for i, group := range groups {
		markBadReplies(group)
		markUnlikeReplies(slices.DeleteFunc(slices.Clone(group), func(e *entry) bool { return e.badReplies }))
		// A variant that is alone with its load or workload has nothing to be ranked against.
		if len(group) > 1 || len(groups) == 1 {
			rank(group)
		}
		for _, e := range group {
			if len(groups) > 1 {
				e.Group = i + 1
			}
		}
	}
	s.Answer = ofSweep(s, groups)
}

func newEntry(v *results.Variant, runs []*results.Run, by string) *entry {
	e := &entry{Variant: v, runs: runs, score: scoreOf(scoredRuns(v, runs), by, v.CostPerHour)}
	var own Finding
	for _, run := range runs {
		a := Run(run)
		own.worsen(a.Outcome, "%s", a.Headline.Text)
		if a.Outcome == results.Missed {
			v.Fault = cmp.Or(v.Fault, Fault(run, run.Levels...))
		}
		_, best := bestOf(run, by)
		outcome := a.Outcome
		if best != nil && (run.Capacity == nil || HasCapacity(run)) {
			outcome = Level(run, best).Outcome
		}
		c := run.Capacity
		if c != nil && HasCapacity(run) {
			outcome, v.Predicted = results.Passed, v.Predicted || c.Basis == results.Predicted
		} else if c != nil && c.High != nil { // every load that it was tried at missed
			outcome = max(outcome, results.Missed)
		}
		if best != nil && (v.Best == nil || outcome > e.outcome) {
			v.Best = variantLevel(best, outcome, run.HasSLOs())
		}
		e.outcome = max(e.outcome, outcome)
	}
	v.Verdict, v.Reason = &own.Outcome, own.Reason
	switch {
	case e.score.runs == 0:
	case by != results.ByCost:
		v.Score = &e.score.value
	case e.score.value > 0:
		v.Score = new(1 / e.score.value)
	}
	return e
}

func variantLevel(l *results.Level, outcome results.Outcome, hasSLOs bool) *results.VariantLevel {
	figures := l.Pick(results.TTFTP50, results.TTFTP95, results.ITLP50, results.E2EP95, results.TokenRate)
	v := &results.VariantLevel{Load: l.Load, Figures: figures}
	if outcome == results.Missed || outcome == results.Passed && hasSLOs {
		v.Met = new(outcome == results.Passed)
	}
	return v
}

// markUnlikeReplies holds each variant against the one whose replies came nearest to the length that was asked for.
func markUnlikeReplies(group []*entry) {
	var nearest replies
	distance := func(r replies) float64 { return math.Abs(math.Log(r.share())) }
	for _, e := range group {
		own := repliesOf(e.runs)
		if own != (replies{}) && (nearest == replies{} || distance(own) < distance(nearest)) {
			nearest = own
		}
	}
	for _, e := range group {
		own := repliesOf(e.runs)
		if own.unlike(nearest) {
			e.unlike = true
			e.Reason = fmt.Sprintf("its replies had %s tokens, not %s, which is unlike work",
				human.Number(own.got), human.Number(nearest.got))
		}
	}
}

// ranked lists those that can have a rank, best first. One whose own run fails comes after all that pass theirs.
func ranked(group []*entry) []*entry {
	order := slices.DeleteFunc(slices.Clone(group), func(e *entry) bool { return !e.canRank() })
	slices.SortStableFunc(order, func(a, b *entry) int {
		switch {
		case a.failsSomewhere() == b.failsSomewhere():
			return cmp.Compare(b.score.value, a.score.value)
		case a.failsSomewhere():
			return 1
		}
		return -1
	})
	return withWinnerFirst(order)
}

// rank lets variants that cannot be told apart share a rank. Each is held against the best of its rank.
// Held against its neighbour, a long slope of small steps would all tie.
func rank(group []*entry) {
	order, leader := ranked(group), 0
	for place, e := range order {
		if beats(order[leader].score, e.score) || e.failsSomewhere() != order[leader].failsSomewhere() {
			leader = place
		}
		e.Rank = new(leader + 1)
	}
}
