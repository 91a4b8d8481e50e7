package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Length is a number drawn for each request: fixed, uniform between two bounds, or normal.
type Length struct {
	low, high int
	spread    int // if positive, the standard deviation around low
}

const maxLength = 10_000_000

// Fixed is always n.
func Fixed(n int) Length { return Length{low: n, high: n} }

// ParseLength reads "128", "64..512" (both included) or "512~100" (mean and standard deviation).
func ParseLength(text string) (Length, error) {
	number := func(s string) int {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n > maxLength {
			return -1
		}
		return n
	}
	l := Fixed(number(text))
	if low, high, ok := strings.Cut(text, ".."); ok {
		l = Length{low: number(low), high: number(high)}
	} else if mean, spread, ok := strings.Cut(text, "~"); ok {
		l = Length{number(mean), number(mean), number(spread)}
	}
	if l.low < 1 || l.high < l.low || l.spread < 0 {
		return l, fmt.Errorf("%q is not a length from 1 to 10000000; try 128, 64..512 or 512~100", text)
	}
	return l, nil
}

func (l Length) String() string {
	switch {
	case l.spread > 0:
		return fmt.Sprintf("%d~%d", l.low, l.spread)
	case l.high > l.low:
		return fmt.Sprintf("%d..%d", l.low, l.high)
	}
	return strconv.Itoa(l.low)
}

// Mean is the expected length.
func (l Length) Mean() float64 { return float64(l.low+l.high) / 2 }

// draw cuts a normal length off equally on both sides, at 1 and at twice the mean, so that the mean holds.
func (l Length) draw(rng *rand.Rand) int {
	if l.spread == 0 {
		return l.low + rng.IntN(l.high-l.low+1)
	}
	for {
		if n := l.low + int(math.Round(float64(min(l.spread, 100*l.low))*rng.NormFloat64())); n >= 1 && n < 2*l.low {
			return n
		}
	}
}
