package stretch_test

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestMain(m *testing.M) { rig.Main(m) }

// frozen stands still from 37 to 40 s.
const (
	frozen = "step=50ms,freeze-every=40s,freeze-for=3s"
	load   = " --arrivals even --output-tokens 6 --prompt-tokens 16 --warmup 0 --out run "
)

func TestAStretchHasItsOwnFiguresVerdictAndPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(frozen)
		began := time.Now()
		whole := r.Level(1, "--rate 5 -d 1m --slo ttft<1s@p99"+load)
		before := r.Read("run/run.json") + r.Read("run/requests.jsonl") + r.Read("run/report.html")

		calm := r.Level(0, "report run --from 10s --to 30s")
		assert.Equal(r, stats.Requests{Sent: 100, OK: 100}, calm.Requests)
		assert.Empty(r, calm.Incidents)
		assert.Equal(r, results.CauseNone, calm.Diagnosis.Cause)
		assert.Equal(r, 2, calm.PeakInFlight)
		assert.Zero(r, calm.Gap.Count, "the histogram of gaps is of the whole level")

		clock := func(d time.Duration) string { return began.Add(d).Format(time.TimeOnly) }
		bad := r.Level(1, "report run --from "+clock(35*time.Second)+" --to "+clock(45*time.Second))
		assert.Equal(r, 50, bad.Requests.Sent)
		assert.Equal(r, whole.Incidents, bad.Incidents)
		assert.Equal(r, results.CauseStalls, bad.Diagnosis.Cause)
		assert.Equal(r, whole.TTFT.Max, bad.TTFT.Max)
		assert.Equal(r, whole.Requests, r.Level(1, "report run --from 0").Requests)

		res := r.Run("report run --from 10s --to 30s --requests-csv rows.csv")
		assert.Len(r, r.Rows(r.Read("rows.csv")), 100)
		page := filepath.Join("run", "report-"+began.Add(10*time.Second).Format("20060102-150405")+"-20s.html")
		assert.Contains(r, res.Stdout, page)
		assert.Contains(r, r.Read(page), "run from 10s to 30s")

		assert.Equal(r, 2, r.Run("report run --from 10s --html run/report.html").Code)
		assert.Equal(r, before, r.Read("run/run.json")+r.Read("run/requests.jsonl")+r.Read("run/report.html"))
	})
}

func TestAStretchOfARunUnderWay(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(frozen)
		wait := r.Beside("--rate 5 -d 1m --slo ttft<1s@p99" + load)
		time.Sleep(55 * time.Second)
		past := r.JSON(1, "report run --from 35s --to 45s")
		assert.Equal(r, 50, past.Levels[0].Requests.OK)
		assert.Contains(r, rig.Said(past.Answer, "Incident"), "stall of 3")
		assert.Equal(r, "STILL RUNNING", r.JSON(4, "report run --from 50s").Answer.Headline.Label)
		assert.Contains(r, r.Run("report run --from 58s").Stderr, "no part of the load")
		assert.Equal(r, 1, wait().Code)
	})
}

func TestAStretchHasALaterIncidentOnlyIfItHitItsRequests(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(frozen)
		// A reply takes five seconds.
		whole := r.Level(0, "--rate 1 -d 1m --arrivals even --output-tokens 100 --warmup 0 --out run")
		require.Len(r, whole.Incidents, 1)

		assert.Empty(r, r.Level(0, "report run --from 10s --to 30s").Incidents)

		hit := r.Level(0, "report run --from 10s --to 36s")
		require.Len(r, hit.Incidents, 1)
		assert.Equal(r, whole.Incidents[0].From, hit.Incidents[0].From)
		assert.Zero(r, hit.Incidents[0].Delay)
		assert.Equal(r, results.CauseStalls, hit.Diagnosis.Cause)
	})
}

func TestAStretchKeepsItsPartOfTheLevelsAndStages(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=50ms")
		r.JSON(0, "--rate 1,2,4 -d 10s"+load)
		levels := r.JSON(0, "report run --from 15s --to 25s --html part.html").Levels
		require.Len(r, levels, 2)
		assert.Equal(r, []float64{2, 4}, []float64{*levels[0].Load.Rate, *levels[1].Load.Rate})
		assert.InDelta(r, 30, levels[0].Requests.OK+levels[1].Requests.OK, 4)
	})
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=50ms")
		r.Write("s.yaml", `stages:
  - {name: a, rate: 1, duration: 10s}
  - {name: b, rate: 1, ramp-to: 5, duration: 10s}
  - {name: c, rate: 5, duration: 10s, slo: ttft<1ms}`)
		r.JSON(1, "run s.yaml"+load)
		l := r.Level(1, "report run --from 15s --to 26s")
		require.Len(r, l.Stages, 2)
		halfRamp := results.Stage{Name: "b", Duration: stats.Time(5 * time.Second), Rate: 3, EndRate: 5}
		assert.Equal(r, halfRamp, l.Load.Stages[0])
		assert.InDelta(r, 20, l.Stages[0].Requests.OK, 1)
		assert.InDelta(r, 30, l.Stages[1].Requests.OK, 1)
		r.Level(0, "report run --to 20s")
	})
}

func TestAStretchOfARunOfTheFirstRelease(t *testing.T) {
	saved, err := filepath.Abs("../../results/store/testdata/format1/merged")
	require.NoError(t, err)
	rig.Virtual(t, func(r *rig.Rig) {
		require.NoError(r, os.CopyFS("old", os.DirFS(saved)))
		_, whole := rig.Answered[results.Run](r, "report old")
		_, early := rig.Answered[results.Run](r, "report old --to 50ms")
		_, late := rig.Answered[results.Run](r, "report old --from 50ms")
		assert.Equal(r, whole.Levels[0].Requests.Sent, early.Levels[0].Requests.Sent+late.Levels[0].Requests.Sent)
		assert.NotNil(r, late.Levels[0].Incidents)
	})
}

func TestAStretchOfARunUnderWayHasTheServersMetrics(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=50ms")
		wait := r.Beside("--rate 0.5 -d 130s" + load)
		time.Sleep(125 * time.Second)
		assert.InDelta(r, 30, len(r.Level(0, "report run --from 1m --to 90s").Samples), 1)
		wait()
	})
}

func TestAStretchInAStandingQueueIsQueueing(t *testing.T) {
	for _, heavy := range []string{"-c 8", "--rate 8 --arrivals even"} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate("step=50ms,slots=2")
			r.JSON(0, heavy+" -d 40s --output-tokens 6 --prompt-tokens 16 --metrics-url off --out run")
			assert.Equal(r, results.CauseQueueing, r.Level(0, "report run --from 20s --to 35s").Diagnosis.Cause, heavy)
		})
	}
}

func TestAStretchIsJudgedByItsOwnRecords(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(frozen)
		whole := r.Level(0, "--rate 5 -d 1m"+load)
		r.Level(1, "report run --from 35s --to 45s --slo gap<1s@p99")
		assert.Equal(r, 100, r.Level(0, "report run --from 10s --to 30s --slo gap<1s@p99").SLOs[0].Judged)

		var count, tokens int
		var waited stats.Time
		for _, record := range r.Records("run") {
			if due := time.Duration(record.Due - whole.Start); due >= 38*time.Second && due < 50*time.Second {
				count, tokens, waited = count+1, tokens+record.OutputTokens, waited+*record.First-record.Due
			}
		}
		l := r.Level(0, "report run --from 38s --to 50s")
		assert.Equal(r, []int{count, tokens}, []int{l.Requests.OK, l.Tokens.Output})
		assert.InEpsilon(r, waited.Ms()/float64(count), *l.TTFT.Mean, 0.001)
		assert.Equal(r, results.CauseStalls, l.Diagnosis.Cause, "it begins in the freeze, which is no cold start")
	})
}

func TestAStretchHasNoVerdictWhileOneOfItsRequestsHangs(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n == 75 { // it fell due at 15 s
				w.Sleep(30 * time.Second)
			}
			w.Stream(6, 10*time.Millisecond)
		}})
		wait := r.Beside("--rate 5 -d 1m --slo ttft<1s@p100" + load)
		time.Sleep(40 * time.Second)
		require.NoError(r, os.CopyFS("killed", os.DirFS("run")))
		assert.Equal(r, "STILL RUNNING", r.JSON(4, "report run --from 10s --to 20s").Answer.Headline.Label)
		assert.Equal(r, "INTERRUPTED", r.JSON(4, "report killed --from 10s --to 20s").Answer.Headline.Label)
		r.JSON(0, "report killed --to 10s")
		assert.Equal(r, 2, r.Level(4, "report killed").PeakInFlight)
		time.Sleep(10 * time.Second)
		r.JSON(1, "report run --from 10s --to 20s")
		wait()
	})
}

// The server has a full cache and a queue for one second, and is restarted later. Its prefix cache supplies
// half of the prompts before that, and a tenth afterwards. It preempts a request a minute.
func TestALongRunKeepsTheServersPeaksAndCounts(t *testing.T) {
	rig.SkipIfShort(t)
	const length, peak, restart, away = 2 * time.Hour, 10*time.Minute + 7*time.Second, time.Hour, time.Minute
	rig.Virtual(t, func(r *rig.Rig) {
		began := time.Now()
		r.Serve(&mock.Provider{Owner: "vllm", Pages: map[string]func() (int, string){"/metrics": func() (int, string) {
			up, cache, waiting, hitShare := time.Since(began), 0.2, 0, 0.5
			switch {
			case up.Truncate(time.Second) == peak:
				cache, waiting = 0.99, 40
			case up >= restart+away:
				up, hitShare = up-restart-away, 0.1
			case up >= restart:
				return http.StatusBadGateway, ""
			}
			return mock.Page("vllm:num_requests_running 1\nvllm:num_requests_waiting %d\nvllm:kv_cache_usage_perc %v\n"+
				"vllm:num_preemptions_total %d\nvllm:prefix_cache_queries_total %v\nvllm:prefix_cache_hits_total %v\n",
				waiting, cache, up/time.Minute, up.Seconds(), hitShare*up.Seconds())()
		}}})
		whole := r.Level(0, "--rate 0.02 -q -d "+length.String()+load)
		assert.Less(r, len(whole.Samples), 6000)
		assert.Equal(r, 0.99, *whole.Server.PeakKV)
		assert.InDelta(r, 118, *whole.Server.Preemptions, 1)
		assert.InDelta(r, 0.3, *whole.Server.PrefixHits, 0.01)

		part := r.Level(0, "report run --from 5m --to 15m")
		assert.InDelta(r, 300, len(part.Samples), 1)
		assert.Equal(r, 0.99, *part.Server.PeakKV)
		assert.InDelta(r, 40.0/600, part.Server.Waiting, 0.002)
		longest := func(a, b results.Sample) int { return cmp.Compare(a.PeakWaiting, b.PeakWaiting) }
		assert.Equal(r, 40.0, slices.MaxFunc(part.Samples, longest).PeakWaiting)

		after := r.Level(0, "report run --from 90m --to 100m").Server
		assert.Equal(r, 0.2, *after.PeakKV)
		assert.InDelta(r, 10, *after.Preemptions, 1)
		assert.InDelta(r, 0.1, *after.PrefixHits, 1e-6)
	})
}

func TestOnlyAnEarlyStretchIsWarnedOfConversationsRampingUp(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=50ms")
		r.JSON(0, "--rate 1 --turns 3 --think-time 5s -d 40s"+load)
		assert.True(r, r.Level(0, "report run --to 10s").Warned(results.WarningRampUp))
		assert.False(r, r.Level(0, "report run --from 20s --to 30s").Warned(results.WarningRampUp))
	})
}
