package slo_test

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func ms(v float64) *stats.Time { return new(stats.Time(v * 1e6)) }

func parse(t *testing.T, text string) slo.Objective {
	o, err := slo.Parse(text)
	require.NoError(t, err)
	return o
}

// replies are due a second apart, and have the given TTFT and an ITL of 10 ms.
func replies(n int, ttft float64) (records []*stats.Record) {
	for i := range n {
		due := float64(1000 * i)
		records = append(records, &stats.Record{
			Due: *ms(due), First: ms(due + ttft), Last: ms(due + ttft + 100), End: *ms(due + ttft + 100),
			Outcome: stats.OK, OutputTokens: 11, Chunks: 11, MaxGap: ms(10),
		})
	}
	return records
}

func judge(o slo.Objective, groups ...[]*stats.Record) *slo.Tracker {
	tracker := slo.NewTracker(o, 0)
	for _, records := range groups {
		for _, r := range records {
			tracker.Add(r)
		}
	}
	return tracker
}

func with(outcome stats.Outcome, records []*stats.Record) []*stats.Record {
	for _, r := range records {
		r.Outcome = outcome
	}
	return records
}

func ExampleTracker() {
	objective, _ := slo.Parse("ttft<200ms@p95")
	tracker := slo.NewTracker(objective, 0)
	for _, r := range replies(20, 150) {
		tracker.Add(r)
	}
	result := tracker.Result(false)
	fmt.Println(*result.Met, result.Conclusive, *result.Needed)
	// Output: true false 59
}

func TestParse(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"ttft<200ms@p95": "ttft<200ms@p95", " TTFT < 0.2 s ": "ttft<0.2s@p95", "tpot<50ms@99.9": "itl<50ms@p99.9",
		"tps>30": "tps>30@p95", "errors<1%": "errors<1%", "gap<500us@p100": "gap<500us@p100",
		"e2e<1.50m": "e2e<1.5m@p95",
	} {
		assert.Equal(t, want, parse(t, text).String())
	}
	assert.Equal(t, *ms(90_000), parse(t, "e2e<1.5m").Limit)
	assert.Equal(t, *ms(40), parse(t, "tps>25").Limit)
	for _, text := range []string{
		"", "ttft", "ttft<200", "ttft>200ms", "ttft<=200ms", "ttft<0ms", "ttft<-1s", "ttft<1h", "speed<1s", "tps<30",
		"tps>0", "tps>3ms",
		"ttft<1s@p0", "ttft<1s@0.95", "ttft<1s@p101", "errors<1", "errors<0%", "errors<1%@p95", "ttft<NaNms",
	} {
		_, err := slo.Parse(text)
		require.ErrorContains(t, err, strconv.Quote(text))
		assert.ErrorContains(t, err, "; try ")
	}
}

func TestWhatParsesPrintsAsItParses(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(
			`((ttft|tpot|e2e|gap)<[0-9]{1,4}(\.[0-9]{1,3})?(us|ms|s|m)|tps>[0-9]{1,3})`+
				`(@p[0-9]{1,2}(\.[0-9])?)?|errors<[0-9]\.[0-9]%`)).Draw(t, "text")
		o, err := slo.Parse(text)
		if err != nil {
			require.ErrorContains(t, err, "; try ")
			return
		}
		again, err := slo.Parse(o.String())
		require.NoError(t, err)
		require.Equal(t, o, again)
		require.True(t, o.Target > 0 && o.Target <= 1)
	})
}

func TestFailuresAreMisses(t *testing.T) {
	t.Parallel()
	o := parse(t, "ttft<200ms@p80")
	res := judge(o, replies(80, 100), replies(10, 300), with(stats.Failed, replies(5, 100)),
		with(stats.Unsent, replies(4, 100)), []*stats.Record{{Outcome: stats.OK}}).Result(false)
	assert.Equal(t, 0.8, *res.Attainment)
	assert.True(t, *res.Met, "at least the target")
	assert.False(t, res.Conclusive)
	assert.Nil(t, res.Needed, "no sample settles a tie")
}

func TestLimitsAreExactAndStrict(t *testing.T) {
	t.Parallel()
	o := parse(t, "ttft<200ms")
	assert.True(t, slo.Good([]slo.Objective{o}, replies(1, 199.999999)[0]))
	assert.False(t, slo.Good([]slo.Objective{o}, replies(1, 200)[0]))
	assert.False(t, *judge(parse(t, "errors<1%"), replies(99, 1), with(stats.Failed, replies(1, 1))).Result(false).Met)
	assert.True(t, *judge(parse(t, "errors<1%"), replies(100, 1), with(stats.Failed, replies(1, 1))).Result(false).Met)
	assert.True(t, *judge(parse(t, "tps>99"), replies(1, 1)).Result(false).Met)
	assert.False(t, *judge(parse(t, "tps>100"), replies(1, 1)).Result(false).Met)
}

func TestCancelledRequests(t *testing.T) {
	t.Parallel()
	const none = -1
	for _, c := range []struct {
		slo        string
		first      *stats.Time
		end, share float64
	}{
		{"ttft<200ms", ms(50), 100, none}, {"ttft<200ms", ms(50), 200, 1}, {"ttft<200ms", nil, 199, none},
		{"ttft<200ms", nil, 200, 0}, {"ttft<200ms", ms(300), 400, 0}, {"e2e<200ms", ms(50), 200, 0},
		{"e2e<200ms", ms(50), 100, none}, {"gap<200ms", ms(50), 300, 0}, {"gap<200ms", nil, 300, none},
		{"itl<1ms", ms(50), 300, none}, {"errors<1%", nil, 300, none},
	} {
		res := judge(parse(t, c.slo),
			[]*stats.Record{{Outcome: stats.Cancelled, First: c.first, Last: c.first, End: *ms(c.end)}}).Result(false)
		if c.share == none {
			assert.Nil(t, res.Met, "%+v", c)
			assert.Equal(t, 1, res.Unjudged)
		} else {
			assert.Equal(t, c.share, *res.Attainment, "%+v", c)
		}
	}
}

func TestAReplyWithoutTheMetricIsUnjudged(t *testing.T) {
	t.Parallel()
	r := replies(1, 10)
	r[0].OutputTokens, r[0].Chunks = 1, 1
	o := parse(t, "itl<1ms")
	assert.Equal(t, slo.Result{Objective: "itl<1ms@p95", Unjudged: 1}, judge(o, r).Result(false))
	assert.True(t, slo.Good([]slo.Objective{o}, r[0]))
}

func TestFloorsOfAConclusiveSample(t *testing.T) {
	t.Parallel()
	for text, floor := range map[string]int{"ttft<200ms@p95": 59, "ttft<200ms@p99": 299} {
		short := judge(parse(t, text), replies(floor-1, 10)).Result(false)
		assert.False(t, short.Conclusive)
		assert.Equal(t, floor, *short.Needed)
		enough := judge(parse(t, text), replies(floor, 10))
		assert.True(t, enough.Result(false).Conclusive)
		assert.False(t, enough.Result(true).Conclusive, "the backlog is growing")
	}
	assert.True(t, judge(parse(t, "ttft<200ms"), replies(5, 900)).Result(true).Conclusive, "a clear miss")
}

// conclusive is the share of seeded runs with the given conclusive verdict.
func conclusive(q testqueue.Queue, load float64, o slo.Objective, n, runs int, met bool) float64 {
	count := 0
	for seed := range uint64(runs) {
		res := judge(o, q.Run(load*q.Capacity(), n, seed)).Result(false)
		if res.Conclusive && *res.Met == met {
			count++
		}
	}
	return float64(count) / float64(runs)
}

// assertRarelyFooled runs a queue for each number of requests, against an SLO that only 90% of them attain.
func assertRarelyFooled(t *testing.T, q testqueue.Queue, load float64, sizes ...int) {
	limit := q.TTFT(load*q.Capacity(), 0.9, 200_000)
	o := parse(t, fmt.Sprintf("ttft<%fms@p95", limit.Ms()))
	for _, n := range sizes {
		wrong := conclusive(q, load, o, n, 150, true)
		t.Logf("%+v at %v, %d requests: wrongly conclusive in %.1f%%", q, load, n, 100*wrong)
		assert.LessOrEqual(t, wrong, 0.05)
	}
	far := parse(t, fmt.Sprintf("ttft<%fms@p95", 30*limit.Ms()))
	assert.GreaterOrEqual(t, conclusive(q, load, far, 300, 50, true), 0.8, "far inside the limit: %+v at %v", q, load)
}

func TestABusyQueueRarelyFoolsTheVerdict(t *testing.T) {
	t.Parallel()
	assertRarelyFooled(t, testqueue.Queue{Slots: 1, Service: 1, Spread: 1}, 0.8, 200)
}
