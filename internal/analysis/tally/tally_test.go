package tally

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

const (
	ms     stats.Time = 1e6
	second            = 1000 * ms
)

// replies makes a request a second. Each has 100 prompt tokens, a TTFT of 100 ms, and 10 tokens 100 ms apart.
func replies(n int) (records []*stats.Record) {
	for i := range n {
		due := stats.Time(i) * second
		records = append(records, &stats.Record{
			Seq: i, Outcome: stats.OK,
			Due: due, Sent: new(due), First: new(due + 100*ms), Last: new(due + second), End: due + second,
			PromptTokens: new(100), OutputTokens: 10, AskedOutput: 10, Chunks: 10, MaxGap: new(100 * ms),
		})
	}
	return records
}

func fail(r *stats.Record) { r.Outcome, r.ErrorKind = stats.Failed, new("http_500") }

// counted tallies the records into a level, which is a closed loop of one user unless it says otherwise.
func counted(m results.Method, l results.Level, records []*stats.Record) (*results.Level, *Evidence) {
	if l.Load.Mode == "" {
		l.Load.Mode, l.Load.Concurrency = results.Closed, new(1)
	}
	if m.Workload == nil {
		m.Workload = []results.Class{{}}
	}
	t := New(&m, &l)
	for _, r := range records {
		t.Add(r)
	}
	return &l, t.Fill()
}

func slos(t *testing.T, text string) []results.SLO {
	objective, err := slo.Parse(text)
	require.NoError(t, err)
	return []results.SLO{{Objective: objective}}
}

func TestOnlySuccessfulRequestsGiveLatenciesAndLengths(t *testing.T) {
	t.Parallel()
	records := replies(10)
	fail(records[3])
	records[3].First, records[3].OutputTokens = new(records[3].Due+900*ms), 2
	l, _ := counted(results.Method{}, results.Level{}, records)

	assert.Equal(t, []int{10, 9, 1}, []int{l.Requests.Sent, l.Requests.OK, l.Requests.Failed})
	assert.InDelta(t, 100, *l.TTFT.Max, 0.1)
	assert.InDelta(t, 100, *l.ITL.P50, 0.1)
	assert.InDelta(t, 9, *l.Throughput.OutputTokens, 1e-9)
	assert.Equal(t, 10, *l.Lengths.Output.Min)
	assert.InDelta(t, 0.9, *l.Assumed.Attainment, 1e-9, "errors are limited even without an SLO")
}

func TestTheOrderOfRecordsDoesNotMatter(t *testing.T) {
	t.Parallel()
	records := replies(50)
	for i, r := range records {
		*r.First += stats.Time(i%7) * 20 * ms
	}
	m := results.Method{SLOs: slos(t, "ttft<150ms")}
	forward, _ := counted(m, results.Level{}, records)
	slices.Reverse(records)
	backward, _ := counted(m, results.Level{}, records)
	assert.Equal(t, forward.Derived, backward.Derived)
}

func TestTheRatesOfClassesAddUpToTheLevels(t *testing.T) {
	t.Parallel()
	records := replies(10)
	for i, r := range records {
		r.Class = "late"
		if i < 2 {
			r.Class = "early"
		}
	}
	l, _ := counted(results.Method{Workload: []results.Class{{Name: "early"}, {Name: "late"}}},
		results.Level{}, records)

	require.Len(t, l.Classes, 2)
	assert.InDelta(t, 1, *l.Throughput.Requests, 1e-9)
	assert.InDelta(t, 0.2, *l.Classes[0].Throughput.Requests, 1e-9)
	assert.InDelta(t, 0.8, *l.Classes[1].Throughput.Requests, 1e-9)
}

func TestAStageWithItsOwnSLOsIsLeftOutOfTheLevelsVerdict(t *testing.T) {
	t.Parallel()
	records := replies(10)
	for i, r := range records {
		r.Stage = 1 + i/6
	}
	var level results.Level
	level.Load.Stages = []results.Stage{{Name: "usual"}, {Name: "strict", SLOs: slos(t, "ttft<50ms")}}
	l, _ := counted(results.Method{SLOs: slos(t, "ttft<1s")}, level, records)

	assert.Equal(t, 6, l.SLOs[0].Judged)
	assert.Equal(t, 1.0, *l.SLOs[0].Attainment)
	assert.Equal(t, 4, l.Stages[1].SLOs[0].Judged)
	assert.Equal(t, 0.0, *l.Stages[1].SLOs[0].Attainment)
}

func TestModelsBeyondTheFirst32ShareAGroup(t *testing.T) {
	t.Parallel()
	records := replies(40)
	for i, r := range records {
		r.Model = fmt.Sprint("m", i)
	}
	l, _ := counted(results.Method{}, results.Level{}, records)
	require.Len(t, l.Models, 33)
	assert.Equal(t, "other", l.Models[32].Name)
	assert.Equal(t, 8, l.Models[32].Requests.OK)
}

func TestTheCostOfAMillionTokens(t *testing.T) {
	t.Parallel()
	l, _ := counted(results.Method{}, results.Level{}, replies(10))
	assert.Nil(t, l.Cost, "no price was given")

	// Ten seconds cost a cent, for 100 output tokens and 1,000 of prompts.
	c := cost(3.6, l.Figures)
	assert.InDelta(t, 100, c.Output, 1e-9)
	assert.InDelta(t, 100.0/11, *c.Total, 1e-9)
}

func TestEvidenceAboutReplies(t *testing.T) {
	t.Parallel()
	records := replies(10)
	records[0].OutputTokens = 9  // within a tenth
	records[1].OutputTokens = 8  // short
	records[2].OutputTokens = 14 // within a tenth and three tokens
	records[3].OutputTokens = 15 // long
	records[4].CachedTokens = new(50)
	records[5].CachedTokens, records[5].Shared = new(90), true
	records[6].Held = 30 * ms
	_, e := counted(results.Method{TemplateTokens: 12}, results.Level{}, records)

	assert.Equal(t, 1, e.Short)
	assert.Equal(t, 1, e.Long)
	assert.Equal(t, 50-12-8, e.StrayCached, "neither the template, nor a chance word or two, nor what was meant")
	assert.Equal(t, 30*ms, e.LongestHeld)
}

func TestFailuresMakeThePercentilesThatTheyCouldMoveUnsure(t *testing.T) {
	t.Parallel()
	for failures, want := range map[int]float64{0: 0, 2: 99, 10: 95, 60: 50} {
		records := replies(100)
		for _, r := range records[:failures] {
			fail(r)
		}
		_, e := counted(results.Method{}, results.Level{}, records)
		assert.Equal(t, want, e.UnsurePercentile, "%d failures", failures)
	}
}

func TestDriftIsNotBlamedOnTheServerIfThePromptsGrow(t *testing.T) {
	t.Parallel()
	var level results.Level
	level.PeakInFlight = 1
	records := replies(120)
	_, e := counted(results.Method{}, level, records)
	assert.Nil(t, e.Drift)

	for i, r := range records {
		*r.Last = *r.First + 9*(40*ms+stats.Time(i)*ms/2) // the ITL climbs from 40 to 100 ms
	}
	_, e = counted(results.Method{}, level, records)
	require.NotNil(t, e.Drift)
	assert.Equal(t, "ITL", e.Drift.Metric)
	assert.InDelta(t, 47.5, e.Drift.Early, 1)
	assert.InDelta(t, 92.5, e.Drift.Late, 1)

	for i, r := range records {
		*r.PromptTokens += 10 * i
	}
	_, e = counted(results.Method{}, level, records)
	assert.Nil(t, e.Drift)
}

func TestDriftIsNotBlamedOnTheServerIfTheClientStoodStillForLong(t *testing.T) {
	t.Parallel()
	for pause, drifted := range map[stats.Time]bool{0: true, second: true, 20 * second: false} {
		records := replies(120)
		for _, r := range records[90:] {
			*r.Last += 900 * ms // the ITL doubles
		}
		records[90].ClientPause = pause
		var level results.Level
		level.Load.Mode = results.Open
		_, e := counted(results.Method{}, level, records)
		assert.Equal(t, drifted, e.Drift != nil, "after a pause of %v ms", pause.Ms())
	}
}

func TestTheServersQueueIsAveragedOverTheWindowAlone(t *testing.T) {
	t.Parallel()
	samples := []results.Sample{
		{At: 0, Running: 100, KVUsage: new(0.9)},
		{At: second, Running: 4, Waiting: 1, KVUsage: new(0.5)},
		{At: 2 * second, Running: 4, Waiting: 3},
	}
	view, noise := serverView(samples, &[2]stats.Time{second, 2 * second})
	assert.Equal(t, &results.ServerView{Samples: 2, Running: 4, Waiting: 2, PeakKV: new(0.9)}, view)
	assert.InDelta(t, 1, noise, 1e-9)

	view, _ = serverView(samples[:1], nil)
	assert.Nil(t, view)
}

func TestPowerComesFromFreshReadingsAndFromEnergyIfTheyAreFarApart(t *testing.T) {
	t.Parallel()
	watts := func(apart stats.Time) float64 {
		return *gpuView([]results.GPUSample{
			{At: 0, Power: new(50.0), Energy: new(0.0)}, // from before the level
			{At: second, Power: new(200.0), Energy: new(1000.0)},
			{At: second + apart, Power: new(400.0), Energy: new(16_000.0)},
		}, new(stats.Figures), true).Power
	}
	assert.Equal(t, 300.0, watts(10*second))
	assert.Equal(t, 500.0, watts(30*second))
}

func TestAMomentsOverlapIsNoPeak(t *testing.T) {
	t.Parallel()
	peak := func(thirdLasts float64) int {
		all := []timing{{first: 0, last: 1000}, {first: 0, last: 1000}, {first: 500, last: 500 + thirdLasts}}
		return countOverTime(all, func(t timing) (float64, float64) { return t.first, t.last }).peak()
	}
	assert.Equal(t, 2, peak(2))
	assert.Equal(t, 3, peak(20))
}
