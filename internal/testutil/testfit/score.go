// Package testfit holds predictions against measurements, for studies.
package testfit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/results"
)

// Figures are the latencies of a level that a study scores.
func Figures(l *results.Level) results.Figures {
	return l.Pick(results.TTFTP50, results.TTFTP95, results.ITLP50)
}

// Score gathers the errors of predictions, by figure.
type Score struct {
	errors, widths map[results.Figure][]float64
	inside         map[results.Figure]int
}

// Add scores a predicted level.
func (s *Score) Add(predicted *results.Level, measured results.Figures) {
	for key, value := range measured {
		s.AddFigure(key, Figures(predicted)[key], predicted.Ranges[key], value)
	}
}

// AddFigure scores one prediction.
func (s *Score) AddFigure(key results.Figure, predicted float64, within results.Range, measured float64) {
	if s.errors == nil {
		s.errors, s.widths = map[results.Figure][]float64{}, map[results.Figure][]float64{}
		s.inside = map[results.Figure]int{}
	}
	s.errors[key] = append(s.errors[key], math.Abs(predicted/measured-1))
	s.widths[key] = append(s.widths[key], (within[1]-within[0])/2/predicted)
	if within[0] <= measured && measured <= within[1] {
		s.inside[key]++
	}
}

func quantile(values []float64, share float64) float64 {
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)))]
}

// Error is a quantile of the errors, which are relative to the measurement.
func (s *Score) Error(key results.Figure, share float64) float64 {
	return quantile(s.errors[key], share)
}

// Within is the share of the predictions that erred by less than so much.
func (s *Score) Within(key results.Figure, limit float64) float64 {
	near := slices.DeleteFunc(slices.Clone(s.errors[key]), func(e float64) bool { return e > limit })
	return float64(len(near)) / float64(len(s.errors[key]))
}

// Coverage is the share of the measurements that lay inside their range.
func (s *Score) Coverage(key results.Figure) float64 {
	return float64(s.inside[key]) / float64(len(s.errors[key]))
}

func (s *Score) String() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s.errors)) {
		fmt.Fprintf(&text, "%-12s %3d levels: error %.1f%% (90th percentile %.1f%%), ",
			key, len(s.errors[key]), 100*s.Error(key, 0.5), 100*s.Error(key, 0.9))
		fmt.Fprintf(&text, "inside the range %.0f%%, median range ±%.1f%%\n",
			100*s.Coverage(key), 100*quantile(s.widths[key], 0.5))
	}
	return text.String()
}
