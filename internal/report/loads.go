package report

import (
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Offered is a level's rate or its users; nil for a trace or stages.
func Offered(l results.Load) *float64 {
	if l.Mode == results.Closed && l.Concurrency != nil {
		return new(float64(*l.Concurrency))
	}
	return l.Rate
}

// LoadName is a load in a word or two.
func LoadName(l results.Load) string {
	switch {
	case Offered(l) == nil:
		return l.String()
	case l.Mode == results.Closed:
		return human.Counted(*l.Concurrency, "user")
	}
	return shortLoad(l)
}

func shortLoad(l results.Load) string {
	if l.Rate == nil {
		return human.Maybe(l.Concurrency, human.Count)
	}
	return human.Number(*l.Rate) + "/s" + human.IfKnown(l.Concurrency, human.Count, " ≤%s")
}

// WorkUnit is that of [stats.Throughput.Work] in these levels.
func WorkUnit(levels []*results.Level) string {
	onlyBatches := func(l *results.Level) bool { return l.Throughput.Inputs != nil && l.Tokens.Output == 0 }
	if slices.ContainsFunc(levels, onlyBatches) {
		return "inputs/s"
	}
	return "tok/s"
}
