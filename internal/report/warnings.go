package report

import (
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// WarningName is a warning's code, except where that is a statistician's word.
func WarningName(w results.Warning) string {
	if w.Code == results.WarningLeftOut {
		return "requests left out"
	}
	return string(w.Code)
}

// Warnings tells each kind once, for the last level that had it.
func Warnings(run *results.Run) (texts []string) {
	levels := run.Levels
	if run.Capacity != nil {
		levels = BracketLevels(run)
		if run.Capacity.Binding == results.TrialRateLimit { // that trial was meant to be turned away
			levels = levels[:min(1, len(levels))]
		}
	}
	told := map[results.WarningCode]bool{}
	if run.Capacity != nil {
		for _, warning := range run.Capacity.Warnings {
			texts, told[warning.Code] = append(texts, string(warning.Code)+": "+warning.Message), true
		}
	}
	for _, l := range slices.Backward(levels) {
		for _, warning := range l.Warnings {
			if !told[warning.Code] {
				where := human.When(len(run.Levels) > 1, " at %s", l.Load)
				texts = append(texts, WarningName(warning)+where+": "+warning.Message)
			}
			told[warning.Code] = true
		}
	}
	return texts
}
