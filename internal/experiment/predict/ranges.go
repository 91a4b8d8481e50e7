package predict

import (
	"context"
	"math"

	"github.com/loadtest/loadtest/internal/base/human"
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

// around makes a range about a value. modelError is what no choice of the model's terms explains.
func (s *spread) around(value, modelError float64) results.Range {
	const deviations = 1.64 // nine in ten, if errors are normal
	var r results.Range
	for side, sign := range []float64{-1, 1} {
		reach := deviations * math.Sqrt(2*s.squares[side]/float64(max(s.count, 1))) // each side has half of the draws
		// Draws that fall in two clusters, as with and without a limit, would otherwise give a range beyond them all.
		const enoughDraws = 8
		if s.count >= enoughDraws {
			reach = min(reach, s.furthest[side])
		}
		r[side] = human.Round(value*math.Exp(sign*math.Hypot(reach, deviations*modelError)), 4)
	}
	return results.Range{min(r[0], value), max(r[1], value)}
}

// Ranges gives those of a level whose records have been counted.
// They come from running the load on the fit's alternatives, with other random numbers each time.
func (l *Level) Ranges(ctx context.Context, counted *results.Level) (map[results.Figure]results.Range, error) {
	p := l.predictor
	const fewest, most, requestsInAll = 4, 16, 200_000
	draws := min(max(requestsInAll/(len(l.traffic.Requests)+1)&^1, fewest), most)
	predicted := Summarise(l.result.Outcomes, nil)
	spreads := map[results.Figure]*spread{}
	for _, key := range Ranged {
		spreads[key] = new(spread)
	}
	for i := range draws {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		result := p.play(l.traffic, fleet.Fleet{Model: l.beyond.alternative(p.Fit, i), Replicas: p.Replicas, Seed: l.plan.Seed + uint64(i) + 1}, nil)
		figures := Summarise(result.Outcomes, nil)
		for key, s := range spreads {
			s.add(figures[key], predicted[key])
		}
	}

	ranges := map[results.Figure]results.Range{}
	for key, value := range counted.Pick(Ranged...) {
		ranges[key] = spreads[key].around(value, l.beyond.modelError(p.Fit, key))
	}
	return ranges, nil
}
