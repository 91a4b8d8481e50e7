package compare

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/results"
)

// spread estimates a ratio from one figure of each sample, which is 0 where a sample lacks it.
//
// It is Student's t interval on their logarithms. Blocks that alternated are paired, which takes out whatever
// the two servers drifted through together.
// Repeated runs are taken to be independent, with the same spread on both sides.
func (p pairing) spread(ofBase, ofNext func(*sample) float64) estimate {
	before, after := p.logarithms(ofBase, ofNext)
	e := estimate{bounded: bounded{0, math.NaN(), math.Inf(1)}}
	if len(before) > 0 {
		e.base = new(math.Exp(stat.Mean(before, nil)))
	}
	if len(after) > 0 {
		e.next = new(math.Exp(stat.Mean(after, nil)))
	}
	if e.base == nil || e.next == nil {
		return e
	}
	e.value = *e.next / *e.base

	standardError, freedom := unpairedError(before, after)
	if p.design == results.Alternating {
		standardError, freedom = pairedError(before, after)
	}
	if freedom < 1 {
		return e
	}
	// It is the usual 95% interval, or wider if that is needed to keep false alarms rare over all the metrics.
	// An unchanged server raises one only by passing the threshold too, so the threshold is part of that margin.
	t := distuv.StudentsT{Sigma: 1, Nu: freedom}
	margin := max(t.Quantile(0.975)*standardError, t.Quantile(1-p.alpha)*standardError-math.Log1p(p.threshold))
	e.low, e.high = e.value, e.value
	const resolution = 0.001 // of the histograms
	return e.widened(max(margin, resolution))
}

// showing puts in the figures of the sides' own requests, and widens the range to hold their ratio.
// A mean over samples would hide a few that were far slower than the rest.
func (e estimate) showing(base, next *float64) estimate {
	e.base, e.next = base, next
	if base == nil || next == nil || *base == 0 {
		return e
	}
	e.value = *next / *base
	e.low, e.high = min(e.low, e.value), max(e.high, e.value)
	return e
}

// logarithms leaves out a missing figure and, of blocks, its partner too.
func (p pairing) logarithms(ofBase, ofNext func(*sample) float64) (before, after []float64) {
	if p.design == results.Alternating {
		for i := range min(len(p.base), len(p.next)) {
			a, b := ofBase(p.base[i]), ofNext(p.next[i])
			if a > 0 && b > 0 {
				before = append(before, math.Log(a))
				after = append(after, math.Log(b))
			}
		}
		return before, after
	}
	side := func(samples []*sample, of func(*sample) float64) (logs []float64) {
		for _, s := range samples {
			v := of(s)
			if v > 0 {
				logs = append(logs, math.Log(v))
			}
		}
		return logs
	}
	return side(p.base, ofBase), side(p.next, ofNext)
}

func pairedError(before, after []float64) (standardError, freedom float64) {
	differences := make([]float64, len(before))
	for i := range differences {
		differences[i] = after[i] - before[i]
	}
	n := float64(len(differences))
	return stat.StdDev(differences, nil) / math.Sqrt(n), n - 1
}

func unpairedError(before, after []float64) (standardError, freedom float64) {
	var squares float64
	for _, side := range [][]float64{before, after} {
		squares += stat.PopVariance(side, nil) * float64(len(side))
	}
	n, m := float64(len(before)), float64(len(after))
	freedom = n + m - 2
	return math.Sqrt(max(0, squares) / freedom * (1/n + 1/m)), freedom
}
