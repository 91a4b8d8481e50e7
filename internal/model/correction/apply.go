package correction

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file moves the times of simulated requests, so that their figures become the corrected ones.

// Retiming changes each request's TTFT and ITL. A request that was slower than another stays so.
type Retiming struct {
	ttft, itl curve
}

// NewRetiming finds the one that moves these outcomes' figures by the estimate.
func NewRetiming(outcomes []fleet.Outcome, weights []float64, e Estimate) Retiming {
	ttft, itl := fleet.Sample(outcomes, weights)
	return Retiming{ttft: curveFor(ttft, slo.TTFT, e.Shift), itl: curveFor(itl, slo.ITL, e.Shift)}
}

// GapFactor is by how much a typical gap between tokens changes.
func (r *Retiming) GapFactor() float64 { return r.itl.typical() }

// Apply sends a simulated load again, with each request taking its corrected time. So a closed loop's throughput
// follows, and caps, deadlines and timeouts hold as they would.
func (r *Retiming) Apply(load *fleet.Load, simulated *fleet.Result) fleet.Result {
	var answered []int
	for i := range simulated.Outcomes {
		if o := &simulated.Outcomes[i]; o.Status == fleet.Refused || o.Status != fleet.NeverDue && o.Made > 0 {
			answered = append(answered, i)
		}
	}
	result := fleet.Replay(load, 1, func(i int) fleet.Service {
		if i >= len(simulated.Outcomes) || !wasSent(&simulated.Outcomes[i]) {
			// Quicker replies let more requests be sent. Each fares like one from the later half of the others.
			if answered == nil {
				return fleet.Service{TTFT: never}
			}
			later := answered[len(answered)/2:]
			i = later[i%len(later)]
		}
		return r.service(&simulated.Outcomes[i])
	})
	result.Peak, result.Preemptions, result.Busy = simulated.Peak, simulated.Preemptions, simulated.Busy
	return result
}

// never is a time, in ms, that any timer comes before.
const never = 1e9

func wasSent(o *fleet.Outcome) bool { return o.Status != fleet.NeverDue && o.Status != fleet.Unsent }

// service is the corrected one of a request. One that was closed early is taken to go on as it began.
func (r *Retiming) service(o *fleet.Outcome) fleet.Service {
	switch {
	case o.Status == fleet.Refused:
		return fleet.Service{Refused: true, TTFT: o.End - o.Sent}
	case o.Made == 0:
		return fleet.Service{TTFT: never}
	}
	ttft, itl := o.First-o.Sent, o.End-o.First
	if o.Made > 1 {
		itl = (o.Last - o.First) / float64(o.Made-1)
	}
	factor := r.itl.factorAt(itl)
	return fleet.Service{
		TTFT: ttft * r.ttft.factorAt(ttft), ITL: itl * factor, LongestGap: o.LongestGap * factor,
		Waited: o.Waited, Cached: o.Cached,
	}
}

// curve gives the factor for a time. It is straight between its knots, and level beyond them.
type curve []knot

type knot struct {
	percentile, value, factor float64
}

func (c curve) factorAt(value float64) float64 {
	above, _ := slices.BinarySearchFunc(c, value, func(k knot, v float64) int { return cmp.Compare(k.value, v) })
	switch {
	case len(c) == 0:
		return 1
	case above == 0:
		return c[0].factor
	case above == len(c):
		return c[above-1].factor
	}
	// It is the corrected times that are interpolated, so that they rise wherever the knots' do.
	low, high := c[above-1], c[above]
	along := (value - low.value) / (high.value - low.value)
	return (low.value*low.factor*(1-along) + high.value*high.factor*along) / value
}

func (c curve) typical() float64 {
	if i := slices.IndexFunc(c, func(k knot) bool { return k.percentile == 50 }); i >= 0 {
		return c[i].factor
	}
	return 1
}

// rising keeps the median's knot, and moves any other that would put the percentiles out of order.
func (c curve) rising() curve {
	c = slices.Clone(c)
	median := slices.IndexFunc(c, func(k knot) bool { return k.percentile == 50 })
	for i := median + 1; i < len(c); i++ {
		c[i].factor = max(c[i].factor, c[i-1].factor*c[i-1].value/c[i].value)
	}
	for i := median - 1; i >= 0; i-- {
		c[i].factor = min(c[i].factor, c[i+1].factor*c[i+1].value/c[i].value)
	}
	return c
}

// curveFor has a knot at each percentile that is to be moved. sample is sorted.
func curveFor(sample []float64, metric slo.Metric, shifts results.Figures) curve {
	if len(sample) == 0 || !hasAny(shifts, metric) {
		return nil
	}
	knotAt := func(percentile, shift float64) knot {
		return knot{percentile, stat.Quantile(percentile/100, stat.LinInterp, sample, nil), math.Exp(shift)}
	}
	var c curve
	for _, percentile := range []float64{50, 90, 95, 99} {
		if shift, ok := shifts[results.LatencyAt(metric, percentile)]; ok {
			c = append(c, knotAt(percentile, shift))
		}
	}
	meanShift, hasMean := shifts[results.LatencyAt(metric, results.Mean)]
	hasMedian := len(c) > 0 && c[0].percentile == 50
	if !hasMedian {
		median := knotAt(50, meanShift)
		if !hasMean {
			median.factor = c[0].factor
		}
		c = slices.Insert(c, 0, median)
	}
	if !hasMean || !hasMedian && len(c) == 1 {
		return c.rising()
	}

	// The mean is met by moving what no percentile holds in place: the median if it is free, or else a quartile.
	target, free := stat.Mean(sample, nil)*math.Exp(meanShift), 0
	if hasMedian {
		percentile := 25.0
		if c.rising().mean(sample) < target {
			percentile, free = 75, 1
		}
		quartile := knotAt(percentile, 0)
		quartile.factor = c.rising().factorAt(quartile.value)
		c = slices.Insert(c, free, quartile)
	}
	const furthest, halvings = 1.3, 10
	low, high := c[free].factor/furthest, c[free].factor*furthest
	for range halvings {
		c[free].factor = math.Sqrt(low * high)
		if c.rising().mean(sample) < target {
			low = c[free].factor
		} else {
			high = c[free].factor
		}
	}
	return c.rising()
}

// mean is that of the corrected sample.
func (c curve) mean(sample []float64) (mean float64) {
	for _, value := range sample {
		mean += value * c.factorAt(value) / float64(len(sample))
	}
	return mean
}
