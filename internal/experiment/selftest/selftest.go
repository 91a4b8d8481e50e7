// Package selftest measures the instrument: it holds the client's figures against
// a reference server's own record, at rising load, until they part.
package selftest

import (
	"context"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/sim/reference"
)

// Script is the reference server's timing.
var Script = reference.Script{TTFT: 50 * time.Millisecond, Gap: 20 * time.Millisecond}

// A load is trustworthy while the errors stay within these.
const (
	MedianTolerance = 1.5  // ms of TTFT
	TailTolerance   = 5.0  // ms of TTFT at p99
	ITLTolerance    = 0.01 // share
)

// Report is the outcome.
type Report struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	Steps  []Step `json:"steps"`
	// Highest is the last trustworthy step; nil if not even the first was.
	Highest *Step `json:"highest"`
	// Limit is what ended the test: "client", "reference" or "none".
	Limit string `json:"limit"`
}

// Step is one load. An error is our figure minus the server's.
type Step struct {
	Rate        float64  `json:"rate"`
	Streams     int      `json:"streams"`
	TTFT50      *float64 `json:"ttft_p50_error_ms"`
	TTFT99      *float64 `json:"ttft_p99_error_ms"`
	ITL         *float64 `json:"itl_error_share"`
	SendLag     *float64 `json:"send_lag_p99_ms"`
	Trustworthy bool     `json:"trustworthy"`
}

// Measure runs one level and returns it with the server's record of it.
type Measure func(ctx context.Context, rate float64) (*results.Level, reference.Truth, error)

// Run doubles the rate, up to the highest, while the figures stay true.
func Run(ctx context.Context, highest float64, measure Measure) (*Report, error) {
	r := &Report{Kind: "selftest", Format: results.Format, Steps: []Step{}, Limit: "none"}
	for rate := min(25, highest); ; rate = min(2*rate, highest) {
		var step Step
		var truth reference.Truth
		// One hiccup of the machine is not its limit.
		for try := 0; try < 2 && !step.Trustworthy; try++ {
			level, t, err := measure(ctx, rate)
			if err != nil {
				return r, err
			}
			step, truth = compare(rate, level, t), t
		}
		r.Steps = append(r.Steps, step)
		switch {
		case truth.TTFT99 > 2*Script.TTFT.Seconds()*1000 || truth.ITL50 > 1.05*Script.Gap.Seconds()*1000:
			r.Limit = "reference" // it fell behind its script, so this load was never really offered
		case !step.Trustworthy:
			r.Limit = "client"
		default:
			r.Highest = &step
		}
		if r.Limit != "none" || rate == highest {
			return r, nil
		}
	}
}

func compare(rate float64, l *results.Level, truth reference.Truth) Step {
	s := Step{Rate: rate, Streams: l.PeakInFlight, SendLag: l.SendLag.P99}
	if truth.Requests == 0 || l.ITL.Count == 0 {
		return s
	}
	s.TTFT50, s.TTFT99, s.ITL = new(*l.TTFT.P50-truth.TTFT50), new(*l.TTFT.P99-truth.TTFT99), new(*l.ITL.P50/truth.ITL50-1)
	s.Trustworthy = math.Abs(*s.TTFT50) <= MedianTolerance && math.Abs(*s.TTFT99) <= TailTolerance && math.Abs(*s.ITL) <= ITLTolerance &&
		l.Requests.OK == l.Requests.Sent+l.Requests.Unsent &&
		!l.Warned(diagnose.ClientLimited)
	return s
}
