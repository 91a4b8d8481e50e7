package report

import (
	"fmt"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// loadChanges are those at one load.
type loadChanges struct {
	Load    string
	Changes []results.Change
}

// ChangesByLoad groups a comparison's rows by their load.
func ChangesByLoad(r *results.Comparison) (loads []loadChanges) {
	for i, c := range r.Changes {
		if i == 0 || c.Level != r.Changes[i-1].Level {
			loads = append(loads, loadChanges{Load: c.Load})
		}
		last := &loads[len(loads)-1]
		last.Changes = append(last.Changes, c)
	}
	return loads
}

// ChangeHeader goes over the rows of [ChangeCells].
var ChangeHeader = []string{"", "base", "new", "ratio", "likely range", "verdict"}

func ChangeCells(c results.Change) []string {
	format := func(figure *float64) string { return human.Maybe(figure, c.Unit.Format) }
	verdict := c.Verdict
	switch {
	case !c.Gates:
		verdict = "(" + verdict + ")"
	case verdict == results.Worse:
		verdict = "WORSE"
	}
	return []string{c.Name, format(c.Base), format(c.New), human.Maybe(c.Ratio, ratio), likelyRange(c), verdict}
}

func ComparisonTitle(r *results.Comparison) string {
	return r.New + human.When(r.NewPredicted, " (PREDICTED)") +
		" against " + r.Base + human.When(r.BasePredicted, " (PREDICTED)")
}

// Design says what the ranges rest on.
func Design(r *results.Comparison) string {
	switch r.Design {
	case results.Alternating:
		return fmt.Sprintf("The two servers took turns, in %d blocks each, "+
			"and the ranges come from how the pairs of blocks differ.", r.Blocks)
	case results.RepeatedRuns:
		return fmt.Sprintf("%s against %d of the base. The ranges come from how the runs differ from each other.",
			human.Counted(r.NewRuns, "new run"), r.BaseRuns)
	}
	return ""
}

func ratio(v float64) string { return fmt.Sprintf("%.2f", v) }

// likelyRange words a ratio's interval, which a small sample leaves open at one end or both.
func likelyRange(c results.Change) string {
	const lowest, highest = 0.005, 1000 // an end beyond these prints as 0.00, or says nothing
	hasLow, hasHigh := c.Low != nil && *c.Low >= lowest, c.High != nil && *c.High < highest
	switch {
	case hasLow && hasHigh:
		return ratio(*c.Low) + " to " + ratio(*c.High)
	case hasLow:
		return "at least " + ratio(*c.Low)
	case hasHigh:
		return "at most " + ratio(*c.High)
	}
	return "too few to tell"
}
