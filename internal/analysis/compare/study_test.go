//go:build study

package compare

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/internal/testutil/testrun"
	"github.com/loadtest/loadtest/pkg/stats"
)

func side(q testqueue.Queue, rate float64, n int, seed uint64) Run {
	level := &results.Level{Load: results.Load{Mode: results.Open, Rate: &rate}}
	return Run{
		&results.Run{Method: *testrun.Method("ttft<2s"), Levels: []*results.Level{level}},
		func(visit func(*stats.Record)) error {
			for _, r := range q.Run(rate, n, seed) {
				visit(r)
			}
			return nil
		},
	}
}

func TestStudyFalseAlarmsUpToTheEdgeOfCapacity(t *testing.T) {
	const pairs = 200
	for _, q := range []testqueue.Queue{
		{Slots: 1, Service: 1}, {Slots: 4, Service: 1, Spread: 1}, {Slots: 32, Service: 1, Spread: 0.5},
	} {
		for _, load := range []float64{0.5, 0.8, 0.9, 0.95} {
			var counts []int
			for _, n := range []int{100, 500} {
				alarms := 0
				for pair := range uint64(pairs) {
					r, err := Compare([]Run{side(q, load*q.Capacity(), n, 2*pair)},
						[]Run{side(q, load*q.Capacity(), n, 2*pair+1)}, Options{Threshold: 0.05})
					require.NoError(t, err)
					alarms += min(1, r.Count(results.Worse))
				}
				counts = append(counts, alarms)
				assert.LessOrEqual(t, alarms, pairs/20)
			}
			t.Logf("%+v at %v of capacity, with 100 and 500 requests: %v alarms in %d pairs", q, load, counts, pairs)
		}
	}
}

func TestStudyFalseAlarmsInClosedLoops(t *testing.T) {
	const pairs, n = 200, 100
	q := testqueue.Queue{Slots: 4, Service: 1, Spread: 1}
	for _, users := range []int{2, 8, 32} {
		closed := func(seed uint64) Run {
			level := &results.Level{Load: results.Load{Mode: results.Closed, Concurrency: &users}}
			return Run{&results.Run{Levels: []*results.Level{level}}, func(visit func(*stats.Record)) error {
				for r := range q.Closed(users, 0.01, seed) {
					visit(r)
					if r.Seq == n-1 {
						break
					}
				}
				return nil
			}}
		}
		alarms := 0
		for pair := range uint64(pairs) {
			r, err := Compare([]Run{closed(2 * pair)}, []Run{closed(2*pair + 1)}, Options{Threshold: 0.05})
			require.NoError(t, err)
			alarms += min(1, r.Count(results.Worse))
		}
		t.Logf("%d users: %d alarms in %d pairs", users, alarms, pairs)
		assert.LessOrEqual(t, alarms, pairs/20)
	}
}
