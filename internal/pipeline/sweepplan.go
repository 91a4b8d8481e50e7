package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
)

// This file says what a sweep will do, and how long that will take.

func roughly(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return fmt.Sprintf("%.0f s", max(1, d.Seconds()))
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}

// duration gives the least and the most that a variant's load lasts. known is false if only the server's speed decides.
func (j *SweepJob) duration(v *variant) (least, most time.Duration, known bool) {
	s := v.scenario
	if s.Searching {
		return 0, j.Budget, true
	}
	for _, load := range s.Loads() {
		plan := level.Plan{Load: load, Limit: s.Limit, MinTime: *cmp.Or(s.MinTime, new(results.DefaultMinTime))}
		low, high := plan.Deadline(), plan.Deadline()
		switch {
		case s.Limit.Requests > 0 && load.Rate != nil:
			low = time.Duration(float64(s.Limit.Requests) / *load.Rate * float64(time.Second))
			low = min(low, cmp.Or(high, low))
			high = low
		case s.Limit.Requests > 0 || s.Settle:
			low = 0
		case s.Limit.Duration == 0 && load.Stages == nil:
			low = plan.MinTime
		}
		if high == 0 {
			return 0, 0, false
		}
		least, most = least+low, most+high
	}
	return least, most, true
}

func (j *SweepJob) expectedTime(turns []turn) string {
	var least, most time.Duration
	for _, t := range turns {
		low, high, known := j.duration(t.variant)
		if !known {
			return "The expected time depends on the server's speed, and is shown after the first run"
		}
		least, most = least+low, most+high
	}
	switch {
	case least == 0:
		return "Expected time: at most " + roughly(most)
	case roughly(least) == roughly(most):
		return "Expected time: about " + roughly(most)
	}
	return "Expected time: " + roughly(least) + " to " + roughly(most)
}

func (j *SweepJob) listPlan(turns []turn, each string) string {
	rounds := max(1, j.Scenario.Repeat)
	text := "Plan: " + human.Counted(len(j.variants), "variant")
	if rounds > 1 {
		text += fmt.Sprintf(", %d times over", rounds)
	}
	done := rounds*len(j.variants) - len(turns)
	if done > 0 {
		text += fmt.Sprintf(" (%s done before)", human.Counted(done, "run"))
	}
	text += ". Each " + each + ". " + j.expectedTime(turns)
	if j.variants[0].command != nil {
		text += ", plus each server's start"
	}
	return text + "."
}

// plan is one line, or in full a line more for each variant.
func (j *SweepJob) plan(turns []turn, full bool) string {
	each := "searches for its capacity" + human.When(j.Sweep.TotalBudget > 0, " for %s", roughly(j.Budget))
	s := j.variants[0].scenario
	if !s.Searching {
		var loads []string
		for _, load := range s.Loads() {
			loads = append(loads, load.String())
		}
		each = "runs " + strings.Join(loads, ", ")
		if slices.ContainsFunc(j.variants, func(v *variant) bool { return !v.scenario.Loads()[0].Same(s.Loads()[0]) }) {
			each = "runs its own load"
		}
	}
	text := j.listPlan(turns, each)
	if j.doc.Search != nil {
		text = j.searchPlan(each) + human.When(full, " These have every value between them:")
	}
	if !full {
		return text
	}
	for _, v := range j.variants {
		text += "\n" + v.Name
		if v.command != nil {
			text += ": " + human.PrintableCommand(j.shownCommand(v, portPlaceholder))
		}
	}
	return text + "\n"
}
