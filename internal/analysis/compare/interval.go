package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
)

// bounded is a value with its lower and upper confidence bounds.
type bounded struct{ low, value, high float64 }

// estimate is the ratio of two values, either of which may be missing.
type estimate struct {
	base, next *float64
	bounded
}

// ratio combines the two sides' bounds on the log scale, each side's distance counting as its own error.
// This is the MOVER interval of Zou and Donner (2008).
// It assumes that the sides are independent, but not that their bounds are symmetric.
func ratio(a, b *bounded) (e estimate) {
	e.bounded = bounded{0, math.NaN(), math.Inf(1)}
	if a != nil {
		e.base = &a.value
	}
	if b != nil {
		e.next = &b.value
	}
	switch {
	case a == nil || b == nil:
	case a.value == 0 || b.value == 0:
		e.bounded = bounded{b.low / a.high, b.value / a.value, b.high / a.low}
	default:
		r := b.value / a.value
		// The ratio is lowest when the new side is low and the base is high.
		down := math.Hypot(math.Log(b.value/b.low), math.Log(a.high/a.value))
		up := math.Hypot(math.Log(b.high/b.value), math.Log(a.value/a.low))
		e.bounded = bounded{r / math.Exp(down), r, r * math.Exp(up)}
	}
	return e
}

// shareBounds are Clopper and Pearson's, for k of n independent requests.
func shareBounds(k, n, alpha float64) *bounded {
	b := &bounded{0, k / n, 1}
	if k > 0 {
		b.low = distuv.Beta{Alpha: k, Beta: n - k + 1}.Quantile(alpha)
	}
	if k < n {
		b.high = distuv.Beta{Alpha: k + 1, Beta: n - k}.Quantile(1 - alpha)
	}
	return b
}

// percentile bounds the share of requests below the percentile, and reads those shares off the histogram.
// The upper bound takes the given share of requests to be missing and slower than all.
func (s *sample) percentile(q int, missing, alpha float64) *bounded {
	quantile := quantiles[q]
	h := &s.histograms[quantile.metric]
	if h.Count() == 0 {
		return nil
	}
	// A tail has too few requests to show its own correlation, so the median's is a floor.
	count := float64(h.Count())
	n := count / max(s.correlation(&s.above[q], count), s.correlation(&s.above[3*quantile.metric], count))
	share := shareBounds(quantile.p/100*n, n, alpha)
	at := func(share float64) float64 {
		t, _ := h.Percentile(100 * share)
		return t.Ms()
	}
	b := &bounded{at(share.low), at(share.value), at(share.high / (1 - missing))}
	// Too small a sample may have seen nothing on one side of the true percentile.
	// If only its slow swings make it small, their own size says how far off that can lie.
	reach := 1.0
	if s.Load.Mode == results.Open {
		reach = math.Pow(at(0.9)/max(at(0.1), 1e-6), 2)
	}
	switch {
	case math.Pow(share.value, count) > alpha || share.high/(1-missing) > 1:
		b.high = math.Inf(1)
	case math.Pow(share.value, n) > alpha:
		b.high = at(1) * reach
	}
	switch {
	case math.Pow(1-share.value, count) > alpha:
		b.low = 0
	case math.Pow(1-share.value, n) > alpha && reach > 0:
		b.low = at(0) / reach
	}
	return b
}

// percentileRatio never lets requests that only the new run lost make it look faster.
func percentileRatio(a, b *sample, q int, alpha float64) estimate {
	return ratio(a.percentile(q, 0, alpha), b.percentile(q, moreLost([]*sample{a}, []*sample{b}), alpha))
}

// moreLost is the share of its requests by which the new side has more without a latency than the base.
func moreLost(base, next []*sample) float64 {
	lost := func(samples []*sample) float64 {
		var ok, all float64
		for _, s := range samples {
			ok += s.ok
			all += s.ok + s.failures + float64(s.Requests.Cancelled)
		}
		return 1 - ok/max(1, all)
	}
	return min(max(0, lost(next)-lost(base)), 0.999)
}

// widened stretches the interval at both ends, by a distance on the log scale.
func (e estimate) widened(by float64) estimate {
	e.low /= math.Exp(by)
	e.high *= math.Exp(by)
	return e
}

// covering makes the interval hold another's too.
func (e estimate) covering(other estimate) estimate {
	e.low, e.high = min(e.low, other.low), max(e.high, other.high)
	return e
}

// bothSteady reports whether steady rates can be compared.
// They leave out ramp-up and drain, whose weight depends on a run's length.
func bothSteady(base, next []*sample) bool {
	return !slices.ContainsFunc(slices.Concat(base, next), func(s *sample) bool {
		return s.Steady.OutputTokens == nil || tally.FinalStall(s.Level) > 0
	})
}

func (s *sample) tokenRate(steady bool) *float64 {
	if steady {
		return s.Steady.Work()
	}
	return s.Throughput.Work()
}

func throughputRatio(a, b *sample, alpha float64) estimate {
	steady := bothSteady([]*sample{a}, []*sample{b})
	side := func(s *sample) *bounded {
		rate := s.tokenRate(steady)
		if rate == nil || s.tokens == 0 {
			return nil
		}
		const fewest = 8 // requests, below which their variance says little
		if s.ok < fewest {
			return &bounded{0, *rate, math.Inf(1)}
		}
		single, longRun := s.residual.Variance()
		relativeError := math.Sqrt(max(single, longRun)*s.ok) / s.tokens
		// The variance may rest on as few as eight batches, hence Student's t with seven degrees of freedom.
		spread := math.Exp(distuv.StudentsT{Sigma: 1, Nu: 7}.Quantile(1-alpha) * relativeError)
		return &bounded{*rate / spread, *rate, *rate * spread}
	}
	return ratio(side(a), side(b))
}

// errorRatio asks how the failures are split between the runs, which works even if one has none.
// Given their total, that split is binomial: the conditional test for two Poisson rates.
func errorRatio(base, next []*sample, bad func(*sample) float64, alpha float64) estimate {
	burst := 1.0
	count := func(samples []*sample) (failures, all float64) {
		for _, s := range samples {
			failures += bad(s)
			all += s.ok + s.failures
			// Failures come in bursts, but one long outage is still more than chance.
			const longestBurst = 4
			burst = min(max(burst, s.correlation(&s.failed, s.ok+s.failures)), longestBurst)
		}
		return failures, all
	}
	failedBefore, before := count(base)
	failedAfter, after := count(next)
	return shareRatio(failedBefore, before, failedAfter, after, burst, alpha)
}

// shareRatio takes failures to come in bursts of that size.
func shareRatio(failedBefore, before, failedAfter, after, burst, alpha float64) estimate {
	if before == 0 || after == 0 {
		return estimate{}
	}
	e := estimate{base: new(failedBefore / before), next: new(failedAfter / after), bounded: bounded{1, 1, 1}}
	failed := failedBefore + failedAfter
	if failed > 0 {
		split := shareBounds(failedAfter/burst, failed/burst, alpha)
		odds := func(p float64) float64 { return p / (1 - p) * before / after }
		e.bounded = bounded{odds(split.low), odds(split.value), odds(split.high)}
	}
	return e
}

func attainmentRatio(base, next []*sample, goal int, alpha float64) estimate {
	side := func(samples []*sample) *bounded {
		var hits, judged, effective float64
		for _, s := range samples {
			r := s.trackers[goal].Result(false)
			if r.Attainment != nil {
				hits += *r.Attainment * float64(r.Judged)
				judged += float64(r.Judged)
				effective += r.Effective
			}
		}
		if judged == 0 {
			return nil
		}
		return shareBounds(min(1, hits/judged)*effective, effective, alpha)
	}
	return ratio(side(base), side(next))
}

// judge fills in a change's figures and its verdict.
func (e estimate) judge(c results.Change, threshold float64, higherIsBetter bool) results.Change {
	finite := func(v float64) *float64 {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
		return &v
	}
	c.Base, c.New = e.base, e.next
	c.Ratio = finite(e.value)
	c.Low = finite(e.low)
	c.High = finite(e.high)
	c.Verdict = results.Unclear
	switch rose, fell := e.low > 1+threshold, e.high < 1-threshold; {
	case e.low >= 1-threshold && e.high <= 1+threshold:
		c.Verdict = results.Same
	case rose && higherIsBetter, fell && !higherIsBetter:
		c.Verdict = results.Better
	case rose, fell:
		c.Verdict = results.Worse
	}
	return c
}
