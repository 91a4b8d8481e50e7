package generator

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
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
	return schedule(rate, func() func() float64 { return distuv.Gamma{Alpha: shape, Beta: shape, Src: source(seed)}.Rand })
}

func source(seed uint64) rand.Source {
	// PCG gives related streams for neighbouring seeds unless they are spread first.
	return rand.NewPCG(seed*0x9e3779b97f4a7c15, 0xa5a5a5a5a5a5a5a5^seed)
}

// schedule sums gaps of mean 1 and scales the sum, so that rounding does not build up.
func schedule(rate float64, newGaps func() func() float64) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		gap := newGaps()
		for sum := 0.0; ; sum += gap() {
			ns := math.Round(sum / rate * 1e9)
			if !(ns >= 0 && ns < 1<<62) || !yield(time.Duration(ns)) {
				return
			}
		}
	}
}

// ParseRate reads "2", "2/s", "120/m" or "7200/h" as requests a second.
func ParseRate(text string) (float64, error) {
	number, unit, hasUnit := strings.Cut(strings.ToLower(text), "/")
	seconds := 1.0
	if hasUnit {
		seconds = map[string]float64{
			"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600,
		}[strings.TrimSpace(unit)]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || seconds == 0 || math.IsNaN(n) {
		return 0, fmt.Errorf("%q is not a rate; try 2/s or 120/m", text)
	}
	if r := n / seconds; r >= 1e-5 && r <= 1e6 {
		return r, nil
	}
	return 0, fmt.Errorf("the rate %q is not between 0.00001/s and 1000000/s; try 2/s", text)
}
