package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Length is a number drawn for each request: fixed, uniform between two bounds, normal or log-normal.
type Length struct {
	low, high int
	spread    int // if positive, the standard deviation around low
	// most is set for a log-normal length, and bounds its tail.
	most int
}

const maxLength = 10_000_000

// Fixed is always n.
func Fixed(n int) Length { return Length{low: n, high: n} }

// ParseLength reads "128", "64..512" (both included) "512~100" (mean and standard deviation),
// or "lognormal:512~400", which may end with a bound, as in "lognormal:512~400..4000".
func ParseLength(text string) (Length, error) {
	number := func(s string) int {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n > maxLength {
			return -1
		}
		return n
	}
	l := Fixed(number(text))
	if shape, rest, ok := strings.Cut(text, ":"); ok {
		moments, most, bounded := strings.Cut(rest, "..")
		mean, spread, _ := strings.Cut(moments, "~")
		l = Length{number(mean), number(mean), number(spread), maxLength}
		if bounded {
			l.most = number(most)
		}
		name := strings.ReplaceAll(strings.TrimSpace(shape), "-", "")
		if !strings.EqualFold(name, "lognormal") || l.most <= l.low || l.spread == 0 {
			l.low = -1
		}
	} else if low, high, ok := strings.Cut(text, ".."); ok {
		l = Length{low: number(low), high: number(high)}
	} else if mean, spread, ok := strings.Cut(text, "~"); ok {
		l = Length{low: number(mean), high: number(mean), spread: number(spread)}
	}
	if l.low < 1 || l.high < l.low || l.spread < 0 {
		return l, fmt.Errorf("%q is not a length from 1 to 10000000; try 128, 64..512, 512~100 or lognormal:512~400",
			text)
	}
	return l, nil
}

func (l Length) String() string {
	switch {
	case l.most == maxLength:
		return fmt.Sprintf("lognormal:%d~%d", l.low, l.spread)
	case l.most > 0:
		return fmt.Sprintf("lognormal:%d~%d..%d", l.low, l.spread, l.most)
	case l.spread > 0:
		return fmt.Sprintf("%d~%d", l.low, l.spread)
	case l.high > l.low:
		return fmt.Sprintf("%d..%d", l.low, l.high)
	}
	return strconv.Itoa(l.low)
}

// Mean is the expected length.
func (l Length) Mean() float64 { return float64(l.low+l.high) / 2 }

// Draw cuts a normal length off equally on both sides, at 1 and at twice the mean, so that the mean holds.
func (l Length) Draw(rng *rand.Rand) int {
	if l.spread == 0 {
		return l.low + rng.IntN(l.high-l.low+1)
	}
	if l.most > 0 {
		// These are the parameters of the logarithm that give the length its mean and standard deviation.
		variance := math.Log1p(math.Pow(float64(l.spread)/float64(l.low), 2))
		drawn := float64(l.low) * math.Exp(math.Sqrt(variance)*rng.NormFloat64()-variance/2)
		return max(1, int(math.Round(min(drawn, float64(l.most)))))
	}
	// At so many times the mean the cut curve is flat already, and a wider one would only take more draws.
	const widest = 100
	spread := float64(min(l.spread, widest*l.low))
	for {
		n := l.low + int(math.Round(spread*rng.NormFloat64()))
		if n >= 1 && n < 2*l.low {
			return n
		}
	}
}
