package capacity

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/internal/testutil/testrun"
	"github.com/loadtest/loadtest/pkg/stats"
)

// queueTrials runs trials on an event-driven queue, and adds up what they cost.
type queueTrials struct {
	testqueue.Queue
	seed     uint64
	requests int
	elapsed  time.Duration
	peak     int
	// hook, if set, may change a level before the search sees it.
	hook func(Trial, *results.Level)
}

func (m *queueTrials) run(t Trial) (*results.Level, error) {
	m.seed += 1000
	arrivals := m.Records(t.Rate, m.seed)
	if t.Users > 0 {
		arrivals = m.Closed(t.Users, t.Stagger.Seconds(), m.seed)
	}
	a, l := stats.NewAccumulator(0), new(results.Level)
	var unwatched []*stats.Record
	var ends []stats.Time
	sent, settled := 0, false
	for r := range arrivals {
		// The watcher sees a record only once it and all before it have ended.
		for ; len(unwatched) > 0 && unwatched[0].End <= r.Due && !settled; unwatched = unwatched[1:] {
			settled = t.Watch(unwatched[0])
		}
		ends = slices.DeleteFunc(ends, func(end stats.Time) bool { return end <= r.Due })
		if t.InFlight > 0 && len(ends) >= t.InFlight {
			l.Stopped = results.StoppedInFlight
		}
		if settled || sent == t.Requests || l.Stopped != "" || time.Duration(r.Due) > t.Within {
			break
		}
		a.Add(r)
		sent, unwatched, ends = sent+1, append(unwatched, r), append(ends, r.End)
		m.peak = max(m.peak, len(ends))
	}
	for _, r := range unwatched {
		t.Watch(r)
	}
	l.Figures = a.Figures()
	m.requests, m.elapsed = m.requests+sent, m.elapsed+min(time.Duration(l.Duration*1e9), t.Within)
	if m.hook != nil {
		m.hook(t, l)
	}
	return l, nil
}

// search allows at most 50,000 requests.
func (m *queueTrials) search(objective string, budget time.Duration, byUsers bool) *results.Capacity {
	const most = 50_000
	c, _ := Search{
		Options: Options{By: map[bool]string{true: results.SearchUsers}[byUsers], TargetRate: 1000},
		Method:  testrun.Method(objective), MostUsers: 20_000,
		Run: func(t Trial) (*results.Level, error) {
			t.Requests = min(t.Requests, most-m.requests)
			return m.run(t)
		},
		Left: func() time.Duration { return time.Duration(min(1, most-m.requests)) * (budget - m.elapsed) },
	}.Find()
	return c
}

// objectiveAt makes an SLO whose capacity is the given rate.
func objectiveAt(q testqueue.Queue, rate float64, n int) string {
	return fmt.Sprintf("ttft<%fms@p95", q.TTFT(rate, 0.95, n).Ms()+1e-5)
}

const forever = 1000 * time.Hour

func TestTheBracketHoldsAKnownCapacityForShortAndLongReplies(t *testing.T) {
	for _, service := range []float64{0.05, 1, 30} {
		q := testqueue.Queue{Slots: 4, Service: service, Spread: 0.5}
		truth, m := 0.7*q.Capacity(), &queueTrials{Queue: q}
		objective := objectiveAt(q, truth, 200_000)
		c := m.search(objective, forever, false)
		require.Equal(t, results.Found, c.Outcome)
		assert.True(t, *c.Low <= truth && truth <= *c.High && *c.High / *c.Low <= 1.5,
			"%v to %v, not %v", *c.Low, *c.High, truth)
		assert.InEpsilon(t, truth, *c.Rate, 0.1)
		assert.InEpsilon(t, 100**c.Rate, *c.OutputTokens, 0.1)
		assert.Equal(t, int(math.Ceil(1000 / *c.Low)), *c.Replicas)
		assert.Contains(t, c.Binding, "ttft<")
		assert.Less(t, m.peak, 100, "the server is never flooded")
	}
}

func TestWithALaxSLOTheBacklogBinds(t *testing.T) {
	q := testqueue.Queue{Slots: 8, Service: 1}
	c := (&queueTrials{Queue: q}).search("ttft<10m", forever, false)
	require.Equal(t, results.Found, c.Outcome)
	assert.True(t, *c.Low <= 8 && 8 <= *c.High, "%v to %v", *c.Low, *c.High)
	assert.Equal(t, "backlog", c.Binding)
}

func TestByUsers(t *testing.T) {
	// With 30 users on 10 slots, each waits for two others.
	m := &queueTrials{Queue: testqueue.Queue{Slots: 10, Service: 1}}
	c := m.search("ttft<2110ms", forever, true)
	require.Equal(t, results.Found, c.Outcome)
	assert.Equal(t, []any{30, 31.0}, []any{*c.Concurrency, *c.High})
	assert.InEpsilon(t, 10, *c.Rate, 0.05)
	assert.Equal(t, results.Unbounded, (&queueTrials{Queue: m.Queue}).search("itl<1s", forever, true).Outcome)
}

func TestOtherEndings(t *testing.T) {
	q := testqueue.Queue{Slots: 4, Service: 30}
	m := &queueTrials{Queue: q}
	assert.Equal(t, results.MissedAlone, m.search("ttft<1s", forever, false).Outcome)
	assert.Less(t, m.requests, 5)

	m = &queueTrials{Queue: q}
	c := m.search("ttft<20s", 10*time.Minute, false)
	assert.Equal(t, results.OutOfTime, c.Outcome)
	assert.Equal(t, 10*time.Minute, m.elapsed)
	assert.Greater(t, *c.Needed, 600.0)

	m = &queueTrials{Queue: q, hook: func(_ Trial, l *results.Level) {
		l.Warnings = []results.Warning{{Code: "client_limited"}}
	}}
	c = m.search("ttft<20s", forever, false)
	assert.Equal(t, results.ClientGaveOut, c.Outcome)
	assert.Nil(t, c.High, "that trial says nothing of the server")
}

func TestTrialsThatContradictEachOtherNeverLeadToAFlood(t *testing.T) {
	s := &search{precision: ratePrecision, points: []point{
		{load: 5, State: settle.State{Requests: 100, Excess: -3}},
		{load: 9, State: settle.State{Requests: 2000, Excess: 0.3}},
		{load: 10, State: settle.State{Requests: 100, Excess: -3, Met: true}},
	}}
	s.low = &s.points[2]
	assert.Equal(t, 12.2, s.next())
}
