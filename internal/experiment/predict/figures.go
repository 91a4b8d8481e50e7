package predict

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
)

// The keys of the figures that are not percentiles of a latency.
const (
	RequestRate = "throughput.requests_per_s"
	TokenRate   = "throughput.output_tokens_per_s"
	// LongestGap is the median of each request's longest gap, and no figure of a level.
	LongestGap = "longest_gap_ms.p50"
)

// Summarise gives the figures of the requests that were done and are counted. Nil counts all.
// It is the quick way, for the thousands of simulations that a fit or a range needs.
func Summarise(outcomes []fleet.Outcome, counted []bool) results.Figures {
	const mostSamples = 20_000
	every := 1 + len(outcomes)/mostSamples
	size := len(outcomes)/every + 1
	ttft, itl, e2e, gaps := make([]float64, 0, size), make([]float64, 0, size), make([]float64, 0, size), make([]float64, 0, size)
	start, end := math.Inf(1), 0.0
	var requests, tokens float64
	for i := range outcomes {
		o := &outcomes[i]
		if o.Status != fleet.Done {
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
	for name, values := range map[string][]float64{"ttft_ms": ttft, "itl_ms": itl, "e2e_ms": e2e} {
		if len(values) == 0 {
			continue
		}
		slices.Sort(values)
		f[name+".p50"], f[name+".p90"], f[name+".p95"], f[name+".p99"] = percentile(values, 50), percentile(values, 90), percentile(values, 95), percentile(values, 99)
		f[name+".mean"] = stat.Mean(values, nil)
	}
	if len(gaps) > 0 {
		slices.Sort(gaps)
		f[LongestGap] = percentile(gaps, 50)
	}
	if seconds := (end - start) / 1000; seconds > 0 {
		f[RequestRate], f[TokenRate] = requests/seconds, tokens/seconds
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
var Ranged = []string{"ttft_ms.p50", "ttft_ms.p95", "itl_ms.p50", "itl_ms.p95", "e2e_ms.p50", "e2e_ms.p95", RequestRate, TokenRate}

// figuresOf reads those from a level. One that the level lacks is nil.
func figuresOf(l *results.Level) map[string]*float64 {
	return map[string]*float64{
		"ttft_ms.p50": l.TTFT.P50, "ttft_ms.p95": l.TTFT.P95, "itl_ms.p50": l.ITL.P50, "itl_ms.p95": l.ITL.P95,
		"e2e_ms.p50": l.E2E.P50, "e2e_ms.p95": l.E2E.P95, RequestRate: l.Throughput.Requests, TokenRate: l.Throughput.OutputTokens,
	}
}
