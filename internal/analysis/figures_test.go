package analysis_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestTokensOfRequestsCutOffAtTheDeadlineCountInTheWindow(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(8, time.Second) }})
		const line = "-c 10 --stagger 8s --warmup 0 --output-tokens 8 "
		waited := r.Level(0, line+"-d 10s")
		assert.Equal(r, []int{13, 13 * 8}, []int{waited.Requests.OK, waited.Tokens.Output},
			"by default, replies are followed to their end")
		assert.InEpsilon(r, 13*8/17.6, *waited.Throughput.OutputTokens, 0.001)

		cut := r.Level(0, line+"-d 61s --grace 0")
		assert.Equal(r, 10, cut.Requests.Cancelled)
		assert.InEpsilon(r, 10, *cut.Steady.OutputTokens, 0.02, "ten streams of a token a second")
	})
}

func TestTheSteadyRateIsTheCapacityInShortAndLongRuns(t *testing.T) {
	t.Parallel()
	for _, duration := range []string{"11s", "100s"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Simulate("slots=4,overhead=0,step=250ms,per-sequence=0,prefill=0,jitter=0")
			assert.InEpsilon(r, 16, *r.Level(0, "-c 8 --output-tokens 4 -d "+duration).Steady.OutputTokens,
				0.02, duration)
		})
	}
}

func TestAttainmentCountsFailuresAndChainsMultiplyThem(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			switch n % 10 {
			case 0:
				w.Send(`{"error":"no"}`)
			case 1:
				w.Stream(2, time.Second)
			default:
				w.Stream(2, 10*ms)
			}
		}})
		l := r.Level(1, "-c 1 -n 100 --warmup 0 --output-tokens 2 --slo e2e<1500ms --chain 3")
		assert.Equal(r, 0.8, *l.SLOs[0].Attainment)
		arithmetic := fmt.Sprint(l.Diagnosis.Arithmetic)
		assert.Contains(r, arithmetic, "allows an ITL of at most 500 ms for 2 tokens")
		assert.Contains(r, arithmetic, "48.8% have one that misses e2e<1500ms@p95")
	})
}

func TestATaskIsJudgedOnceAndAlsoIfItWasCutOff(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.TenMs)
		// Two tasks end, after 4.25 s each. The third has taken 3.2 s when the level does.
		r.JSON(0, "--turns 5 --think-time 1s -c 1 -d 12s --out run"+rig.Small)
		for limit, want := range map[string][]any{"5s": {2, 1.0}, "4s": {2, 0.0}, "2s": {3, 0.0}} {
			v := r.Level(0, "report run --no-fail --slo task<"+limit).SLOs[0]
			assert.Equal(r, want, []any{v.Judged, *v.Attainment}, limit)
		}
		r.Simulate(mock.TenMs + ",slots=2")
		assert.InDelta(r, 10, *r.JSON(0,
			"capacity --turns 2 --slo task<300ms@p80 --min-time 1s"+rig.Small).Capacity.Rate, 8)
	})
}

func TestUsersWhoLeaveAreNoErrors(t *testing.T) {
	const line = "--abandon 25%@100ms --rate 10 -n 200 --prompt-tokens 8 --output-tokens 40 --slo errors<1% --out run"
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.TenMs)
		l := r.Level(0, line)
		assert.InDelta(r, 50, l.Requests.Abandoned, 15)
		assert.Equal(r, stats.Requests{
			Sent: 200, OK: 200 - l.Requests.Abandoned, Abandoned: l.Requests.Abandoned,
		}, l.Requests)
		assert.True(r, *l.Server.FreedAbandoned)
		for _, rec := range r.Records("run") {
			assert.Equal(r, rec.Outcome == stats.Abandoned, (rec.End-rec.Due).Ms() == 100)
		}
	})
	rig.Virtual(t, func(r *rig.Rig) {
		// This gateway does not pass on a closed connection.
		engine := r.Simulator(mock.TenMs)
		r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			engine.ServeHTTP(w, req.WithContext(r.Context()))
		}))
		l := r.Level(0, line)
		assert.False(r, *l.Server.FreedAbandoned)
		assert.Contains(r, rig.Codes(l), "abandoned_not_freed")
	})
}

func TestUsersWhoLeaveBiasNoFigure(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			switch n % 10 {
			case 0:
				w.Stream(2, time.Second)
			case 1:
				http.Error(w, "no", http.StatusInternalServerError)
			default:
				w.Stream(2, 10*ms)
			}
		}})
		l := r.Level(1, "--abandon 50%@500ms --rate 50 -n 1000 --output-tokens 2 --slo e2e<1s,errors<1%")
		assert.InDelta(r, 0.8, *l.SLOs[0].Attainment, 0.03)
		assert.Equal(r, 0.9, *l.SLOs[1].Attainment)
		assert.InDelta(r, 20+1980.0/9, *l.E2E.Mean, 40)
	})
}

func TestATaskWithInvalidRepliesIsOneMiss(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("city.json", mock.CitySchema)
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Sleep(ms)
			w.Send(`{"choices":[{"delta":{"content":%q},"finish_reason":"stop"}]}`,
				map[bool]string{true: `{"city":"Rome"}`, false: "{}"}[n > 2])
		}})
		l := r.Level(1, "--json-schema city.json --turns 3 -c 1 -n 12 --warmup 0 --slo task<1s")
		assert.Equal(r, []any{4, 0.75, 3}, []any{l.SLOs[0].Judged, *l.SLOs[0].Attainment, l.Task.Count})
	})
}

func TestPeaksAreNotInflatedOrDeflatedByChunking(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Tokens(25, 40*ms)
			w.Finish(w.Words(), 100, 0)
		}})
		l := r.Level(0, "-c 8 -d 20s --output-tokens 100")
		assert.InDelta(r, 10, *l.ITL.P50, 0.4)
		assert.InDelta(r, 40, *l.Gap.P50, 0.05)
		assert.Equal(r, 8, l.PeakInFlight)
		assert.InEpsilon(r, 800, *l.Steady.OutputTokens, 0.01)
		assert.GreaterOrEqual(r, *l.Steady.OutputTokens, *l.Throughput.OutputTokens*0.99)
	})
}
