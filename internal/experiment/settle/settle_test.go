package settle

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/internal/testutil/testrun"
)

// watch follows a queue until done says so, or for the most requests.
func watch(q testqueue.Queue, load float64, objective string, seed uint64, done func(State) bool) (s State) {
	const most = 5000
	j := New(testrun.Method(objective), true, tally.SettleRisk)
	for r := range q.Records(load*q.Capacity(), seed) {
		if j.Add(r) {
			s = j.State()
			if done(s) || s.Requests >= most {
				break
			}
		}
	}
	return s
}

func settled(s State) bool { return s.Settled }

// boundary is the objective that the queue meets exactly.
func boundary(q testqueue.Queue, load float64, n int) string {
	return fmt.Sprintf("ttft<%fms@p95", q.TTFT(load*q.Capacity(), 0.95, n).Ms())
}

func TestClearCasesSettleEarly(t *testing.T) {
	q := testqueue.Queue{Slots: 4, Service: 1, Spread: 0.5}
	for seed := range uint64(10) {
		s := watch(q, 0.5, "ttft<10s", seed, settled)
		assert.True(t, s.Met && s.Requests < 500, "%+v", s)
		s = watch(q, 0.5, "ttft<50ms", seed, settled)
		assert.True(t, s.Missed && s.Requests < 5, "%+v", s)
	}
}

func TestOverloadIsNeverMetHoweverLaxTheSLO(t *testing.T) {
	for seed := range uint64(10) {
		s := watch(testqueue.Queue{Slots: 4, Service: 1}, 1.2, "ttft<100m", seed, func(s State) bool {
			return s.Met || s.Backlog == Growing
		})
		assert.Equal(t, Growing, s.Backlog)
	}
}

func TestVariedRepliesOnManySlotsAreNoBacklog(t *testing.T) {
	for seed := range uint64(20) {
		s := watch(testqueue.Queue{Slots: 32, Service: 1, Spread: 1}, 0.6, "ttft<1m", seed, func(s State) bool {
			return s.Met || s.Backlog == Growing
		})
		assert.True(t, s.Met, "%+v", s)
	}
}
