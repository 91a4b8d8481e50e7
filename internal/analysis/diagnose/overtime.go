package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file finds what happened during a part of a level, which its totals hide.

// longestPause is in ms, and 0 if no request stood still for a reason that is not known.
func longestPause(l level) float64 {
	f := l.Evidence.Breakdown
	if l.Diagnosis.Cause == results.CausePreemption || l.Diagnosis.Cause == results.CauseStalls {
		return 0
	}
	// A late start is a pause only if it is the exception. Otherwise it is a queue, or a TTFT that always varies.
	const mostHeldUp, timesUsual = 1.0 / 3, 5
	exceptional := share(f.HeldUp.Count, f.Requests) <= mostHeldUp && f.HeldUp.Longest > timesUsual*value(l.TTFT.P50)
	longest := f.Paused.Longest
	if exceptional && l.Little.Verdict != stats.Violated {
		longest = max(longest, f.HeldUp.Longest)
	}
	if value(l.Stall.Max) > longest/2 { // it was this process that stood still
		return 0
	}
	return longest
}

// stagedBacklog says in which stage a backlog built up, and what became of it; empty if none did.
func stagedBacklog(l *results.Level) string {
	wait := func(stage results.Part) stats.Summary {
		if stage.TTFT.Count > 0 {
			return stage.TTFT
		}
		return stage.E2E
	}
	calmest := math.Inf(1)
	for _, stage := range l.Stages {
		calmest = min(calmest, *cmp.Or(wait(stage).P95, &calmest))
	}
	// A stage that is too short for Little's law still shows a backlog, if its requests waited ever longer.
	const timesCalm = 3
	grew := slices.IndexFunc(l.Stages, func(stage results.Part) bool {
		piledUp := value(wait(stage).P50) > timesCalm*calmest &&
			value(wait(stage).Max) > timesCalm*value(wait(stage).Min)
		return stage.Little.Verdict == stats.Violated || stage.Little.Verdict == stats.TooShort && piledUp
	})
	if grew < 0 {
		return ""
	}
	text := fmt.Sprintf("a backlog in the stage %q", l.Stages[grew].Name)
	last := len(l.Stages) - 1
	for last > grew && l.Stages[last].Requests.Sent == 0 {
		last--
	}
	switch final := l.Stages[last]; {
	case grew == len(l.Stages)-1 || l.Little.Verdict == stats.Violated && final.Little.Verdict == stats.Violated:
		return text + ", and the queue was still growing at the end"
	case last > grew && value(wait(final).Min) > value(wait(l.Stages[grew]).Max)/timesCalm:
		return text + ", which had not yet cleared at the end"
	}
	return text + ", which then cleared"
}
