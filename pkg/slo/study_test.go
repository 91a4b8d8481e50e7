//go:build study

package slo_test

import (
	"testing"

	"github.com/loadtest/loadtest/internal/testutil/testqueue"
)

func TestStudyQueuesRarelyFoolTheVerdict(t *testing.T) {
	for _, q := range []testqueue.Queue{
		{Slots: 1, Service: 1}, {Slots: 1, Service: 1, Spread: 1}, {Slots: 4, Service: 1, Spread: 0.5},
	} {
		for _, load := range []float64{0.5, 0.8} {
			assertRarelyFooled(t, q, load, 60, 100, 200, 400, 1000)
		}
	}
}
