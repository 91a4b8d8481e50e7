package results

import (
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Figure names one number of a level by its dotted JSON key. The manual has a row for each.
type Figure string

// The figures that fits, ranges, rankings and lists hold.
const (
	TTFTP50  Figure = "ttft_ms.p50"
	TTFTP90  Figure = "ttft_ms.p90"
	TTFTP95  Figure = "ttft_ms.p95"
	TTFTP99  Figure = "ttft_ms.p99"
	TTFTMean Figure = "ttft_ms.mean"

	ITLP50  Figure = "itl_ms.p50"
	ITLP90  Figure = "itl_ms.p90"
	ITLP95  Figure = "itl_ms.p95"
	ITLP99  Figure = "itl_ms.p99"
	ITLMean Figure = "itl_ms.mean"

	E2EP50  Figure = "e2e_ms.p50"
	E2EP90  Figure = "e2e_ms.p90"
	E2EP95  Figure = "e2e_ms.p95"
	E2EP99  Figure = "e2e_ms.p99"
	E2EMean Figure = "e2e_ms.mean"

	RequestRate Figure = "throughput.requests_per_s"
	TokenRate   Figure = "throughput.output_tokens_per_s"

	// LongestGapP50 is the median of each request's longest gap. A fit has it, but a level does not.
	LongestGapP50 Figure = "longest_gap_ms.p50"
	// FailedShare is the share of the requests that failed. It too is only in a fit.
	FailedShare Figure = "requests.failed_share"
)

// Latencies are the figures of TTFT, ITL and E2E.
var Latencies = []Figure{
	TTFTP50, TTFTP90, TTFTP95, TTFTP99, TTFTMean,
	ITLP50, ITLP90, ITLP95, ITLP99, ITLMean,
	E2EP50, E2EP90, E2EP95, E2EP99, E2EMean,
}

// With fewer samples than these, the percentile is only the slowest of them.
const SamplesForP95, SamplesForP99 = 20, 100

// Mean stands for the mean where a percentile is asked for.
const Mean = 0

// LatencyAt finds a metric's figure at a percentile, such as 95. It is empty if there is none.
func LatencyAt(metric slo.Metric, percentile float64) Figure {
	percentile = human.Round(percentile, 6) // 100 times an SLO's target may be off in the last digit
	i := slices.IndexFunc(Latencies, func(f Figure) bool {
		return f.Metric() == metric && f.Percentile() == percentile
	})
	if i < 0 {
		return ""
	}
	return Latencies[i]
}

// IsThroughput reports whether the figure is a rate. All others are in milliseconds.
func (f Figure) IsThroughput() bool { return f == RequestRate || f == TokenRate }

// Metric is that of one of the [Latencies].
func (f Figure) Metric() slo.Metric {
	metric, _, _ := strings.Cut(string(f), "_ms.")
	return slo.Metric(metric)
}

// Percentile is that of a latency, or [Mean].
func (f Figure) Percentile() float64 {
	_, digits, _ := strings.Cut(string(f), "_ms.p")
	percentile, _ := strconv.ParseFloat(digits, 64)
	return percentile
}

// Name is for people, such as "TTFT p95".
func (f Figure) Name() string {
	switch f {
	case RequestRate:
		return "req/s"
	case TokenRate:
		return "tok/s"
	}
	metric, statistic, _ := strings.Cut(string(f), "_ms.")
	return strings.ToUpper(metric) + " " + statistic
}

// Format writes a value of the figure for people.
func (f Figure) Format(value float64) string {
	if f.IsThroughput() {
		return human.Number(value)
	}
	return human.Ms(value)
}

// Of reads the figure from a level. It is nil if the level lacks it.
func (f Figure) Of(l *Level) *float64 {
	switch f {
	case RequestRate:
		return l.Throughput.Requests
	case TokenRate:
		return l.Throughput.OutputTokens
	}
	s := map[slo.Metric]stats.Summary{slo.TTFT: l.TTFT, slo.ITL: l.ITL, slo.E2E: l.E2E}[f.Metric()]
	return map[float64]*float64{50: s.P50, 90: s.P90, 95: s.P95, 99: s.P99, Mean: s.Mean}[f.Percentile()]
}

// Figures holds the values of some figures. One that was not measured is absent.
type Figures map[Figure]float64

// Pick reads those of the figures that the level has.
func (l *Level) Pick(figures ...Figure) Figures {
	picked := Figures{}
	for _, f := range figures {
		value := f.Of(l)
		if value != nil {
			picked[f] = *value
		}
	}
	return picked
}
