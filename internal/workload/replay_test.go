package workload_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// forked is a step, two sub-agents with the same system prompt, and a step that waits for both.
const forked = `{"kind":"recording","format":1}
{"session":1,"step":1,"after":[],"start_ms":0,"pause_ms":0,"took_ms":10,"prompt_tokens":400,"output_tokens":100,"blocks":[[1,400]]}
{"session":1,"step":2,"after":[1],"start_ms":1010,"pause_ms":1000,"took_ms":10,"prompt_tokens":300,"output_tokens":10,"blocks":[[1,160],[2,300]]}
{"session":1,"step":3,"after":[1],"start_ms":1020,"pause_ms":1010,"took_ms":10,"prompt_tokens":300,"output_tokens":50,"blocks":[[1,160],[3,300]]}
{"session":1,"step":4,"after":[2,3],"start_ms":9030,"pause_ms":8000,"took_ms":10,"prompt_tokens":600,"output_tokens":5,"blocks":[[1,600]]}
`

// steps plays a trace, and gives its level and its records in the order of their sessions and steps.
func steps(r *rig.Rig, line string) (*results.Level, []*stats.Record) {
	dir := fmt.Sprint("run", time.Now().UnixNano())
	l := r.Level(0, "--no-fail --out "+dir+" "+line)
	records := r.Records(dir)
	slices.SortFunc(records, func(a, b *stats.Record) int { return a.Seq - b.Seq })
	return l, records
}

func TestAStepWaitsForTheRepliesThatItFollows(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("forked.jsonl", forked)
		r.Simulate("step=30ms,jitter=0")
		for flags, pauses := range map[string][]float64{
			"":               {1000, 1010, 8000},
			"--speed 10":     {100, 101, 800},
			"--max-pause 2s": {1000, 1010, 2000},
		} {
			l, s := steps(r, "--trace forked.jsonl --slo task<1m "+flags)
			got := []float64{(s[1].Due - s[0].End).Ms(), (s[2].Due - s[0].End).Ms(), (s[3].Due - s[2].End).Ms()}
			assert.InDeltaSlice(r, pauses, got, 0.01, flags)
			assert.Equal(r, []int{1, 1, 2}, []int{l.Sessions.Started, l.Sessions.Finished, l.PeakInFlight})
			assert.Equal(r, 1, l.SLOs[0].Judged)
			assert.InEpsilon(r, (*s[3].Last - s[0].Due).Ms(), *l.Task.Max, 0.001)
		}
	})
}

func TestAPromptHasItsLengthAndHoldsTheServersOwnReply(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("forked.jsonl", forked)
		r.Simulate("jitter=0")
		for flags, want := range map[string][][3]int{
			"":           {{400, 0, 0}, {300, 160, 160}, {300, 160, 160}, {600, 500, 496}},
			"--shrink 2": {{200, 0, 0}, {150, 80, 80}, {150, 80, 80}, {300, 250, 240}},
		} {
			l, records := steps(r, "--trace forked.jsonl "+flags)
			var got [][3]int
			for _, rec := range records {
				got = append(got, [3]int{*rec.PromptTokens, *rec.Reusable, *rec.CachedTokens})
			}
			assert.Equal(r, want, got, flags)
			assert.InDelta(r, 820.0/1600, *l.Lengths.ReusableShare, 0.001)
			assert.NotContains(r, rig.Codes(l), "cache_hits")
		}
	})
}

func TestAFailedStepFailsItsTaskOnceAndLetsTheNextGo(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("forked.jsonl", forked)
		r.Simulate("step=30ms,jitter=0")
		l, _ := steps(r, "--trace forked.jsonl --slo task<1m --timeout 1s") // too short for two of the replies
		assert.Equal(r, []int{2, 2}, []int{l.Requests.OK, l.Requests.Failed})
		assert.Equal(r, []int{1, 0, 1}, []int{l.Sessions.Started, l.Sessions.Finished, l.SLOs[0].Judged})
	})
}

func TestWhatFollowedASkippedRequestWaitsForWhatThatDid(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("forked.jsonl", strings.ReplaceAll(forked, `300,"output_tokens":50`, `300,"output_tokens":900`))
		r.Simulate("jitter=0,context=1000")
		l, s := steps(r, "--trace forked.jsonl --too-long skip")
		assert.Equal(r, []int{3, 1}, []int{l.Requests.OK, l.Skipped})
		assert.Equal(r, []int{1, 2}, s[2].After)
		assert.GreaterOrEqual(r, (s[2].Due - s[1].End).Ms(), 8000.0)
	})
}

var agents = mock.Agents{
	Sessions: 10, Steps: 4, System: 320, First: 160, Added: 54, Reply: 6, Apart: time.Second, Pause: time.Second,
}

func TestCopiesShareTheSystemPromptAndNothingElse(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("agents.jsonl", agents.Recording())
		var log string
		for i := range 3 {
			log += fmt.Sprintf(`{"timestamp_ms":%d,"messages":[{"role":"system","content":"%s"},`+
				`{"role":"user","content":"%s"}],"max_tokens":2}`+"\n",
				i*1000, strings.Repeat("rule ", 320), strings.Repeat(fmt.Sprint("ask", i, " "), 160))
		}
		r.Write("log.jsonl", log)
		r.Simulate("jitter=0")
		for line, sessions := range map[string]int{
			"agents.jsonl --scale 0.3": 3, "agents.jsonl --scale 2.5": 25, "log.jsonl --scale 3": 9,
		} {
			_, records := steps(r, "--trace "+line)
			var cached []int
			dues := map[stats.Time]bool{}
			for _, rec := range records {
				if rec.Turn <= 1 {
					cached, dues[rec.Due] = append(cached, *rec.CachedTokens), true
				}
			}
			assert.Equal(r, append([]int{0}, slices.Repeat([]int{320}, sessions-1)...), cached, line)
			assert.Len(r, dues, sessions, "no copy is in step with another")
		}
		run := r.JSON(0, "--no-save --trace agents.jsonl --scale 1,2")
		assert.Equal(r, []int{40, 80}, []int{run.Levels[0].Requests.OK, run.Levels[1].Requests.OK})
		text := rig.OneLine(r.Run("--no-save --trace agents.jsonl --scale 1,2 --slo ttft<1s").Stdout)
		assert.Regexp(r, "Scale p50 .* ×1 .* ×2 .* up to 2 times the trace", text)
	})
}

func TestMaxPauseCutsOnlyTimeInWhichNoSessionGoesOn(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		nightly := agents
		nightly.Sessions, nightly.Steps, nightly.Apart = 2, 1, 8*time.Hour
		r.Write("night.jsonl", nightly.Recording())
		busy := agents
		busy.Sessions, busy.Steps, busy.Apart = 2, 20, 9*time.Second
		r.Write("busy.jsonl", busy.Recording())
		r.Simulate("jitter=0")
		_, s := steps(r, "--trace night.jsonl --max-pause 2s")
		assert.InDelta(r, 2, (s[1].Due - s[0].Due).Seconds(), 0.001)
		_, s = steps(r, "--trace busy.jsonl --max-pause 2s")
		assert.InDelta(r, 9, (s[20].Due - s[0].Due).Seconds(), 0.001)
	})
}

func TestSessionsThatAreKeptAliveAreSteadyFromTheStart(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		long := agents
		long.Sessions, long.Steps = 3, 20
		r.Write("agents.jsonl", long.Recording())
		r.Simulate("jitter=0")
		l, records := steps(r, "--trace agents.jsonl --sessions 12 -n 36")
		assert.Equal(r, []any{36, "requests"}, []any{l.Requests.Sent, l.Stopped})
		assert.GreaterOrEqual(r, l.Sessions.Started, 12, "the count is shared by all of them")
		assert.InEpsilon(r, 480+9.5*60, *l.Lengths.Prompt.Mean, 0.1, "as over whole sessions")
		assert.Nil(r, l.Task, "none was seen from its start to its end")
		for _, rec := range records {
			assert.InDelta(r, *rec.Reusable, *rec.CachedTokens, 32, "its history was sent before")
		}

		l, _ = steps(r, "--trace agents.jsonl --sessions 4 -d 1m")
		assert.InDelta(r, 4, l.Sessions.Started-l.Sessions.Finished, 1)
		assert.Greater(r, l.Sessions.Finished, 10)
		assert.Less(r, *l.Lengths.CachedShare, *l.Lengths.ReusableShare, "a second pass hits nothing of the first")
	})
}

func TestACacheThatIsTooSmallIsNamedWithItsCost(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		large := mock.Agents{Sessions: 4, Steps: 30, First: 1000, Added: 10, Reply: 2, Pause: 2 * time.Second}
		r.Write("agents.jsonl", large.Recording())
		r.Simulate("jitter=0,kv-tokens=12000")
		run := r.JSON(0, "--no-save --trace agents.jsonl --sessions 6,14 -d 20s")
		roomy, tight := run.Levels[0], run.Levels[1]
		assert.NotEqual(r, results.CauseEviction, roomy.Diagnosis.Cause)
		require.Equal(r, results.CauseEviction, tight.Diagnosis.Cause)
		assert.InEpsilon(r, 14*1200, *tight.Sessions.HeldTokens, 0.15)
		assert.Regexp(r, `held about 1\d,000 tokens .* mean TTFT of \d+ ms, against`, tight.Diagnosis.Evidence)

		r.Simulate("jitter=0,cache-tokens=400")
		l := r.Level(0, "--no-save --trace agents.jsonl --sessions 6 -d 5s")
		assert.Equal(r, results.CauseEviction, l.Diagnosis.Cause, "though it kept next to nothing")

		r.Simulate("jitter=0,cache-tokens=0")
		l = r.Level(0, "--no-save --trace agents.jsonl --sessions 6 -d 5s")
		assert.NotEqual(r, results.CauseEviction, l.Diagnosis.Cause, "it has no cache to evict from")
	})
}

func TestASessionKeepsItsReplicaAndItsHeader(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("agents.jsonl", agents.Recording())
		urls := r.SimulateEach("jitter=0", "jitter=0")
		_, records := steps(r, "--trace agents.jsonl --sessions 3 -d 9s --urls "+strings.Join(urls, ","))
		for _, rec := range records {
			assert.Equal(r, 1+(rec.Session-1)%2, rec.Replica)
			if rec.Turn > 1 {
				assert.InDelta(r, *rec.Reusable, *rec.CachedTokens, 32, "its history went there too")
			}
		}

		tap := r.Tap(r.Simulator("jitter=0"))
		steps(r, "--trace agents.jsonl --warmup 0 --session-header X-Session")
		counts := map[string]int{}
		for _, request := range tap.Log {
			counts[request.Header.Get("X-Session")]++
		}
		delete(counts, "")
		assert.Len(r, counts, agents.Sessions)
		for _, count := range counts {
			assert.Equal(r, agents.Steps, count)
		}
	})
}

func TestCopiesOverlapWhenIdleTimeIsCutOut(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		nightly := agents
		nightly.Sessions, nightly.Apart = 2, 8*time.Hour
		r.Write("night.jsonl", nightly.Recording())
		r.Simulate("jitter=0")
		once, _ := steps(r, "--trace night.jsonl --max-pause 500ms")
		twice, _ := steps(r, "--trace night.jsonl --max-pause 500ms --scale 2")
		assert.InEpsilon(r, once.Duration, twice.Duration, 0.15)
	})
}

func TestALoadThatATraceCannotGiveIsNamed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("forked.jsonl", forked)
		r.Write("agents.jsonl", agents.Recording())
		r.Simulate("jitter=0")
		assert.Contains(r, rig.Codes(r.Level(0, "--no-save --trace forked.jsonl --scale 1.4")), "trace_load")
		l := r.Level(0, "--no-save --trace agents.jsonl --scale 1.4 --images 1 --image-size 8x8")
		assert.NotContains(r, rig.Codes(l), "trace_load")
		assert.Nil(r, l.Lengths.ReusableShare, "images spoil what the prompts share")

		res := r.Run("--no-save --trace agents.jsonl --sessions 2 --context 100 --too-long skip")
		assert.Contains(r, rig.OneLine(res.Stderr), "make them fit with --shrink")
	})
}
