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

// PlacedWarning has the load at which it was given, as " at concurrency 8", unless every load had the same.
type PlacedWarning struct {
	results.Warning
	Where string
}

// Subject goes before its message.
func (w PlacedWarning) Subject() string { return WarningName(w.Warning) + w.Where }

func (w PlacedWarning) String() string { return w.Subject() + ": " + w.Message }

// Warnings tells each kind once, for the last level that had it.
func Warnings(run *results.Run) (all []PlacedWarning) {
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
			all, told[warning.Code] = append(all, PlacedWarning{Warning: warning}), true
		}
	}
	for _, l := range slices.Backward(levels) {
		for _, warning := range l.Warnings {
			lacksIt := func(other *results.Level) bool { return !slices.Contains(other.Warnings, warning) }
			if !told[warning.Code] {
				where := human.When(slices.ContainsFunc(run.Levels, lacksIt), " at %s", l.Load)
				all = append(all, PlacedWarning{warning, where})
			}
			told[warning.Code] = true
		}
	}
	return all
}
