package experiment_test

import (
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestCapacity(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.FourSlots)
		res := r.Run("capacity --slo ttft<150ms --target-rate 500 --out found" + rig.Brief)
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.Less(r, res.Took, 3*time.Minute)
		assert.Contains(r, rig.OneLine(res.Stdout), "ttft<150ms@p95 is the first SLO to be missed")
		c := r.JSON(0, "report found").Capacity
		assert.True(r, 40 < *c.Low && *c.Low <= *c.Rate && *c.Rate <= *c.High && *c.High < 80, "%v %v %v", *c.Low,
			*c.Rate, *c.High)
		assert.Equal(r, int(500 / *c.Low)+1, *c.Replicas)

		users := r.JSON(0, "capacity --by concurrency --slo ttft<110ms"+rig.Brief).Capacity
		assert.Equal(r, 8, *users.Concurrency, "each waits for one other")
	})
}

func TestCapacitysOtherExitCodes(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.FourSlots)
		res := r.Run("capacity --slo ttft<10ms" + rig.Brief)
		assert.Equal(r, 1, res.Code)
		assert.Contains(r, rig.OneLine(res.Stdout), "even one request at a time misses ttft<10ms@p95")

		res = r.Run("capacity --slo ttft<150ms --budget 5s" + rig.Brief)
		assert.Equal(r, 4, res.Code)
		assert.InDelta(r, 5, res.Took.Seconds(), 0.5)
		assert.Contains(r, rig.OneLine(res.Stdout), "more; raise --budget")

		assert.Equal(r, 2, r.Run("capacity").Code)
		r.InterruptAfter(5 * time.Second)
		assert.True(r, r.JSON(130, "capacity --slo ttft<150ms"+rig.Brief).Interrupted)
	})
}

func TestTheCapacityOfConversationsCountsAllTheirTurns(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		run := r.JSON(0, "capacity --budget 5h"+talks)
		c := run.Capacity
		assert.True(t, *c.Low > 1.6 && *c.Low < 2.5 && *c.High < 3, "%v to %v", *c.Low, *c.High)
		assert.InEpsilon(t, 4**c.Rate, *c.OutputTokens, 0.01)
		for _, l := range run.Levels {
			assert.Less(t, l.PeakInFlight, 200, "the server is never flooded")
		}

		// A user makes 4 requests in a minute, so 150 of them fill the server.
		run = r.JSON(0, "capacity --by concurrency --budget 5h"+talks)
		assert.InDelta(t, 145, *run.Capacity.Concurrency, 20)
		for _, l := range run.Levels {
			assert.NotContains(t, l.Diagnosis.Evidence, "requests were waiting", "users who think are not waiting")
		}
	})
}

func TestASearchThatRunsOutOfTimeGivesTheModelsAnswer(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("slots=1,step=200ms,prefill=0,overhead=0,jitter=0")
		c := r.JSON(4, "capacity --output-tokens 10 --slo ttft<2200ms@p90 --budget 90s --target-rate 5").Capacity
		require.Equal(r, []string{"out_of_time", "predicted"}, []string{c.Outcome, c.Basis}, c.Warnings)
		assert.InEpsilon(r, 0.39/2, *c.Rate, 0.1, "as in M/D/1")
		assert.NotNil(r, c.Range)
		assert.Equal(r, 11, *c.Replicas)
	})
}

func TestACapacityRestsOnTheLeastTimeUnlessTheBudgetIsShorter(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.FourSlots)
		const line = "capacity --slo ttft<200ms@p80" + rig.Brief
		run := r.JSON(0, line)
		c := run.Capacity
		assert.GreaterOrEqual(r, run.Levels[*c.LowLevel].Duration, 30.0)
		assert.True(r, *c.Low <= *c.Rate && *c.Rate < *c.High)
		for _, trial := range c.Trials {
			l := run.Levels[trial.Level]
			if trial.Verdict == results.TrialMet {
				assert.InEpsilon(r, float64(l.Requests.Sent)/l.Duration, *trial.Rate, 0.05,
					"credited with what arrived")
			}
		}
		res := r.Run(line + " --min-time 5m --budget 100s")
		assert.Equal(r, 0, res.Code, res.Stdout)
		assert.Contains(r, rig.OneLine(res.Stdout), "it rests on only")
	})
}

// windowedGateway lets in so many requests in each minute.
func windowedGateway(allowed int) *mock.Server {
	var mu sync.Mutex
	used := map[int64]int{}
	return &mock.Server{Answer: func(w *mock.Reply, _ int) {
		mu.Lock()
		used[time.Now().Unix()/60]++
		over := used[time.Now().Unix()/60] > allowed
		mu.Unlock()
		if over {
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return
		}
		w.Stream(w.MaxTokens, 10*ms)
	}}
}

func TestTheCapacityOfAQuotaIsItsLastingRate(t *testing.T) {
	for name, server := range map[string]func() *mock.Server{
		"a deep bucket":  func() *mock.Server { return mock.RefusingGateway(300, 2, 10*ms) },
		"a drained one":  func() *mock.Server { return mock.RefusingGateway(30, 2, 10*ms) },
		"a fixed window": func() *mock.Server { return windowedGateway(120) },
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(server())
			if name == "a drained one" {
				r.Run("-c 4 -n 40" + rig.Small)
			}
			c := r.JSON(0, "capacity --slo ttft<1s --out run"+rig.Small).Capacity
			assert.InDelta(r, 1.9, *c.Rate, 0.2, name)
			assert.Equal(r, "rate_limit", c.Binding, name)
			assert.Contains(r, rig.OneLine(r.Run("report run").Stdout), "a rate limit sets this")
		})
	}
}

func TestTheRatesOfConversationsComeInBothUnits(t *testing.T) {
	rig.SkipIfShort(t)
	for _, by := range []string{"rate", "concurrency"} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate(mock.FourSlots)
			c := r.JSON(0, "capacity --turns 4 --min-time 1s --slo ttft<110ms@p80 --target-rate 100 --out run --by "+
				by+rig.Brief).Capacity
			assert.InEpsilon(r, 4**c.ConversationRate, *c.RequestRate, 1e-9)
			each := *c.ConversationRate
			if by == "rate" {
				each = *c.Low
			}
			assert.EqualValues(r, math.Ceil(100/each), *c.Replicas)
			assert.Contains(r, rig.OneLine(r.Run("report run").Stdout),
				"replicas for 100 conversations (400 requests) a second")
		})
	}
}

func TestAHungRequestDoesNotUseUpTheBudgetOfASearch(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		pool := &mock.SlotPool{Free: 2, Order: mock.OldestFirst}
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n == 20 {
				<-w.Ctx.Done()
			}
			pool.Serve(w, 20*ms)
		}})
		assert.InDelta(r, 17, *r.JSON(0, "capacity --slo ttft<500ms@p80 --timeout 1h"+rig.Small).Capacity.Rate, 3)
	})
}
