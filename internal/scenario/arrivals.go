package scenario

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/generator"
)

// Arrivals is the pattern of an open loop's gaps.
type Arrivals struct {
	kind string
	cv   float64
}

func parseArrivals(text string) (Arrivals, error) {
	kind, number, hasNumber := strings.Cut(strings.ToLower(text), ":")
	cv, _ := strconv.ParseFloat(number, 64)
	if kind == "gamma" && cv >= 0.01 && cv <= 10 || !hasNumber && (kind == "poisson" || kind == "even") {
		return Arrivals{kind, cv}, nil
	}
	return Arrivals{}, fmt.Errorf("%q is not a pattern; try poisson, even or gamma:2 (a variation from 0.01 to 10)", text)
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
