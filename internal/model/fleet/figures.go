package fleet

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Summarise gives the figures of the requests that were done and are counted. Nil counts all.
// It is the quick way, for the thousands of simulations that a fit or a range needs.
func Summarise(outcomes []Outcome, counted []bool) results.Figures {
	const mostSamples = 20_000
	every := 1 + len(outcomes)/mostSamples
	size := len(outcomes)/every + 1
	ttft, itl, e2e, gaps := make([]float64, 0, size), make([]float64, 0, size), make([]float64, 0, size), make([]float64, 0, size)
	start, end := math.Inf(1), 0.0
	var requests, tokens float64
	for i := range outcomes {
		o := &outcomes[i]
		if o.Status != Done {
			continue
		}
		start, end = min(start, o.Due), max(end, o.End)
		requests++
		tokens += float64(o.Made)
		if counted != nil && !counted[i] || i%every != 0 {
			continue
		}
		e2e = append(e2e, o.Last-o.Due)
		if o.First > 0 {
			ttft = append(ttft, o.First-o.Due)
		}
		if o.First > 0 && o.Made > 1 {
			itl, gaps = append(itl, (o.Last-o.First)/float64(o.Made-1)), append(gaps, o.LongestGap)
		}
	}

	f := results.Figures{}
	latencies := map[slo.Metric][]float64{slo.TTFT: ttft, slo.ITL: itl, slo.E2E: e2e}
	for _, values := range latencies {
		slices.Sort(values)
	}
	for _, key := range results.Latencies {
		switch values, p := latencies[key.Metric()], key.Percentile(); {
		case len(values) == 0:
		case p == results.Mean:
			f[key] = stat.Mean(values, nil)
		default:
			f[key] = percentile(values, p)
		}
	}
	if len(gaps) > 0 {
		slices.Sort(gaps)
		f[results.LongestGapP50] = percentile(gaps, 50)
	}
	if seconds := (end - start) / 1000; seconds > 0 {
		f[results.RequestRate], f[results.TokenRate] = requests/seconds, tokens/seconds
	}
	return f
}

// percentile interpolates, so that it moves smoothly with the model.
func percentile(sorted []float64, p float64) float64 {
	place, along := math.Modf(p / 100 * float64(len(sorted)-1))
	below := int(place)
	return sorted[below]*(1-along) + sorted[min(below+1, len(sorted)-1)]*along
}

// Ranged are the figures that a level has ranges for.
var Ranged = []results.Figure{
	results.TTFTP50, results.TTFTP95, results.ITLP50, results.ITLP95, results.E2EP50, results.E2EP95,
	results.RequestRate, results.TokenRate,
}

// ExtentOf is the most that a load asked of one replica.
func ExtentOf(load *Load, result *Result) results.Extent {
	peak := result.Peak
	e := results.Extent{Streams: peak.Streams, HeldTokens: peak.HeldTokens, StepTokens: peak.StepTokens}
	for i := range result.Outcomes {
		if r := &load.Requests[i]; result.Outcomes[i].Status != NeverDue {
			e.PromptTokens, e.Context = max(e.PromptTokens, r.Prompt), max(e.Context, r.Prompt+r.Output)
		}
	}
	return e
}
