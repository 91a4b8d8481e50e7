package report

import (
	"cmp"
	"fmt"
	"slices"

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

func predictedHeadline(run *results.Run) string {
	result, reason := run.Verdict()
	switch {
	case run.Interrupted:
		return "INTERRUPTED: only a part of this prediction was made."
	case run.Capacity != nil && result == results.Passed:
		return capacityAnswer(run)
	case result == results.Missed:
		return join(" ", "PREDICTED TO FAIL: "+reason+".", closeCall(run))
	case result != results.Passed:
		return "NOT PREDICTED: " + reason + "."
	}
	text := "PREDICTED, not measured: these figures come from a model of the server."
	if len(run.Method.Goals()) > 0 {
		text = join(" ", "PREDICTED TO PASS: by the model, every SLO is met.", closeCall(run))
	}
	if i := slices.IndexFunc(run.Levels, growing); i >= 0 {
		text += fmt.Sprintf(" The backlog grows at %s, so the server cannot keep that up.", run.Levels[i].Load)
	}
	return text
}

// closeCall names an SLO whose limit lies within the range of its figure.
func closeCall(run *results.Run) string {
	for _, l := range run.Levels {
		for _, o := range run.Method.SLOs {
			r, ok := l.Ranges[fmt.Sprintf("%s_ms.p%.6g", o.Metric, 100*o.Target)]
			if ok && r[0] < o.Limit.Ms() && o.Limit.Ms() < r[1] && run.Capacity == nil {
				return fmt.Sprintf("At %s, %s could go either way: its range is %s to %s.", l.Load, o, human.Ms(r[0]), human.Ms(r[1]))
			}
		}
	}
	return ""
}

// fleetAnswer says how many replicas the target takes, what losing one does, and the cost.
func fleetAnswer(run *results.Run) string {
	c := run.Capacity
	f := c.Fleet
	if f == nil {
		return ""
	}
	size := fmt.Sprintf("To serve %s%s takes %s%s, behind a router that picks the one with the fewest requests in flight.",
		arrivalRate(&run.Method, c.TargetRate), when(f.Headroom > 0, " with %s of headroom", human.Percent(f.Headroom)),
		human.Counted(f.AtTarget.Replicas, "replica"), when(f.Range[0] != f.Range[1], " (likely %d to %d)", f.Range[0], f.Range[1]))
	lost := "If it is lost, nothing is served."
	if l := f.OneLost; l != nil {
		key, name := "ttft_ms.p95", "TTFT p95"
		if !run.Method.Streams() {
			key, name = "e2e_ms.p95", "E2E p95"
		}
		fate := "the SLOs still hold"
		if l.Binding == results.TrialBacklog {
			fate = "the backlog grows"
		} else if !l.Met {
			fate = l.Binding + " is missed"
		}
		lost = fmt.Sprintf("If one is lost, %s: %s goes from %s to %s.", fate, name, human.Ms(f.AtTarget.Figures[key]), human.Ms(l.Figures[key]))
	}
	var price string
	if f.CostPerHour != nil && f.Cost != nil {
		price = fmt.Sprintf("That costs %s an hour, and %s for a million output tokens (%s if prompt tokens count too).",
			number(f.CostPerHour), number(&f.Cost.Output), number(f.Cost.Total))
	}
	return join(" ", size, lost, price)
}
