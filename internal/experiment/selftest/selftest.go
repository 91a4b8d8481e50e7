// Package selftest measures the instrument: it holds the client's figures against
// a reference server's own record, at rising load, until they part.
package selftest

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/sim/reference"
)

// Script is the reference server's timing.
var Script = reference.Script{TTFT: 50 * time.Millisecond, Gap: 20 * time.Millisecond}

var setup = results.SelftestSetup{
	TTFT: Script.TTFT, Gap: Script.Gap, MedianTolerance: 1.5, TailTolerance: 5, ITLTolerance: 0.01,
}

// Run starts the reference server in a process of its own, and measures against it up to the highest rate.
// The scenario gives each level's duration.
func Run(ctx context.Context, s *scenario.Scenario, env level.Env, highest float64) (*results.Selftest, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	server, err := reference.Start(Script, self)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	s.Target.URL = server.URL
	e, err := experiment.Start(ctx, s, env, live.Open)
	if err != nil {
		return nil, err
	}
	defer e.Discard()
	return climb(ctx, highest, func(ctx context.Context, rate float64) (*results.Level, reference.Truth, error) {
		outcome, err := e.Level(ctx, e.NewPlan(s.OpenLoad(rate)))
		if outcome.Level == nil || ctx.Err() != nil { // any other failure is a finding
			return nil, reference.Truth{}, err
		}
		truth, err := server.Truth()
		return outcome.Level, truth, err
	})
}

// measurer runs one level and returns it with the server's record of it.
type measurer func(ctx context.Context, rate float64) (*results.Level, reference.Truth, error)

// climb doubles the rate, up to the highest, while the figures stay true.
func climb(ctx context.Context, highest float64, measure measurer) (*results.Selftest, error) {
	r := &results.Selftest{
		Setup: setup, Kind: "selftest", Format: results.Format, Steps: []results.SelftestStep{}, Limit: "none",
	}
	const firstRate = 25
	for rate := min(firstRate, highest); ; rate = min(2*rate, highest) {
		var step results.SelftestStep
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
		case fellBehind(truth):
			r.Limit = "reference"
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

// fellBehind reports whether the reference server missed its own script, so that the load was never really offered.
func fellBehind(truth reference.Truth) bool {
	const timesTTFT, timesGap = 2, 1.05
	return truth.TTFT99 > timesTTFT*Script.TTFT.Seconds()*1000 || truth.ITL50 > timesGap*Script.Gap.Seconds()*1000
}

func compare(rate float64, l *results.Level, truth reference.Truth) results.SelftestStep {
	s := results.SelftestStep{Rate: rate, Streams: l.PeakInFlight, SendLag: l.SendLag.P99}
	if truth.Requests == 0 || l.ITL.Count == 0 {
		return s
	}
	s.TTFT50 = new(*l.TTFT.P50 - truth.TTFT50)
	s.TTFT99 = new(*l.TTFT.P99 - truth.TTFT99)
	s.ITL = new(*l.ITL.P50/truth.ITL50 - 1)
	s.Trustworthy = math.Abs(*s.TTFT50) <= setup.MedianTolerance &&
		math.Abs(*s.TTFT99) <= setup.TailTolerance &&
		math.Abs(*s.ITL) <= setup.ITLTolerance &&
		l.Requests.OK == l.Requests.Sent+l.Requests.Unsent &&
		!l.Warned(results.WarningClientLimited)
	return s
}
