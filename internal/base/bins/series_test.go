package bins

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASeriesMeasuresItsCorrelationInBoundedMemory(t *testing.T) {
	const runs, n = 40, 20_000
	for _, repeats := range []int{1, 50} {
		mean := 0.0
		for seed := range uint64(runs) {
			var s Series
			rng, value := rand.New(rand.NewPCG(seed, 1)), 0.0
			for i := range n {
				if i%repeats == 0 {
					value = rng.NormFloat64()
				}
				s.Add(time.Duration(i)*time.Second, value)
			}
			single, longRun := s.Variance()
			mean += longRun / single / runs
			assert.LessOrEqual(t, len(s.line.All), most)
		}
		assert.InEpsilon(t, repeats, mean, 0.15)
	}
}
