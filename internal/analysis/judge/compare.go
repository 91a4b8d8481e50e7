package judge

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Comparison gives the answer of a comparison, whose sides have been counted against the same SLOs.
// forced says that the user knows of any difference in their work.
func Comparison(r *results.Comparison, base, next []*results.Run, forced bool) *results.Answer {
	ending := brokeOff(next)
	if ending.Outcome != results.Passed {
		a := ending.answer()
		if slices.ContainsFunc(next, func(run *results.Run) bool { return run.Interrupted && run.Error == "" }) {
			a.Headline.Label = "INTERRUPTED"
		}
		return a
	}
	var f Finding
	replies := worseReplies(base, next)
	chosen := slices.ContainsFunc(r.Changes, func(c results.Change) bool {
		return c.Metric == results.QualityRow && c.Gates
	})
	if replies != "" && chosen {
		f.worsen(results.Missed, "%s", replies)
	} else if l := crossing(next...); l != nil {
		f.worsen(results.Missed, "on the new side, %s", l.Quality.Reason)
	}
	own, shared := ownRuns(base, next)
	f.worsen(own.Outcome, "%s", own.Reason)
	worse := worseChanges(r)
	if worse != nil {
		f.worsen(results.Missed, "%s", worse[0])
	}
	far, overloaded := farWorse(r, base, next)
	if overloaded {
		f.worsen(results.Missed, "%s, and only the new side's backlog was growing", far)
	}
	gates := func(c results.Change) bool { return c.Gates && c.Base != nil && c.New != nil }
	switch {
	case len(r.Changes) == 0:
		f.worsen(results.Unmeasured, "the runs have no requests to compare")
	case f.Outcome == results.Missed:
	case !slices.ContainsFunc(r.Changes, gates):
		f.worsen(results.Unmeasured, "no metric that gates was measured on both sides; choose another --metric")
	case slices.ContainsFunc(next, wentSilent) && !slices.ContainsFunc(base, wentSilent):
		f.worsen(results.Unmeasured,
			"for a part of the comparison no request of the new side succeeded; see its server's log")
	}
	unlike := UnlikeReplies(base, next)
	if unlike != "" && !forced {
		f.worsen(results.Undecided, "the sides did unlike work: they differ in %s", unlike)
	}
	if far != "" {
		f.worsen(results.Undecided, "%s, but the latency swings too widely to rule out chance", far)
	}
	pause := newPause(base, next)
	if pause != "" {
		f.worsen(results.Undecided, "%s", pause)
	}

	a := f.answer()
	switch f.Outcome {
	case results.Passed:
		a.Headline = results.Line{
			Label: "NO REGRESSION", Text: "no metric was shown to be worse by over " + human.Percent(r.Threshold),
		}
	case results.Missed:
		a.Headline.Label = "REGRESSION"
	}
	if worse == nil && far != "" {
		worse = []string{far}
	}
	told := func(change string) bool { return strings.HasPrefix(f.Reason, change) }
	a.Add("Worse", listed(slices.DeleteFunc(worse, told), "; "))
	a.Add("Not gated", human.When(f.Outcome != results.Missed, "%s", replies))
	a.Add("Both miss", listed(shared, "; "))
	if f.Outcome == results.Passed || r.Count(results.Worse) > 0 { // otherwise the answer does not come from these
		a.Add("Metrics", fmt.Sprintf("%d worse, %d better, %d the same and %d undecided",
			r.Count(results.Worse), r.Count(results.Better), r.Count(results.Same), r.Count(results.Unclear)))
	}
	if replies != "" && f.Reason == replies { // it does not swing from run to run, as speed does
		a.Add("Sure?", "yes: chance does not explain so many bad replies")
	} else {
		a.Add("Sure?", comparisonCertainty(r, f.Outcome))
	}

	var warnings []results.Warning
	for _, run := range slices.Concat(base, next) {
		warnings = append(warnings, cmp.Or(run.Method.Prediction, new(results.Prediction)).Warnings...)
	}
	if f.Outcome != results.Unmeasured {
		addDoubts(a, warnings)
	}
	return a
}

// brokeOff keeps a gate from passing a run that did not reach its end.
func brokeOff(next []*results.Run) (f Finding) {
	const useless = "so it cannot show that nothing got worse"
	for _, run := range next {
		switch {
		case run.Error != "":
			f.worsen(results.Unmeasured, "the new run did not finish: %s", run.Error)
		case run.InProgress:
			f.worsen(results.Unmeasured, "the new run is still going, %s; wait for its end", useless)
		case run.Interrupted:
			f.worsen(results.Unmeasured, "the new run was interrupted, %s; run it again", useless)
		}
	}
	return f
}

func wentSilent(run *results.Run) bool {
	const byChance = 2 // requests that may all fail on a server that works
	return slices.ContainsFunc(run.Levels, func(l *results.Level) bool {
		return l.Requests.OK == 0 && l.Requests.Sent-l.Requests.Abandoned > byChance
	})
}

func describeChange(r *results.Comparison, c results.Change) string {
	text := fmt.Sprintf("%s went from %s to %s", c.Name, c.Unit.Format(*c.Base), c.Unit.Format(*c.New))
	if r.Changes[len(r.Changes)-1].Level > 0 {
		text += " at " + c.Load
	}
	return text
}

// worseChanges describes the metrics that gate and are worse, errors first and then the furthest from the same.
func worseChanges(r *results.Comparison) (described []string) {
	worse := slices.DeleteFunc(slices.Clone(r.Changes), func(c results.Change) bool {
		return !c.Gates || c.Verdict != results.Worse || c.Base == nil || c.New == nil || c.Metric == results.QualityRow
	})
	distance := func(c results.Change) float64 {
		if c.Metric == "error_share" {
			return math.Inf(1)
		}
		return min(math.Abs(math.Log(*c.New / *c.Base)), math.MaxFloat64)
	}
	slices.SortStableFunc(worse, func(a, b results.Change) int { return cmp.Compare(distance(b), distance(a)) })
	for _, c := range worse {
		described = append(described, describeChange(r, c))
	}
	return described
}

// farWorse finds a latency that is many times as long, though its range is too wide to call it worse.
// A server that pauses does that, and so does one whose queue grows. overloaded says that only the new side's did.
func farWorse(r *results.Comparison, base, next []*results.Run) (change string, overloaded bool) {
	const ratio = 5
	// With fewer requests, or at p99, a healthy queue's tail can differ that much by chance.
	enough := map[string]int{".p50": 20, ".p95": 100}
	before, after := pool(base...), pool(next...)
	for _, c := range r.Changes {
		needed, counts := enough[path.Ext(c.Metric)]
		a, b := before[c.Level], after[c.Level]
		if counts && c.Gates && c.Ratio != nil && *c.Ratio >= ratio && min(a.Requests.OK, b.Requests.OK) >= needed {
			return describeChange(r, c), Overloaded(b.Level) && !Overloaded(a.Level)
		}
	}
	return "", false
}

func comparisonCertainty(r *results.Comparison, outcome results.Outcome) string {
	switch {
	case outcome == results.Unmeasured:
		return ""
	case outcome == results.Undecided:
		return "no: longer runs decide more"
	case r.BasePredicted || r.NewPredicted:
		return "no: a predicted side comes from a model, whose own error is left out"
	case r.Design == results.SingleRuns:
		return "not fully: with one run a side, the noise between runs is unknown"
	case outcome == results.Passed && r.Count(results.Unclear) > 0:
		return "not of the undecided metrics; longer runs decide more"
	case r.Design == results.Alternating:
		return fmt.Sprintf("yes, on %d turns each", r.Blocks)
	}
	return fmt.Sprintf("yes, on %d runs against %d", r.NewRuns, r.BaseRuns)
}
