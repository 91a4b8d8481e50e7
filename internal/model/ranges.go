package model

import (
	"context"
	"math"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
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
func (s *spread) factors(modelError float64) results.Range {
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
		r[side] = math.Exp(sign * math.Hypot(reach, deviations*modelError))
	}
	return r
}

// uncertainty plays a level's load on the fit's alternatives, with other random numbers each time.
func (p *Predictor) uncertainty(
	ctx context.Context, t *traffic, result *fleet.Result, b beyond, seed uint64,
) map[results.Figure]results.Range {
	const fewest, most, requestsInAll = 4, 16, 200_000
	pairs := requestsInAll / (len(t.Requests) + 1) / 2
	predicted := fleet.Summarise(result.Outcomes, nil)
	spreads := make([]spread, len(fleet.Ranged))
	for draw := range min(max(2*pairs, fewest), most) {
		if ctx.Err() != nil {
			return nil
		}
		other := fleet.Fleet{Model: b.alternative(p.Fit, draw), Replicas: p.Replicas, Seed: seed + uint64(draw) + 1}
		figures := fleet.Summarise(t.play(other, nil).Outcomes, nil)
		for i, figure := range fleet.Ranged {
			spreads[i].add(figures[figure], predicted[figure])
		}
	}
	factors := map[results.Figure]results.Range{}
	for i, figure := range fleet.Ranged {
		factors[figure] = spreads[i].factors(b.modelError(p.Fit, figure))
	}
	return factors
}
