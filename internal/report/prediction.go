package report

import (
	"cmp"
	"fmt"

	"github.com/loadtest/loadtest/internal/base/human"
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
var figureNames = []struct {
	key, name string
	format    func(float64) string
}{
	{"ttft_ms.p50", "TTFT p50", human.Ms},
	{"ttft_ms.p95", "TTFT p95", human.Ms},
	{"itl_ms.p50", "ITL p50", human.Ms},
	{"itl_ms.p95", "ITL p95", human.Ms},
	{"e2e_ms.p50", "E2E p50", human.Ms},
	{"e2e_ms.p95", "E2E p95", human.Ms},
	{"throughput.output_tokens_per_s", "tok/s", human.Number},
}

func ranges(l *results.Level) string {
	var parts []string
	for _, f := range figureNames {
		if r, ok := l.Ranges[f.key]; ok {
			parts = append(parts, fmt.Sprintf("%s %s to %s", f.name, f.format(r[0]), f.format(r[1])))
		}
	}
	return join("; ", parts...)
}
