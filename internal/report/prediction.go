package report

import (
	"cmp"
	"fmt"

	"github.com/loadtest/loadtest/internal/results"
)

// This file words what is particular to a predicted run.

func prediction(m *results.Method) *results.Prediction {
	return cmp.Or(m.Prediction, &results.Prediction{Fit: "a model", Replicas: 1})
}

func predictedSubject(m *results.Method) string {
	p := prediction(m)
	return "PREDICTED from " + p.Fit + when(p.Replicas > 1, " for %d replicas", p.Replicas) + ", not measured"
}

func predictionFacts(m *results.Method) []fact {
	measured := *m
	measured.Predicted = false
	return []fact{
		{"Model of", when(m.Model != "", "%s", subject(&measured))},
		{"Method", join(", ", "predicted by simulation, and no request was sent",
			when(prediction(m).Replicas > 1, "each request to the replica with the fewest in flight"),
			fmt.Sprintf("seed %d", m.Seed), "loadtest "+cmp.Or(m.Version, "unknown"), startTime(m))},
	}
}

// figureNames are the figures that fits and ranges have, in the order in which they are shown.
var figureNames = []results.Figure{
	results.TTFTP50, results.TTFTP95, results.ITLP50, results.ITLP95, results.E2EP50, results.E2EP95, results.TokenRate,
}

func ranges(l *results.Level) string {
	var parts []string
	for _, f := range figureNames {
		if r, ok := l.Ranges[f]; ok {
			parts = append(parts, fmt.Sprintf("%s %s to %s", f.Name(), f.Format(r[0]), f.Format(r[1])))
		}
	}
	return join("; ", parts...)
}
