package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// headline is the run's verdict in a sentence; empty if there is nothing to judge and nothing went wrong.
func headline(run *results.Run) string {
	if run.InProgress {
		return "STILL RUNNING: these are the figures so far, and there is no verdict yet."
	}
	if run.Method.Predicted {
		return predictedHeadline(run)
	}
	result, reason := run.Verdict()
	judged, conclusive := false, true
	for _, l := range run.Levels {
		for _, v := range l.Verdicts() {
			judged, conclusive = true, conclusive && v.Conclusive
		}
	}
	passed := "PASS: every SLO was met"
	if run.Interrupted {
		passed = "Until then, every SLO was met"
	}
	text := map[results.Outcome]string{
		results.Passed:     when(judged, "%s%s.", passed, when(!conclusive, ", though not conclusively")),
		results.Undecided:  "UNDECIDED: " + reason + ".",
		results.Missed:     "FAIL: " + reason + ".",
		results.Unmeasured: "NOT MEASURED: " + reason + ".",
	}[result]
	if i := slices.IndexFunc(run.Levels, growing); i >= 0 && judged && result == results.Passed {
		text += fmt.Sprintf(" But the backlog was growing at %s, so the server cannot keep that up.", run.Levels[i].Load)
	}
	if run.Capacity != nil {
		text = join(" ", when(result != results.Passed, "%s", text), capacityAnswer(run))
	}
	return join(" ", when(run.Interrupted, "INTERRUPTED: these figures cover only part of the run."), text,
		when(text != "" && result != results.Unmeasured, "%s", brevity(run, result)))
}

// brevity says how short a time the verdict rests on, if that is under the least.
func brevity(run *results.Run, result results.Outcome) string {
	levels := run.Levels
	if run.Capacity != nil && run.Capacity.Basis == results.Predicted {
		return ""
	} else if run.Capacity != nil {
		levels = bracketLevels(run)
		levels = levels[:min(1, len(levels))]
	}
	shortest := math.Inf(1)
	for _, l := range levels {
		shortest = min(shortest, l.Duration)
	}
	// A level's duration leaves out the wait for its first arrival.
	if shortest >= 0.9*run.Method.LeastTime().Seconds() {
		return ""
	}
	return fmt.Sprintf("This rests on only %s of load%s.", human.Ms(1000*shortest),
		when(result == results.Passed, ", and says nothing of what happens more rarely than that"))
}
