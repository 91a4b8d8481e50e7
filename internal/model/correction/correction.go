// Package correction mends what a simulation leaves unexplained.
//
// A simulation is right about shapes, and interpolation is right near the measured levels. To have both, the log
// ratio of each measured figure to the simulated one is taken for a smooth function of the load and the lengths, and
// is interpolated by a Gaussian process (Kennedy and O'Hagan, 2001). Far from all levels it fades to nothing, and
// its doubt grows. It is then applied to each request's times, so that records, percentiles and verdicts agree.
package correction

import (
	"cmp"
	"math"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Correction has a process for each figure that some level left unexplained.
type Correction map[results.Figure]*process

// New builds the one that a fit saved. It is empty for a fit that has none.
func New(levels []results.FitLevel, kernels map[results.Figure]results.Kernel) Correction {
	c := Correction{}
	for figure, kernel := range kernels {
		if p := newProcess(samplesOf(levels, figure), kernel); p != nil {
			c[figure] = p
		}
	}
	return c
}

// Learn chooses a kernel for each figure.
func Learn(levels []results.FitLevel) map[results.Figure]results.Kernel {
	kernels := map[results.Figure]results.Kernel{}
	for _, figure := range fleet.Ranged {
		if samples := samplesOf(levels, figure); samples != nil {
			kernels[figure] = learnKernel(samples, figure)
		}
	}
	return kernels
}

// Estimate says, in logarithms, how far each figure is to be moved, and the standard deviation of that.
type Estimate struct {
	Shift, Deviation results.Figures
}

// At gives the estimate for a load with these simulated figures.
func (c Correction) At(at results.Conditions, simulated results.Figures) Estimate {
	e := Estimate{Shift: results.Figures{}, Deviation: results.Figures{}}
	for figure, p := range c {
		if simulated[figure] > 0 {
			e.Shift[figure], e.Deviation[figure] = p.at(placeOf(at, simulated[figure]))
		}
	}
	return e
}

// Without gives the estimate for some levels of one load that the correction was built from, by the others alone.
// unexplained is what each level leaves now, which may differ from what it left then.
func (c Correction) Without(levels []int, unexplained func(level int) results.Figures) Estimate {
	e := Estimate{Shift: results.Figures{}, Deviation: results.Figures{}}
	for figure, p := range c {
		value := func(other int) float64 { return unexplained(other)[figure] }
		if shift, deviation, ok := p.without(levels, value); ok {
			e.Shift[figure], e.Deviation[figure] = shift, deviation
		}
	}
	return e
}

// Unexplained gives the log ratios of a level's measured figures to its simulated ones.
// Only TTFT and ITL can be corrected, so where their means were not measured, E2E or the throughput stands in.
func Unexplained(measured, simulated results.Figures, steadyUsers bool) results.Figures {
	u := results.Figures{}
	for _, figure := range fleet.Ranged {
		if measured[figure] > 0 && simulated[figure] > 0 {
			u[figure] = math.Log(measured[figure] / simulated[figure])
		}
	}
	e2e := cmp.Or(u[results.E2EMean], u[results.E2EP50])
	if steadyUsers { // by Little's law
		e2e = cmp.Or(-u[results.TokenRate], -u[results.RequestRate], e2e)
	}
	if e2e == 0 {
		return u
	}
	if !hasAny(u, slo.TTFT) && !hasAny(u, slo.ITL) {
		u[results.TTFTMean] = e2e
	}
	whole, waiting := simulated[results.E2EMean], simulated[results.TTFTMean]
	decoding := whole*math.Exp(e2e) - waiting*math.Exp(cmp.Or(u[results.TTFTMean], u[results.TTFTP50]))
	// Where requests mostly wait, what is left for decoding is a small difference of two rough numbers.
	const leastShare = 0.3
	if _, given := u[results.ITLMean]; !given && min(decoding, whole-waiting) > leastShare*whole {
		u[results.ITLMean] = math.Log(decoding / (whole - waiting))
	}
	return u
}

func hasAny(f results.Figures, metric slo.Metric) bool {
	for figure := range f {
		if figure.Metric() == metric {
			return true
		}
	}
	return false
}
