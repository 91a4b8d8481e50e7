package correction

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

var simulated = results.Figures{results.TTFTP50: 100}

func users(n float64) results.Conditions {
	return results.Conditions{InFlight: n, Closed: true, PromptTokens: 500, OutputTokens: 100}
}

// rising has levels whose TTFT the simulation misses by ever more.
func rising() (levels []results.FitLevel) {
	for _, n := range []float64{1, 4, 16, 64} {
		levels = append(levels, results.FitLevel{
			Conditions: new(users(n)), Simulated: simulated,
			Unexplained: results.Figures{results.TTFTP50: math.Log(n) / 10},
		})
	}
	return levels
}

func TestItInterpolatesNearTheLevelsAndFadesFarFromThem(t *testing.T) {
	t.Parallel()
	c := New(rising(), Learn(rising()))
	near := c.At(users(32), simulated)
	assert.InDelta(t, math.Log(32)/10, near.Shift[results.TTFTP50], 0.02)

	unlike := results.Conditions{InFlight: 20_000, PromptTokens: 1e6, OutputTokens: 1}
	far := c.At(unlike, results.Figures{results.TTFTP50: 1e6})
	assert.InDelta(t, 0, far.Shift[results.TTFTP50], 0.05)
	assert.Greater(t, far.Deviation[results.TTFTP50], 3*near.Deviation[results.TTFTP50])
}

func TestLeavingALevelOutIsTheSameAsNeverHavingHadIt(t *testing.T) {
	t.Parallel()
	levels, kernels := rising(), Learn(rising())
	got := New(levels, kernels).Without([]int{2}, func(i int) results.Figures { return levels[i].Unexplained })
	want := New(slices.Delete(rising(), 2, 3), kernels).At(users(16), simulated)
	assert.InDelta(t, want.Shift[results.TTFTP50], got.Shift[results.TTFTP50], 1e-9)
	assert.InDelta(t, want.Deviation[results.TTFTP50], got.Deviation[results.TTFTP50], 1e-9)
}

// retimed gives the load's outcomes before and after figures are multiplied by these factors.
func retimed(load *fleet.Load, m servermodel.Model, factors results.Figures) (before, after []fleet.Outcome) {
	shifts := results.Figures{}
	for figure, factor := range factors {
		shifts[figure] = math.Log(factor)
	}
	result := fleet.Fleet{Model: m, Timeouts: true}.Run(load)
	retiming := NewRetiming(result.Outcomes, nil, Estimate{Shift: shifts})
	return result.Outcomes, retiming.Apply(load, &result).Outcomes
}

var batching = servermodel.Model{Step: 10, PerSequence: 1, Prefill: 0.1}

func closedLoop() *fleet.Load {
	rng := rand.New(rand.NewPCG(1, 1))
	load := &fleet.Load{Users: 8}
	for range 2000 {
		load.Requests = append(load.Requests, fleet.Request{Prompt: 100 + rng.IntN(900), Output: 20 + rng.IntN(60)})
	}
	return load
}

func TestRetimedRequestsHaveTheCorrectedFigures(t *testing.T) {
	t.Parallel()
	for _, factors := range []results.Figures{
		{results.TTFTP50: 0.7, results.TTFTP99: 1.5, results.ITLP50: 1.2},
		{results.TTFTMean: 1.4, results.ITLMean: 0.8},
		{results.TTFTMean: 1.2, results.TTFTP95: 1.5},
		{results.TTFTP50: 1.1, results.TTFTMean: 1.15},
	} {
		raw, outcomes := retimed(closedLoop(), batching, factors)
		before, after := fleet.Summarise(raw, nil), fleet.Summarise(outcomes, nil)
		for figure, factor := range factors {
			assert.InEpsilon(t, factor*before[figure], after[figure], 0.01, "%s of %v", figure, factors)
		}
		assert.InEpsilon(t, 8, after[results.RequestRate]*after[results.E2EMean]/1000, 0.03, "Little's law holds")
	}
}

func TestPercentilesStayInOrderWhateverTheShifts(t *testing.T) {
	t.Parallel()
	_, outcomes := retimed(closedLoop(), batching, results.Figures{results.TTFTP50: 3, results.TTFTP95: 0.3})
	after := fleet.Summarise(outcomes, nil)
	assert.InEpsilon(t, after[results.TTFTP50], after[results.TTFTP95], 0.001)
}

func TestATimeoutGoesByTheCorrectedTime(t *testing.T) {
	t.Parallel()
	outcome := func(timeout, factor float64) []any {
		load := &fleet.Load{Requests: []fleet.Request{{Output: 10, Timeout: timeout}}}
		_, after := retimed(load, servermodel.Model{Step: 10}, results.Figures{results.ITLP50: factor})
		return []any{after[0].Status, math.Round(after[0].End), after[0].Made}
	}
	assert.Equal(t, []any{fleet.TimedOut, 155.0, 8}, outcome(155, 2))
	assert.Equal(t, []any{fleet.Done, 55.0, 10}, outcome(75, 0.5))
}

func TestCapsAndDeadlinesHoldUnderQuickerReplies(t *testing.T) {
	t.Parallel()
	rate := func(change func(*fleet.Load)) float64 {
		load := &fleet.Load{Requests: slices.Repeat([]fleet.Request{{Output: 11}}, 1000)}
		change(load)
		_, after := retimed(load, servermodel.Model{Step: 10}, results.Figures{results.ITLP50: 0.4})
		return fleet.Summarise(after, nil)[results.RequestRate]
	}
	assert.InEpsilon(t, 20, rate(func(l *fleet.Load) { l.Users, l.Until = 1, 10_000 }), 0.01)
	assert.InEpsilon(t, 8, rate(func(l *fleet.Load) { l.Users, l.Spacing = 1, 125 }), 0.01)
	assert.InEpsilon(t, 20, rate(func(l *fleet.Load) { l.Cap = 1 }), 0.01)
}
