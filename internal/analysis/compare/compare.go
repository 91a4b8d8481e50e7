package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Run is a run together with its records.
type Run struct {
	*results.Run
	Records func(visit func(*stats.Record)) error
}

// Options say what to compare, and what counts as a regression.
type Options struct {
	Threshold float64
	// Gates, if any, are the only metrics that can fail the comparison.
	Gates []Selector
	// Forced says that the user knows of any difference in the runs' work.
	Forced bool
}

// pairing is what the two sides measured at one load: a sample for each run, or for each block.
type pairing struct {
	base, next []*sample
	design     string
	// alpha is each metric's share of the risk of a false alarm.
	alpha, threshold float64
	// sameChance says that a side's runs all repeat one draw of arrivals and lengths, and the other side's another.
	sameChance bool
}

// Compare pairs the loads in order. Each side needs at least one run, and all must have the same SLOs.
func Compare(base, next []Run, o Options) (*results.Comparison, error) {
	r := &results.Comparison{
		Kind: "compare", Format: results.Format, Base: base[0].Label, New: next[0].Label, Threshold: o.Threshold,
		Design: designOf(base, next), BaseRuns: len(base), NewRuns: len(next), Changes: []results.Change{},
	}
	r.BasePredicted, r.NewPredicted = base[0].Method.Predicted, next[0].Method.Predicted
	for _, side := range [][]Run{base, next} {
		if slices.ContainsFunc(side, func(run Run) bool { return run.Method.Predicted != side[0].Method.Predicted }) {
			return nil, fmt.Errorf("the runs of %q are partly predicted and partly measured, and cannot be pooled; "+
				"give each kind its own --label", side[0].Label)
		}
	}
	r.Unfinished = slices.ContainsFunc(next, endedEarly)
	goals := base[0].Method.Goals()
	all := rows(&base[0].Method, goals)
	// Each side's samples, by class and then by load.
	before, after := map[string][][]*sample{}, map[string][][]*sample{}
	for _, row := range all {
		if _, isRead := before[row.class]; isRead {
			continue
		}
		var baseErr, nextErr error
		before[row.class], baseErr = readLoads(base, goals, row.class)
		after[row.class], nextErr = readLoads(next, goals, row.class)
		if err := cmp.Or(baseErr, nextErr); err != nil {
			return nil, err
		}
	}
	loads := min(len(before[""]), len(after[""]))
	gating := slices.DeleteFunc(slices.Clone(all), func(row row) bool { return !row.chosen(o.Gates) })

	replies := judge.CompareReplies(documents(base), documents(next), 1)
	var notes []string
	for i := range loads {
		p := pairing{
			base: before[""][i], next: after[""][i], design: r.Design,
			threshold: o.Threshold, sameChance: sameChance(base, next),
		}
		// These are blocks that did not alternate with each other.
		if r.Design == results.SingleRuns && len(p.base)+len(p.next) > 2 {
			p.design = results.RepeatedRuns
		} else if r.Design == results.Alternating {
			r.Blocks = max(r.Blocks, min(len(p.base), len(p.next)))
		}
		// The 5% chance of a false alarm is shared among all the comparisons that gate (Bonferroni's correction).
		p.alpha = 0.05 / float64(loads*max(1, len(gating)))
		for _, row := range all {
			part := p
			part.base, part.next = before[row.class][i], after[row.class][i]
			e := row.estimate(part)
			if e.base != nil || e.next != nil {
				c := row.Change
				c.Level, c.Load, c.Gates = i, p.next[0].Load.String(), row.chosen(o.Gates)
				r.Changes = append(r.Changes, e.judge(c, o.Threshold, row.higherIsBetter))
			}
		}
		if i < len(replies) && replies[i] != nil {
			c := qualityChange(replies[i])
			c.Level, c.Load = i, p.next[0].Load.String()
			c.Gates = row{Selector: Selector{family: qualityFamily}}.chosen(o.Gates)
			r.Changes = append(r.Changes, c)
		}
		notes = append(notes, p.cautions()...)
	}
	r.Notes = slices.Concat([]string{}, generalNotes(r, base, next), notes)
	r.Answer = judge.Comparison(r, documents(base), documents(next), o.Forced)
	return r, nil
}

func endedEarly(r Run) bool { return r.Interrupted || r.Error != "" }

func designOf(base, next []Run) string {
	switch {
	case len(base)+len(next) > 2:
		return results.RepeatedRuns
	case base[0].Method.PairID != "" && base[0].Method.PairID == next[0].Method.PairID:
		return results.Alternating
	}
	return results.SingleRuns
}

func sameChance(base, next []Run) bool {
	oneSeed := func(runs []Run) bool {
		return !slices.ContainsFunc(runs, func(r Run) bool { return r.Method.Seed != runs[0].Method.Seed })
	}
	return oneSeed(base) && oneSeed(next) && base[0].Method.Seed != next[0].Method.Seed
}

// readLoads gathers, for each load, the samples of all of a side's runs and blocks.
// class, if set, leaves out the others.
func readLoads(runs []Run, goals []results.Goal, class string) (loads [][]*sample, _ error) {
	for _, run := range runs {
		if class != "" {
			run = run.only(class)
		}
		samples, err := read(run, goals)
		if err != nil {
			return nil, err
		}
		load := -1
		for _, s := range samples {
			if s.Block <= 1 || load < 0 {
				load++
			}
			if load == len(loads) {
				loads = append(loads, nil)
			}
			loads[load] = append(loads[load], s)
		}
	}
	return loads, nil
}

func documents(runs []Run) (all []*results.Run) {
	for _, run := range runs {
		all = append(all, run.Run)
	}
	return all
}

func generalNotes(r *results.Comparison, base, next []Run) (notes []string) {
	runs := slices.Concat(base, next)
	differences := judge.DifferencesAmong(documents(runs))
	replies := judge.UnlikeReplies(documents(base), documents(next))
	if replies != "" {
		differences = append(differences, replies)
	}
	for _, difference := range differences {
		notes = append(notes, "The runs differ in "+difference+".")
	}
	if slices.ContainsFunc(runs, endedEarly) {
		notes = append(notes, "A run ended early. Run it again.")
	}
	checked := func(r Run) bool {
		return slices.ContainsFunc(r.Levels, func(l *results.Level) bool { return l.Quality != nil })
	}
	if !r.BasePredicted && !r.NewPredicted && slices.ContainsFunc(base, checked) != slices.ContainsFunc(next, checked) {
		notes = append(notes, "Only one side has counts of bad replies. Measure the other again.")
	}
	if r.BasePredicted || r.NewPredicted {
		notes = append(notes, "A predicted side's ranges leave out the model's error. Measure it.")
	} else if r.Design == results.SingleRuns {
		notes = append(notes, "With one run a side, noise can pass for a change. Use --repeat 5.")
	}
	return notes
}

func (p pairing) cautions() (notes []string) {
	distorting := []results.WarningCode{
		results.WarningClientLimited, results.WarningBacklog, results.WarningBuffered, results.WarningCacheHits,
		results.WarningPromptTruncated, results.WarningShortOutput, results.WarningDisturbed,
	}
	load := p.next[0].Load
	for _, s := range slices.Concat(p.base, p.next) {
		for _, w := range s.Warnings {
			if slices.Contains(distorting, w.Code) {
				notes = append(notes, fmt.Sprintf("At %s, a run warned of %s. Fix that first.",
					load, w.Code))
			}
		}
		if len(s.Turns) > 1 && s.Task == nil && s.Block > 0 {
			notes = append(notes, fmt.Sprintf("At %s, no conversation ended in a block. Run longer.", load))
		}
		if p.design == results.SingleRuns && s.drift(itl) > p.threshold {
			notes = append(notes, fmt.Sprintf("At %s, speed drifted within a run. Use --repeat 5.", load))
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
