// Package compare says whether a change helped, metric by metric, beyond noise.
package compare

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The verdicts.
const (
	Better    = "better"
	Worse     = "worse"
	Same      = "same" // the whole interval is inside the threshold
	Undecided = "undecided"
)

// Report is the outcome.
type Report struct {
	Kind      string  `json:"kind"`
	Format    int     `json:"format"`
	Base      string  `json:"base"`
	New       string  `json:"new"`
	Threshold float64 `json:"threshold"`
	// Notes are reasons for caution, such as differences that were forced.
	Notes   []string `json:"notes"`
	Changes []Change `json:"changes"`
}

// Change is one metric of one level. Ratio is new over base; a nil bound is unbounded.
type Change struct {
	Level   int      `json:"level"`
	Metric  string   `json:"metric"`
	Ratio   *float64 `json:"ratio"`
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Verdict string   `json:"verdict"`
	Load    string   `json:"load"`
	Base    *float64 `json:"base"`
	New     *float64 `json:"new"`
}

// Count is the number of changes with a verdict.
func (r *Report) Count(verdict string) (n int) {
	for _, c := range r.Changes {
		if c.Verdict == verdict {
			n++
		}
	}
	return n
}

// Side is one of the two runs.
type Side struct {
	*results.Run
	Records func(visit func(*stats.Record)) error
}

// Differences names what makes two runs unlike, other than the server.
func Differences(base, next *results.Run) (found []string) {
	differ := func(what string, a, b any) {
		if !reflect.DeepEqual(a, b) {
			found = append(found, fmt.Sprintf("%s (%v against %v)", what, a, b))
		}
	}
	differ("simulated", base.Method.Simulated, next.Method.Simulated)
	differ("the share of the load", shareOf(&base.Method), shareOf(&next.Method))
	differ("the number of levels", len(base.Levels), len(next.Levels))
	for i := range min(len(base.Levels), len(next.Levels)) {
		a, b := base.Levels[i].Load, next.Levels[i].Load
		if differ("the load", a.String(), b.String()); a.String() == b.String() {
			differ("--arrivals", a.Arrivals, b.Arrivals)
			differ("--max-rate", a.MaxRate, b.MaxRate)
			differ("the stages", a.Stages, b.Stages)
			differ("the replay", a.Trace, b.Trace)
		}
	}
	differ("the number of classes", len(base.Method.Workload), len(next.Method.Workload))
	for i := range min(len(base.Method.Workload), len(next.Method.Workload)) {
		a, b := base.Method.Workload[i], next.Method.Workload[i]
		differ("a class's weight", a.Weight, b.Weight)
		differ("--prompt-tokens", cmp.Or(a.PromptTokens, "a file's"), cmp.Or(b.PromptTokens, "a file's"))
		differ("--output-tokens", cmp.Or(a.OutputTokens, "a file's"), cmp.Or(b.OutputTokens, "a file's"))
		differ("--prefix-tokens", a.PrefixTokens, b.PrefixTokens)
		differ("--prefixes", a.Prefixes, b.Prefixes)
		differ("--turns", cmp.Or(a.Turns, "1"), cmp.Or(b.Turns, "1"))
		differ("--think-time", a.ThinkTime.Seconds(), b.ThinkTime.Seconds())
		differ("--unique", a.Unique, b.Unique)
		if a.Digest != b.Digest {
			found = append(found, fmt.Sprintf("the file's rows (%s against %s)", cmp.Or(a.File, "none"), cmp.Or(b.File, "none")))
		}
	}
	compact := func(run *results.Run) string {
		return cmp.Or(strings.Join(strings.Fields(string(run.Method.ExtraBody)), ""), "none")
	}
	differ("--extra-body", compact(base), compact(next))
	return slices.Compact(found)
}

func shareOf(m *results.Method) string {
	switch {
	case m.Whole():
		return "all"
	case m.Shard != nil:
		return fmt.Sprintf("1 of %d shards", m.Shard.Count)
	}
	return fmt.Sprintf("%d whole shards of %d", m.Merged.Count-len(m.Merged.Missing)-len(m.Merged.Interrupted), m.Merged.Count)
}

// Compare pairs the levels in order. slos, if any, replace those saved in the two runs.
func Compare(base, next Side, threshold float64, slos []string) (*Report, error) {
	r := &Report{Kind: "compare", Format: results.Format, Base: base.Label, New: next.Label, Threshold: threshold, Notes: []string{}, Changes: []Change{}}
	for _, difference := range Differences(base.Run, next.Run) {
		r.Notes = append(r.Notes, "The runs differ in "+difference+".")
	}
	goals, err := goalsOf(slos, base.Run, next.Run)
	if err != nil {
		return nil, err
	}
	before, err := read(base, goals)
	if err != nil {
		return nil, err
	}
	after, err := read(next, goals)
	if err != nil {
		return nil, err
	}
	levels := min(len(before), len(after))
	// The chance of a false alarm is shared among all the comparisons.
	alpha := 0.05 / float64(max(1, levels)*(len(quantiles)+2+len(goals)))
	for i := range levels {
		a, b := before[i], after[i]
		add := func(metric string, e estimate, higherIsBetter bool) {
			if e.base != nil || e.next != nil {
				r.Changes = append(r.Changes, e.change(i, b.Load.String(), metric, threshold, higherIsBetter))
			}
		}
		for q, quantile := range quantiles {
			add(fmt.Sprintf("%s.p%v", quantile.name, quantile.p), percentileRatio(a, b, q, alpha), false)
		}
		if a.Load.Mode == results.Closed { // in an open loop, the arrivals set the throughput
			add("throughput.output_tokens_per_s", throughputRatio(a, b, alpha), true)
		}
		add("error_share", errorRatio(a, b, alpha), false)
		for g, goal := range goals {
			add("attainment("+goal.String()+")", attainmentRatio(a.trackers[g].Result(false), b.trackers[g].Result(false), alpha), true)
		}
		r.Notes = append(r.Notes, cautions(a.Level, b.Level)...)
	}
	if base.Interrupted || next.Interrupted || base.Error+next.Error != "" {
		r.Notes = append(r.Notes, "A run ended early.")
	}
	return r, nil
}

type goal struct {
	slo.Objective
	class string
}

func (g goal) String() string { return strings.TrimPrefix(g.class+": ", ": ") + g.Objective.String() }

func goalsOf(slos []string, runs ...*results.Run) (goals []goal, err error) {
	classes := []results.Class{{SLOs: slos}}
	for _, run := range runs {
		if slos == nil {
			classes = append(append(classes, results.Class{SLOs: run.Method.SLOs}), run.Method.Workload...)
		}
	}
	for _, class := range classes {
		for _, text := range class.SLOs {
			g := goal{class: class.Name}
			if g.Objective, err = slo.Parse(text); err != nil {
				return nil, err
			}
			if !slices.Contains(goals, g) {
				goals = append(goals, g)
			}
		}
	}
	return goals, nil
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
