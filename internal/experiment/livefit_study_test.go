//go:build study

package experiment_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func TestStudyOfTheWaysOfAdmitting(t *testing.T) {
	for i := range 30 {
		rng := rand.New(rand.NewPCG(uint64(i), 2))
		slots, tokens := 8<<rng.IntN(4), int(2500*math.Pow(6, rng.Float64()))
		spec := fmt.Sprintf("slots=%d,seed=%d,token-budget=%d", slots, i+1, 512*(i%2))
		// Whole requests are let in, so with few slots the size is known only to about one of them.
		assertFindsKVCache(t, spec, tokens, 0.05+1/float64(slots))
	}
}
