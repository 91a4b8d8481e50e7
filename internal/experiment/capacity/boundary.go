package capacity

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
)

// This file estimates where the capacity lies, and chooses the next load to try.

// boundary estimates the load at which the excess of misses crosses zero. It is 0 if no trial lies on one of the sides.
//
// It assumes only that misses never fall as the load rises. That is isotonic regression, done by pooling
// adjacent violators, of the excess on the log of the load, with each trial weighted by its requests.
func (s *search) boundary() float64 {
	type pool struct{ logLoad, excess, weight float64 }
	var pools []pool
	for _, p := range slices.SortedFunc(slices.Values(s.points), byLoad) {
		next := pool{math.Log(p.load), max(p.Excess, noMisses), float64(p.Requests + 1)}
		for len(pools) > 0 {
			last := pools[len(pools)-1]
			if last.excess <= next.excess && last.logLoad != next.logLoad {
				break
			}
			weight := last.weight + next.weight
			mean := func(a, b float64) float64 { return (a*last.weight + b*next.weight) / weight }
			next = pool{mean(last.logLoad, next.logLoad), mean(last.excess, next.excess), weight}
			pools = pools[:len(pools)-1]
		}
		pools = append(pools, next)
	}
	i := slices.IndexFunc(pools, func(p pool) bool { return p.excess >= 0 })
	if i <= 0 {
		return 0
	}
	below, above := pools[i-1], pools[i]
	return math.Exp(below.logLoad + (above.logLoad-below.logLoad)*below.excess/(below.excess-above.excess))
}

func byLoad(a, b point) int { return cmp.Compare(a.load, b.load) }

// next chooses the load to try. A trial on the boundary would never conclude, so it aims a little to one side.
func (s *search) next() float64 {
	if len(s.points) == 0 {
		return 0 // the search has ended
	}
	low, high := 0.0, math.Inf(1)
	if s.low != nil {
		low = s.low.load
	}
	if s.high != nil {
		high = s.high.load
	}
	// An open loop far over capacity builds a backlog that is slow to drain. A closed one cannot.
	const longestRateStep, longestUserStep = 1.4, 2
	precision, longestStep := s.precision, longestRateStep
	if s.byUsers() {
		precision, longestStep = userPrecision, longestUserStep
	}
	lowestTried, highestTried := slices.MinFunc(s.points, byLoad).load, slices.MaxFunc(s.points, byLoad).load
	last, boundary := s.points[len(s.points)-1], s.boundary()

	var load float64
	switch {
	case s.low == nil && s.high != nil && s.high.quota && len(s.points) == 1:
		const ofBracket = 0.75 // so that a pass closes the bracket, even at a rate that arrives a little low
		load = high / math.Pow(precision, ofBracket)
	case boundary == 0 && s.low == nil && (last.Excess >= 0 || s.high != nil): // all was too much
		load = lowestTried / 2
		// A load that only just missed is near the boundary, and halving would overshoot.
		if last.Excess < nearlyMet && !last.quota && !s.byUsers() {
			load = lowestTried / longestStep
		}
	case boundary == 0 && s.high == nil: // nothing was
		load = highestTried * longestStep
		// A load that already shows misses is near the boundary, and a full step would overshoot.
		if last.Excess > fewMisses && !s.byUsers() {
			load = highestTried * precision
		}
	case boundary <= low && s.high == nil:
		load = low * precision
	case boundary <= low || boundary >= high: // the estimate contradicts the bracket, so bisect that
		const widest = 4 // high / low, since one of its ends may be missing
		load = math.Sqrt(max(low, high/widest) * min(high, widest*low+boundary))
	case boundary/low > high/boundary: // the lower side is the less sure
		load = min(boundary/math.Sqrt(precision), max(high/precision, boundary/precision))
	default:
		load = max(boundary*math.Sqrt(precision), min(low*precision, boundary*precision))
	}
	load = min(load, highestTried*longestStep)
	if s.byUsers() {
		return s.wholeUsers(load)
	}
	return rounded(load)
}

// wholeUsers rounds to a number of users that lies inside the bracket.
func (s *search) wholeUsers(load float64) float64 {
	users := max(math.Round(load), 1)
	if s.low != nil {
		users = max(users, s.low.load+1)
	}
	if s.high != nil {
		users = min(users, s.high.load-1)
	}
	return min(users, float64(s.MostUsers))
}

// rounded keeps three digits, so that a rate can be typed again.
func rounded(rate float64) float64 { return human.Round(rate, 3) }
