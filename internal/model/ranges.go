package model

import (
	"context"
	"math"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// spread gathers how far the alternatives put a figure below and above the prediction, in logarithms.
// The sides are kept apart because a queue can make a latency much longer, but hardly shorter.
type spread struct {
	squares, furthest [2]float64
	count             int
}

func (s *spread) add(alternative, predicted float64) {
	if alternative <= 0 || predicted <= 0 {
		return
	}
	d := math.Log(alternative / predicted)
	side := 0
	if d > 0 {
		side = 1
	}
	s.squares[side] += d * d
	s.furthest[side] = max(s.furthest[side], math.Abs(d))
	s.count++
}

// factors give the ends of a range about the prediction. modelError is what no choice of the model's terms explains.
// If that comes from levels that were left out, it has the doubt about the terms in it too, and the larger counts.
func (s *spread) factors(modelError float64, fromLeftOut bool) results.Range {
	const deviations = 1.64 // nine in ten, if errors are normal
	var r results.Range
	for side, sign := range []float64{-1, 1} {
		// Each side has half of the draws.
		reach := deviations * math.Sqrt(2*s.squares[side]/float64(max(s.count, 1)))
		// Draws that fall in two clusters, as with and without a limit, would otherwise give a range beyond them all.
		const enoughDraws = 8
		if s.count >= enoughDraws {
			reach = min(reach, s.furthest[side])
		}
		if fromLeftOut {
			r[side] = math.Exp(sign * max(reach, deviations*modelError))
		} else {
			r[side] = math.Exp(sign * math.Hypot(reach, deviations*modelError))
		}
	}
	return r
}

// uncertainty plays a level's load on the fit's alternatives, with other random numbers each time.
func (p *Predictor) uncertainty(
	ctx context.Context, t *traffic, made *prediction, b beyond, servers fleet.Fleet,
) map[results.Figure]results.Range {
	const fewest, most, requestsInAll = 4, 16, 200_000
	pairs := requestsInAll / (len(t.Requests) + 1) / 2
	predicted := made.simulated
	if predicted == nil {
		predicted = fleet.Summarise(made.Outcomes, nil)
	}
	spreads := make([]spread, len(fleet.Ranged))
	for draw := range min(max(2*pairs, fewest), most) {
		if ctx.Err() != nil {
			return nil
		}
		servers.Model, servers.Seed = b.alternative(p.Fit, draw), servers.Seed+1
		figures := fleet.Summarise(t.play(servers, nil).Outcomes, nil)
		for i, figure := range fleet.Ranged {
			spreads[i].add(figures[figure], predicted[figure])
		}
	}
	factors := map[results.Figure]results.Range{}
	for i, figure := range fleet.Ranged {
		factors[figure] = spreads[i].factors(b.modelError(p.usualErrors(made), figure), len(p.correction) > 0)
	}
	return factors
}

// usualErrors are how far a measurement of this load may lie from the prediction, for the figures that the fit had.
func (p *Predictor) usualErrors(made *prediction) results.Figures {
	if len(made.estimate.Deviation) > 0 {
		return made.estimate.Deviation
	}
	return p.Fit.Errors
}

// errorOf is a figure's own error. One that was never measured errs like its nearest kin that was, and somewhat more.
func errorOf(errors results.Figures, figure results.Figure) float64 {
	if own, ok := errors[figure]; ok {
		return own
	}
	metrics := []slo.Metric{figure.Metric(), slo.E2E, slo.ITL, slo.TTFT}
	for _, metric := range metrics {
		for _, percentile := range []float64{figure.Percentile(), 50, results.Mean, 95, 90, 99} {
			kin, ok := errors[results.LatencyAt(metric, percentile)]
			switch {
			case !ok:
			case figure.Percentile() == 99 && percentile < 90:
				return 2 * kin
			default:
				return 1.3 * kin
			}
		}
	}
	return 1.3 * max(errors[results.TokenRate], errors[results.RequestRate])
}
