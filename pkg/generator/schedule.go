package generator

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// Even is an endless schedule of offsets, 1/rate seconds apart. Like the others, it starts at zero.
func Even(rate float64) iter.Seq[time.Duration] {
	return schedule(rate, func() func() float64 { return func() float64 { return 1 } })
}

// Poisson is the schedule of many independent users, at a mean rate a second.
func Poisson(rate float64, seed uint64) iter.Seq[time.Duration] {
	return schedule(rate, func() func() float64 { return rand.New(source(seed)).ExpFloat64 })
}

// Gamma has gaps whose standard deviation is cv times their mean:
// burstier than Poisson above 1, and smoother below.
func Gamma(rate, cv float64, seed uint64) iter.Seq[time.Duration] {
	shape := 1 / (cv * cv)
	return schedule(rate, func() func() float64 {
		return distuv.Gamma{Alpha: shape, Beta: shape, Src: source(seed)}.Rand
	})
}

func source(seed uint64) rand.Source {
	// PCG gives related streams for neighbouring seeds unless they are spread first.
	return rand.NewPCG(seed*0x9e3779b97f4a7c15, 0xa5a5a5a5a5a5a5a5^seed)
}

// schedule sums gaps of mean 1 and scales the sum, so that rounding does not build up.
func schedule(rate float64, newGaps func() func() float64) iter.Seq[time.Duration] {
	const never = 1 << 62 // nanoseconds, which is near where a Duration overflows
	return func(yield func(time.Duration) bool) {
		gap := newGaps()
		for sum := 0.0; ; sum += gap() {
			ns := math.Round(sum / rate * 1e9)
			if !(ns >= 0 && ns < never) || !yield(time.Duration(ns)) {
				return
			}
		}
	}
}
