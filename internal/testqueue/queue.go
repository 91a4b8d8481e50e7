// Package testqueue is an event-driven queue whose answers are known, for testing the statistics.
package testqueue

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Queue is a first-come, first-served server with Poisson arrivals.
type Queue struct {
	Slots   int
	Service float64 // mean seconds in a slot, of which the first tenth is prefill
	// Spread is the standard deviation of the decoding time over its mean: 0 is fixed, 1 exponential.
	Spread float64
}

// Capacity is the highest rate that the queue can sustain.
func (q Queue) Capacity() float64 { return float64(q.Slots) / q.Service }

// Records yields the requests of an endless run that starts empty, in due order.
func (q Queue) Records(rate float64, seed uint64) iter.Seq[*stats.Record] {
	return func(yield func(*stats.Record) bool) {
		rng := rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, seed+1))
		free := make([]float64, q.Slots) // sorted
		at := func(seconds float64) *stats.Time { return new(stats.Time(math.Round(seconds * 1e9))) }
		for seq, due := 0, 0.0; ; seq, due = seq+1, due+rng.ExpFloat64()/rate {
			first := max(due, free[0]) + 0.1*q.Service
			length := 1 - q.Spread + q.Spread*rng.ExpFloat64()
			end := first + 0.9*q.Service*length
			i, _ := slices.BinarySearch(free[1:], end)
			copy(free, free[1:i+1])
			free[i] = end
			tokens := 1 + max(1, int(math.Round(99*length)))
			if !yield(&stats.Record{
				Seq: seq, Due: *at(due), Sent: at(due), First: at(first), Last: at(end), End: *at(end),
				Outcome: stats.OK, OutputTokens: tokens, Chunks: tokens,
			}) {
				return
			}
		}
	}
}

// Run returns the first n records.
func (q Queue) Run(rate float64, n int, seed uint64) []*stats.Record {
	records := make([]*stats.Record, 0, n)
	for r := range q.Records(rate, seed) {
		if records = append(records, r); len(records) == n {
			break
		}
	}
	return records
}

// TTFT returns the value that the given share of requests stays under, from a run of n.
func (q Queue) TTFT(rate, share float64, n int) stats.Time {
	var h stats.Histogram
	for r := range q.Records(rate, 1<<40) {
		if h.Add(*r.First - r.Due); h.Count() == n {
			break
		}
	}
	t, _ := h.Percentile(100 * share)
	return t
}
