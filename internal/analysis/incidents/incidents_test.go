package incidents_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/analysis/incidents"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestEachKindIsFoundWithItsEnds(t *testing.T) {
	s := busy["a GPU at a light rate"]
	s.troubles = []trouble{
		{results.IncidentStall, 60_000, 3000, 0},
		{results.IncidentOutage, 120_000, 10_000, 0},
		{results.IncidentErrors, 180_000, 20_000, 0.5},
		{results.IncidentSlow, 240_000, 20_000, 3},
	}
	found, _ := s.play(1, 6*minute)
	require.Len(t, found, len(s.troubles))
	for i, within := range []float64{50, 500, 2000, 4000} {
		made := s.troubles[i]
		assert.Equal(t, made.kind, found[i].Kind)
		assert.InDelta(t, made.from, found[i].From.Ms(), within, made.kind)
		assert.InDelta(t, made.from+made.length, found[i].To.Ms(), within, made.kind)
		require.NotNil(t, found[i].NormalAfter)
	}
	assert.InEpsilon(t, 5*10+8, found[1].Requests, 0.3, "those that came, and those in flight")
	assert.InEpsilon(t, 5*20*0.5, found[2].Requests, 0.3)
}

// With chunked prefill the replies go on while a prompt is read, so a prompt that waits does not explain a pause.
func TestAPauseIsFoundAmongLongPromptsThatAreReadInChunks(t *testing.T) {
	for _, s := range []soak{busy["a GPU with long prompts"], awkward["long prompts in chunks"]} {
		for from := 100_000.0; from < 550_000; from += 90_000 {
			s.troubles = append(s.troubles, trouble{results.IncidentStall, from, 5000, 0})
		}
		found, _ := s.play(1, 10*minute)
		require.Len(t, found, len(s.troubles))
		for i, made := range s.troubles {
			assert.InDelta(t, made.from, found[i].From.Ms(), 1200, "a step takes up to a second")
			assert.InDelta(t, made.length, found[i].Length().Ms(), 1200)
		}
	}
}

func TestWhatTheLoadExplainsIsNoIncident(t *testing.T) {
	for name, s := range awkward {
		if s.stages == nil {
			found, _ := s.play(1, 3*minute)
			assert.Empty(t, found, name)
		}
	}
}

// even has one slot, and serves a request in exactly 100 ms.
func even(rate float64, stages ...results.Stage) soak {
	s := soak{rate: rate, stages: stages, evenArrivals: true, prompt: length{10, 0}, output: length{10, 0}}
	s.model.Slots, s.model.Step = 1, 10
	return s
}

func TestLatencyIsNormalOnceTheBacklogIsGone(t *testing.T) {
	// 8 a second pile up for 3 s, and the spare 2 a second work them off in 12 s.
	// The last 100 ms of waiting count as normal, and take half a second of that.
	s := even(8)
	s.troubles = []trouble{{results.IncidentStall, 30_020, 3000, 0}}
	found, _ := s.play(1, time.Minute)
	require.Len(t, found, 1)
	assert.InDelta(t, 11.5, found[0].NormalAfter.Seconds(), 1)
	assert.InDelta(t, 25, found[0].Requests, 1)
	assert.InEpsilon(t, 8*15*1.5, found[0].Delay.Seconds(), 0.1)

	found, _ = s.play(1, 38*time.Second)
	require.Len(t, found, 1)
	assert.Nil(t, found[0].NormalAfter)
}

func TestASpikeIsNoIncidentAndHasARecovery(t *testing.T) {
	const s = time.Second
	// The spike leaves 100 behind, which the spare 5 a second work off in 20 s.
	before, spike := stage("before", 30*s, 5, 5), stage("spike", 10*s, 20, 20)
	found, recoveries := even(0, before, spike, stage("after", 40*s, 5, 5)).play(1, 80*s)
	assert.Empty(t, found)
	require.Len(t, recoveries, 1)
	assert.Equal(t, "spike", recoveries[0].Stage)
	assert.Equal(t, stats.Time(40*s), recoveries[0].From)
	assert.InDelta(t, 20, recoveries[0].NormalAfter.Seconds(), 1)

	_, recoveries = even(0, before, spike, stage("after", 10*s, 5, 5)).play(1, 50*s)
	require.Len(t, recoveries, 1)
	assert.Nil(t, recoveries[0].NormalAfter)

	_, recoveries = even(0, stage("before", 30*s, 12, 12), spike, stage("after", 10*s, 12, 12)).play(1, 50*s)
	assert.Empty(t, recoveries, "it was never normal")

	up, down := stage("up", 5*s, 5, 20), stage("down", 5*s, 20, 5)
	_, recoveries = even(0, before, up, spike, down, stage("after", 60*s, 5, 5)).play(1, 110*s)
	require.Len(t, recoveries, 1)
	assert.Equal(t, "spike", recoveries[0].Stage)
	assert.Equal(t, stats.Time(50*s), recoveries[0].From)
}

func TestIncidentsAreWholeAcrossBatches(t *testing.T) {
	s := soak{rate: 400, evenArrivals: true, prompt: length{10, 0}, output: length{10, 0}}
	s.model.Step = 10
	s.troubles = []trouble{{results.IncidentStall, 39_500, 3000, 0}, {results.IncidentOutage, 60_000, 200_000, 0}}
	found, _ := s.play(1, 5*minute)
	require.Len(t, found, 2)
	for i, made := range s.troubles {
		assert.Equal(t, made.kind, found[i].Kind)
		assert.InDelta(t, made.from, found[i].From.Ms(), 20)
		assert.InDelta(t, made.length, found[i].Length().Ms(), 30)
		assert.InDelta(t, 400*made.length/1000+40, found[i].Requests, 15)
	}
}

// streams is a minute of one user's replies of half a second. The 60th has a gap of 3 s, which change may explain.
func streams(m *results.Method, level *results.Level, change func(*stats.Record)) []results.Incident {
	f, now := incidents.NewFinder(m, level), 0.0
	for i := range 120 {
		r := &stats.Record{Outcome: stats.OK, Due: timeOf(now), Sent: new(timeOf(now)), Chunks: 41, OutputTokens: 41}
		r.First, r.MaxGap, now = new(timeOf(now+100)), new(timeOf(10)), now+500
		if i == 60 {
			r.Pauses, r.MaxGap = [][2]stats.Time{{timeOf(now - 100), timeOf(now + 2900)}}, new(timeOf(3000))
			now += 3000
			change(r)
		}
		r.Last, r.End = new(timeOf(now)), timeOf(now)
		f.Add(r)
	}
	found, _ := f.Result()
	return found
}

func TestAGapThatIsNotTheServersIsNoStall(t *testing.T) {
	whole, nothing := new(results.Method), func(*stats.Record) {}
	require.Len(t, streams(whole, new(results.Level), nothing), 1)
	for name, change := range map[string]func(*stats.Record){
		"the client stood still": func(r *stats.Record) { r.ClientPause = timeOf(3000) },
		"the client read late":   func(r *stats.Record) { r.ReadLag = timeOf(3000) },
		"a parser held a call":   func(r *stats.Record) { r.ToolCalls = 1 },
	} {
		assert.Empty(t, streams(whole, new(results.Level), change), name)
	}
	shard := &results.Method{Shard: &results.Shard{Count: 2}}
	assert.Empty(t, streams(shard, new(results.Level), nothing), "another shard's prompt may have been read")
}

func TestRecordsOfEarlierReleasesShowAStall(t *testing.T) {
	old, level := func(r *stats.Record) { r.Pauses = nil }, new(results.Level)
	found := streams(new(results.Method), level, old)
	require.Len(t, found, 1)
	assert.InDelta(t, 30_400, found[0].From.Ms(), 200)
	assert.Equal(t, timeOf(3000), found[0].Length())

	level.Stall.Max = new(2990.0)
	assert.Empty(t, streams(new(results.Method), level, old))
}

// evenly finds the incidents of requests that come at a rate for 200 s. Each waits 100 ms and streams for 200, unless
// change, which gets its number and its due time in seconds, makes it fail or wait.
func evenly(rate float64, stages []results.Stage, change func(r *stats.Record, n int, due float64)) []results.Incident {
	var records []*stats.Record
	for n := range int(200 * rate) {
		due := 1000 * float64(n) / rate
		r := &stats.Record{
			Outcome: stats.OK, Due: timeOf(due), Sent: new(timeOf(due)), Chunks: 21, OutputTokens: 21,
			First: new(timeOf(due + 100)), Last: new(timeOf(due + 300)), End: timeOf(due + 300),
		}
		change(r, n, due/1000)
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b *stats.Record) int { return cmp.Compare(a.End, b.End) })
	f := incidents.NewFinder(new(results.Method), &results.Level{Load: results.Load{Mode: results.Open, Stages: stages}})
	for _, r := range records {
		f.Add(r)
	}
	found, _ := f.Result()
	return found
}

func fail(r *stats.Record, kind string, after float64) {
	r.Outcome, r.ErrorKind, r.First, r.Last, r.End = stats.Failed, &kind, nil, nil, r.Due+timeOf(after)
}

func TestTroubleThatLastsToTheEndIsAnIncident(t *testing.T) {
	stages := []results.Stage{stage("a", 45*time.Second, 3, 3), stage("b", 155*time.Second, 3, 3)}
	for _, from := range []float64{40, 45, 50} {
		found := evenly(3, stages, func(r *stats.Record, _ int, due float64) {
			if due >= from {
				fail(r, client.KindTimeout, 10_000)
			}
		})
		require.Len(t, found, 1, "a hang from %v s", from)
		assert.Equal(t, results.IncidentOutage, found[0].Kind)
		assert.InDelta(t, from, found[0].From.Seconds(), 1)
		assert.InDelta(t, 3*(200-from), found[0].Requests, 1)
	}

	found := evenly(4, nil, func(r *stats.Record, n int, due float64) {
		if due >= 50 && n%2 == 0 {
			fail(r, "http_503", 1)
		}
	})
	require.Len(t, found, 1, "one replica of two is down")
	assert.Equal(t, results.IncidentErrors, found[0].Kind)
	assert.InDelta(t, 50, found[0].From.Seconds(), 1)
	assert.InDelta(t, 300, found[0].Requests, 1)
}

func TestAnOutageIsFoundAtALowRate(t *testing.T) {
	found := evenly(0.1, nil, func(r *stats.Record, n int, _ float64) {
		if n >= 10 && n < 15 {
			fail(r, client.KindConnect, 1)
		}
	})
	require.Len(t, found, 1)
	assert.Equal(t, 5, found[0].Requests)
}

func TestOneReplicaThatHangsIsNoRowOfShortStalls(t *testing.T) {
	found := evenly(1, nil, func(r *stats.Record, n int, due float64) {
		if due >= 100 && due < 130 && n%2 == 0 {
			r.First, r.Last, r.End = new(timeOf(130_100)), new(timeOf(130_300)), timeOf(130_300)
		}
	})
	require.Len(t, found, 2, "the silence with which it ends cannot be told from a stall")
	assert.Equal(t, results.IncidentSlow, found[0].Kind)
	assert.InDelta(t, 100, found[0].From.Seconds(), 1)
	assert.InDelta(t, 130, found[0].To.Seconds(), 2)
}
