package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file words the answer of a sweep whose variants have been ranked.

func ofSweep(s *results.Sweep, groups [][]*entry) *results.Answer {
	all := slices.Concat(groups...)
	some := func(is func(*entry) bool) bool { return slices.ContainsFunc(all, is) }
	if s.Search != nil {
		s.Search.Gain = nil
	}
	var a *results.Answer
	switch {
	case all == nil:
		a = Finding{results.Unmeasured, "no variant could be measured"}.answer()
	case some((*entry).canRank) && len(groups) > 1:
		a = ofGroups(s, groups)
	case some((*entry).canRank):
		a = ofWinner(s, ranked(all))
	case some(func(e *entry) bool { return e.outcome <= results.Undecided }):
		const why = "no variant was shown to meet the SLOs with the work that was asked for"
		a = Finding{results.Undecided, why}.answer()
	case some(func(e *entry) bool { return e.badReplies }):
		a = Finding{results.Missed, "no variant both kept its replies sound and met the SLOs"}.answer()
	default:
		a = Finding{results.Missed, "no variant met the SLOs at any load"}.answer()
	}

	var unranked []string
	var warnings []results.Warning
	for _, e := range all {
		// A search is bound to try poor ones, so it names only those that would otherwise have won.
		outdone := some(func(other *entry) bool { return other.canRank() && other.score.value >= e.score.value })
		if !e.canRank() && (s.Search == nil || !outdone) {
			unranked = append(unranked, e.Name+": "+e.Reason)
		}
		for _, run := range e.runs {
			if run.Capacity != nil && e.Rank != nil && *e.Rank == 1 {
				warnings = append(warnings, run.Capacity.Warnings...)
			}
		}
	}
	for _, v := range s.Variants {
		if v.Error != "" && s.Search == nil {
			unranked = append(unranked, v.Name+": it could not be measured")
		}
	}
	const mostUnranked = 3
	for i, text := range unranked {
		if i == mostUnranked {
			a.Add("No rank", fmt.Sprintf("and %d more", len(unranked)-i))
			break
		}
		a.Add("No rank", text)
	}
	if s.Search != nil {
		addSearch(a, s)
	}
	if len(groups) == 1 && some((*entry).canRank) {
		a.Add("Sure?", rankingCertainty(s, ranked(all)))
	}
	addOutOfTime(a, s)
	addDoubts(a, warnings)
	if s.Interrupted {
		a.Lines = slices.Insert(a.Lines, 0, results.Line{Label: "So far", Text: a.Headline.Text})
		a.Headline = results.Line{Label: "INTERRUPTED", Text: "add --resume to go on"}
		a.Outcome, a.Unfinished = max(a.Outcome, results.Undecided), true
	}
	return a
}

// addOutOfTime keeps a sweep that its budget cut short from passing for a whole one.
func addOutOfTime(a *results.Answer, s *results.Sweep) {
	notRun := func(v results.Variant) bool { return v.Outcome == results.VariantPending }
	which := "every variant"
	switch {
	case s.Budget == 0 || s.Interrupted:
		return
	case hadNoRival(s):
		which = "a second variant"
	case !slices.ContainsFunc(s.Variants, notRun) && len(s.Variants) > 0:
		return
	}
	a.Add("Cut short", "the time ran out before "+which+" was measured; raise --total-budget, and add --resume")
	a.Outcome, a.ClaimsNothing = max(a.Outcome, results.Undecided), false
}

func (e *entry) describeScore(s *results.Sweep) string {
	if e.Score == nil {
		return "no good request"
	}
	text := fmt.Sprintf("a %s of %s %s", s.RankedBy, human.Number(*e.Score), s.Unit)
	if e.Predicted {
		text += " (predicted)"
	}
	return text
}

func names(entries []*entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Name)
	}
	return all
}

// firstRank cuts the winners from the rest of an order.
func firstRank(order []*entry) (winners, rest []*entry) {
	n := slices.IndexFunc(order, func(e *entry) bool { return *e.Rank > 1 })
	if n < 0 {
		return order, nil
	}
	return order[:n], order[n:]
}

func ofWinner(s *results.Sweep, order []*entry) *results.Answer {
	winners, rest := firstRank(order)
	best := winners[0]
	a := newAnswer(results.Passed, "WINNER", best.Name+", with "+best.describeScore(s))
	if len(winners) > 1 {
		others := listed(names(winners[1:]), "; ")
		if s.Search != nil && len(winners) > 2 { // its names are long, and its table has them
			others = fmt.Sprintf("%d others", len(winners)-1)
		}
		a.Headline.Label = "TIE"
		a.Headline.Text += ", cannot be told apart from " + others
	}
	if *best.Verdict != results.Passed && best.runs[0].Capacity == nil {
		a.Add("Only at", fmt.Sprintf("%s; %s", best.Best.Load, best.Reason))
	}
	if s.Search != nil {
		addGain(a, s, order)
	}
	if rest == nil || s.Search != nil {
		return a
	}
	switch next := rest[0]; {
	case next.failsSomewhere() && !best.failsSomewhere():
		a.Add("Next", fmt.Sprintf("%s has %s at %s, but %s",
			next.Name, next.describeScore(s), next.Best.Load, next.Reason))
	case s.RankedBy == results.ByCost:
		a.Add("Next", fmt.Sprintf("it costs %s less than %s",
			human.Percent(1-next.score.value/best.score.value), next.Name))
	case next.score.value > 0:
		a.Add("Next", fmt.Sprintf("it has %.0f%% more than %s", 100*(best.score.value/next.score.value-1), next.Name))
	}
	return a
}

// ofGroups answers a sweep over loads or workloads. Lighter work is quicker, and that makes it no better.
func ofGroups(s *results.Sweep, groups [][]*entry) *results.Answer {
	var settings []string
	for _, group := range groups[1:] {
		for _, difference := range Differences(groups[0][0].runs[0], group[0].runs[0]) {
			if name, _, _ := strings.Cut(difference, " ("); !slices.Contains(settings, name) {
				settings = append(settings, name)
			}
		}
	}
	a := newAnswer(results.Passed, "MEASURED",
		fmt.Sprintf("%d kinds of work, which differ in %s, and so are not ranked against each other",
			len(groups), listed(settings, ", ")))
	a.ClaimsNothing = true
	const mostShown = 6
	for _, group := range groups {
		order := ranked(group)
		if len(group) == 1 || len(order) == 0 {
			continue
		}
		if len(a.Lines) == mostShown {
			a.Add("Best", "the table has the rest")
			break
		}
		winners, _ := firstRank(order)
		a.Add("Best", listed(names(winners), " ties with ")+", with "+winners[0].describeScore(s))
	}
	return a
}

func rankingCertainty(s *results.Sweep, order []*entry) string {
	best := order[0]
	winners, _ := firstRank(order)
	switch run := best.runs[0]; {
	case s.Search != nil && doubtOfLuck(s, order) != "":
		return doubtOfLuck(s, order)
	case s.Search != nil && len(winners) > 1:
		return fmt.Sprintf("not of which of them is best, though the first was measured %d times", best.Runs)
	case len(winners) > 1:
		return "no: longer runs or --repeat may separate them"
	case best.Predicted:
		return "no: its capacity is a model's; raise --budget to measure it"
	case run.Capacity != nil && run.Capacity.Outcome != results.Found:
		return "not of its capacity, which is only the most that was shown in time; raise --budget"
	case s.Search != nil && (run.Capacity != nil || brevity(&run.Method, run.Levels...) == ""):
		return fmt.Sprintf("yes, among those tried: it was measured %d times", best.Runs)
	case s.Search == nil && len(best.runs) > 1:
		return fmt.Sprintf("yes, on %d runs each", len(best.runs))
	case run.Capacity == nil && brevity(&run.Method, run.Levels...) != "":
		return "no: " + brevity(&run.Method, run.Levels...)
	}
	return "on one run each; --repeat shows how much runs differ"
}
