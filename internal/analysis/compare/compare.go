// Package compare says whether a change helped, metric by metric, beyond noise.
//
// It takes the ratio of new to base, with a confidence interval, and calls a metric better or worse
// only if the whole interval lies beyond a threshold. The intervals allow for requests that wait
// alike (see bins.Series). They assume that the server did not drift between the two runs.
package compare

import (
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Side is one of the two runs.
type Side struct {
	*results.Run
	Records func(visit func(*stats.Record)) error
}

// Compare pairs the levels in order. slos, if any, replace those saved in the two runs.
func Compare(base, next Side, threshold float64, slos []results.SLO) (*results.Comparison, error) {
	r := &results.Comparison{
		Kind: "compare", Format: results.Format, Base: base.Label, New: next.Label, Threshold: threshold,
		Notes: []string{}, Changes: []results.Change{},
	}
	for _, difference := range results.Differences(base.Run, next.Run) {
		r.Notes = append(r.Notes, "The runs differ in "+difference+".")
	}
	goals := goalsOf(slos, base.Run, next.Run)
	before, err := read(base, goals)
	if err != nil {
		return nil, err
	}
	after, err := read(next, goals)
	if err != nil {
		return nil, err
	}
	levels := min(len(before), len(after))
	// The 5% chance of a false alarm is shared among all the comparisons (Bonferroni's correction).
	const throughputAndErrors = 2
	alpha := 0.05 / float64(max(1, levels)*(len(quantiles)+throughputAndErrors+len(goals)))
	for i := range levels {
		a, b := before[i], after[i]
		add := func(c results.Change, e estimate, higherIsBetter bool) {
			if e.base != nil || e.next != nil {
				c.Level, c.Load = i, b.Load.String()
				r.Changes = append(r.Changes, e.judge(c, threshold, higherIsBetter))
			}
		}
		for q, quantile := range quantiles {
			m := metrics[quantile.metric]
			c := results.Change{Metric: fmt.Sprintf("%s.p%v", m.key, quantile.p), Name: fmt.Sprintf("%s p%v", m.name, quantile.p), Unit: results.Milliseconds}
			add(c, percentileRatio(a, b, q, alpha), false)
		}
		if a.Load.Mode == results.Closed { // in an open loop, the arrivals set the throughput
			add(results.Change{Metric: "throughput.output_tokens_per_s", Name: "Tokens/s", Unit: results.PerSecond}, throughputRatio(a, b, alpha), true)
		}
		add(results.Change{Metric: "error_share", Name: "Errors", Unit: results.Share}, errorRatio(a, b, alpha), false)
		for g, goal := range goals {
			c := results.Change{Metric: "attainment(" + goal.String() + ")", Name: goal.String(), Unit: results.Share}
			add(c, attainmentRatio(a.trackers[g].Result(false), b.trackers[g].Result(false), alpha), true)
		}
		r.Notes = append(r.Notes, cautions(a.Level, b.Level)...)
	}
	if base.Interrupted || next.Interrupted || base.Error+next.Error != "" {
		r.Notes = append(r.Notes, "A run ended early.")
	}
	return r, nil
}

// goalsOf lists the given SLOs or, without any, those of either run.
func goalsOf(slos []results.SLO, base, next *results.Run) (goals []results.Goal) {
	all := slices.Concat(base.Method.Goals(), next.Method.Goals())
	if slos != nil {
		all = (&results.Method{SLOs: slos}).Goals()
	}
	for _, goal := range all {
		if !slices.Contains(goals, goal) {
			goals = append(goals, goal)
		}
	}
	return goals
}

func cautions(a, b *results.Level) (notes []string) {
	for _, w := range slices.Concat(a.Warnings, b.Warnings) {
		if slices.Contains([]string{"client_limited", "backlog", "buffered", "cache_hits", "prompt_truncated", "short_output"}, w.Code) {
			notes = append(notes, fmt.Sprintf("At %s, a run warned of %s, which can distort the comparison.", b.Load, w.Code))
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
