// Package testqueue is an event-driven queue whose answers are known, for testing the statistics.
package testqueue

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Queue is a first-come, first-served server.
type Queue struct {
	Slots   int
	Service float64 // mean seconds in a slot, of which the first tenth is prefill
	// Spread is the standard deviation of the decoding time over its mean: 0 is fixed, 1 exponential.
	Spread float64
}

// Capacity is the highest rate that the queue can sustain.
func (q Queue) Capacity() float64 { return float64(q.Slots) / q.Service }

// Records yields the requests of an endless Poisson run that starts empty, in due order.
func (q Queue) Records(rate float64, seed uint64) iter.Seq[*stats.Record] {
	return q.serve(seed, func(rng *rand.Rand, due, _ float64) float64 { return due + rng.ExpFloat64()/rate })
}

// Closed does the same for users who start over so many seconds, and each send again as their reply ends.
func (q Queue) Closed(users int, stagger float64, seed uint64) iter.Seq[*stats.Record] {
	ready := make([]float64, users)
	for i := range ready {
		ready[i] = stagger * float64(i) / float64(users)
	}
	return q.serve(seed, func(_ *rand.Rand, _, end float64) float64 {
		replaceFirst(ready, end)
		return ready[0]
	})
}

func replaceFirst(sorted []float64, v float64) {
	i, _ := slices.BinarySearch(sorted[1:], v)
	copy(sorted, sorted[1:i+1])
	sorted[i] = v
}

func (q Queue) serve(seed uint64, nextDue func(rng *rand.Rand, due, end float64) float64) iter.Seq[*stats.Record] {
	return func(yield func(*stats.Record) bool) {
		rng := rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, seed+1))
		free := make([]float64, q.Slots)
		for seq, due := 0, 0.0; ; seq++ {
			first := max(due, free[0]) + 0.1*q.Service
			length := 1 - q.Spread + q.Spread*rng.ExpFloat64()
			end := first + 0.9*q.Service*length
			replaceFirst(free, end)
			tokens := 1 + max(1, int(math.Round(99*length)))
			at := &[3]stats.Time{stats.Time(math.Round(due * 1e9)), stats.Time(math.Round(first * 1e9)), stats.Time(math.Round(end * 1e9))}
			if !yield(&stats.Record{
				Seq: seq, Due: at[0], Sent: &at[0], First: &at[1], Last: &at[2], End: at[2],
				Outcome: stats.OK, OutputTokens: tokens, Chunks: tokens,
			}) {
				return
			}
			due = nextDue(rng, due, end)
		}
	}
}

// Run returns the first n records.
func (q Queue) Run(rate float64, n int, seed uint64) []*stats.Record {
	records := make([]*stats.Record, 0, n)
	for r := range q.Records(rate, seed) {
		records = append(records, r)
		if len(records) == n {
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
