package scenario

import (
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/generator"
)

// Arrivals is the pattern of an open loop's gaps.
type Arrivals struct {
	kind string
	cv   float64
}

// ParseArrivals reads the value of --arrivals.
func ParseArrivals(text string) (Arrivals, error) {
	kind, number, hasNumber := strings.Cut(strings.ToLower(text), ":")
	cv, _ := strconv.ParseFloat(number, 64)
	const leastCV, mostCV = 0.01, 10 // from all but even, to all but one burst
	isGamma := kind == "gamma" && cv >= leastCV && cv <= mostCV
	if isGamma || !hasNumber && (kind == "poisson" || kind == "even") {
		return Arrivals{kind, cv}, nil
	}
	return Arrivals{}, fmt.Errorf("%q is not a pattern; try poisson, even or gamma:2 (a variation from %v to %v)",
		text, leastCV, mostCV)
}

func (a Arrivals) String() string {
	if a.kind == "gamma" {
		return fmt.Sprintf("gamma:%v", a.cv)
	}
	return a.kind
}

// Schedule gives the offsets of arrivals at a rate.
func (a Arrivals) Schedule(rate float64, seed uint64) iter.Seq[time.Duration] {
	switch a.kind {
	case "even":
		return generator.Even(rate)
	case "gamma":
		return generator.Gamma(rate, a.cv, seed)
	}
	return generator.Poisson(rate, seed)
}

// Staged bends a schedule to the stages' rates: a unit of it passes whenever one arrival is expected.
func (a Arrivals) Staged(stages []results.Stage, seed uint64) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		var began time.Duration
		var before float64 // arrivals expected in the stages that are over
		left := stages
		for unit := range a.Schedule(1, seed) {
			for ; len(left) > 0; left = left[1:] {
				expected := (left[0].Rate + left[0].EndRate) / 2 * left[0].Duration.Seconds()
				if unit.Seconds() < before+expected {
					break
				}
				began, before = began+time.Duration(left[0].Duration), before+expected
			}
			if len(left) == 0 {
				return
			}
			// Solve rate × t + slope × t² / 2 = n, in the form that also holds without a slope.
			s, n := left[0], unit.Seconds()-before
			slope := (s.EndRate - s.Rate) / s.Duration.Seconds()
			t := 2 * n / max(s.Rate+math.Sqrt(max(0, s.Rate*s.Rate+2*slope*n)), 1e-12)
			if !yield(began + time.Duration(math.Round(t*1e9))) {
				return
			}
		}
	}
}
