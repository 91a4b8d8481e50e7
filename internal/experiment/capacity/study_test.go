//go:build study

package capacity

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/pkg/slo"
)

type known struct {
	testqueue.Queue
	truth     float64
	objective string
}

// queues have 1 to 64 slots and replies of 50 ms to 30 s, and reach their SLO's limit while some requests queue.
func queues() (all []known) {
	rng := rand.New(rand.NewPCG(8, 8))
	for range 100 {
		q := testqueue.Queue{
			Slots: int(math.Round(math.Pow(64, rng.Float64()))), Service: 0.05 * math.Pow(600, rng.Float64()),
			Spread: float64(rng.IntN(3)) / 2,
		}
		least := 1 - 0.7/math.Pow(float64(q.Slots), 0.35)
		truth := q.Capacity() * (least + (0.93-least)*rng.Float64())
		all = append(all, known{q, truth, objectiveAt(q, truth, 1_500_000)})
	}
	return all
}

type score struct {
	close, held   int
	widths, stays []float64 // stays: server time, in replies' times
	requests      []float64
}

func (s *score) add(k known, rate, low, high, seconds float64, requests int) {
	if math.Abs(rate/k.truth-1) <= 0.1 {
		s.close++
	}
	if low <= k.truth && k.truth <= high {
		s.held++
	}
	s.widths, s.stays, s.requests = append(s.widths, high/low), append(s.stays, seconds/k.Service),
		append(s.requests, float64(requests))
}

func median(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }

func (s *score) log(t *testing.T, name string) {
	t.Logf("%s, of %d: within 10%% in %d, bracket holds in %d, median high/low %.3f, "+
		"median %.0f requests (most %.0f) and %.0f reply times",
		name, len(s.widths), s.close, s.held, median(s.widths), median(s.requests), slices.Max(s.requests),
		median(s.stays))
}

// bisect doubles from one reply's rate and then halves the bracket, judging each stage of n requests by its face.
func bisect(k known, n int, seed uint64, s *score) {
	objective, _ := slo.Parse(k.objective)
	low, high, seconds, requests := 0.0, math.Inf(1), 0.0, 0
	for rate := 1 / k.Service; high/low > ratePrecision; {
		seed += 1000
		tracker, records := slo.NewTracker(objective, 0), k.Run(rate, n, seed)
		for _, r := range records {
			tracker.Add(r)
		}
		seconds, requests = seconds+records[n-1].End.Seconds(), requests+n
		if *tracker.Result(false).Met {
			low, rate = rate, min(2*rate, math.Sqrt(rate*high))
		} else {
			high, rate = rate, max(rate/2, math.Sqrt(rate*low))
		}
	}
	s.add(k, math.Sqrt(low*high), low, high, seconds, requests)
}

func TestStudySearchOnKnownQueues(t *testing.T) {
	// One search of each queue would leave the shares uncertain by 3 points.
	all := slices.Repeat(queues(), 5)
	var ours score
	unfinished := 0
	for i, k := range all {
		m := &queueTrials{Queue: k.Queue, seed: uint64(i) << 20}
		c := m.search(k.objective, 100*forever, false)
		if c.Outcome != results.Found {
			unfinished++
		}
		or := func(p *float64, v float64) float64 {
			if p == nil {
				return v
			}
			return *p
		}
		ours.add(k, or(c.Rate, 0), or(c.Low, 0), or(c.High, math.Inf(1)), m.elapsed.Seconds(), m.requests)
	}
	ours.log(t, "this search")
	t.Log("unfinished at 50,000 requests:", unfinished)
	assert.GreaterOrEqual(t, ours.close, len(all)*9/10)
	assert.GreaterOrEqual(t, ours.held, len(all)*9/10)
	assert.LessOrEqual(t, median(ours.widths), 1.25)

	var plain score
	for i, k := range all[:200] {
		bisect(k, 8000, uint64(i), &plain)
	}
	plain.log(t, "bisection with stages of 8,000")
}

func TestStudyAQuickServerIsSearchedInThreeMinutes(t *testing.T) {
	var seconds []float64
	for _, spread := range []float64{0, 1} {
		q := testqueue.Queue{Slots: 4, Service: 0.05, Spread: spread}
		for seed := range uint64(20) {
			m := &queueTrials{Queue: q, seed: seed}
			assert.Equal(t, results.Found, m.search("ttft<100ms@p95", forever, false).Outcome)
			seconds = append(seconds, m.elapsed.Seconds())
		}
		t.Logf("spread %v: median %.0f s, longest %.0f s", spread, median(seconds), slices.Max(seconds))
		assert.Less(t, median(seconds), 180.0)
		seconds = nil
	}
}
