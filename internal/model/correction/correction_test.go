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
	got := New(levels, kernels).Without(2, func(i int) results.Figures { return levels[i].Unexplained })
	want := New(slices.Delete(rising(), 2, 3), kernels).At(users(16), simulated)
	assert.InDelta(t, want.Shift[results.TTFTP50], got.Shift[results.TTFTP50], 1e-9)
	assert.InDelta(t, want.Deviation[results.TTFTP50], got.Deviation[results.TTFTP50], 1e-9)
}

func closedLoop() (*fleet.Load, []fleet.Outcome) {
	rng := rand.New(rand.NewPCG(1, 1))
	load := &fleet.Load{Users: 8}
	for range 2000 {
		load.Requests = append(load.Requests, fleet.Request{Prompt: 100 + rng.IntN(900), Output: 20 + rng.IntN(60)})
	}
	return load, fleet.Fleet{Model: servermodel.Model{Step: 10, PerSequence: 1, Prefill: 0.1}}.Run(load).Outcomes
}

func TestRetimedRequestsHaveTheCorrectedFigures(t *testing.T) {
	t.Parallel()
	for _, factors := range []results.Figures{
		{results.TTFTP50: 0.7, results.TTFTP99: 1.5, results.ITLP50: 1.2},
		{results.TTFTMean: 1.4, results.ITLMean: 0.8},
		{results.TTFTMean: 1.2, results.TTFTP95: 1.5},
		{results.TTFTP50: 1.1, results.TTFTMean: 1.15},
	} {
		load, outcomes := closedLoop()
		before, shifts := fleet.Summarise(outcomes, nil), results.Figures{}
		for figure, factor := range factors {
			shifts[figure] = math.Log(factor)
		}
		new(NewRetiming(outcomes, nil, Estimate{Shift: shifts})).Apply(load, outcomes)
		after := fleet.Summarise(outcomes, nil)
		for figure, factor := range factors {
			assert.InEpsilon(t, factor*before[figure], after[figure], 0.01, "%s of %v", figure, factors)
		}
		assert.InEpsilon(t, 8, after[results.RequestRate]*after[results.E2EMean]/1000, 0.03, "Little's law holds")
		for _, o := range outcomes[8:] {
			assert.InDelta(t, outcomes[o.After].End, o.Due, 1e-6, "each user sends when their last reply has ended")
		}
	}
}

func TestPercentilesStayInOrderWhateverTheShifts(t *testing.T) {
	t.Parallel()
	load, outcomes := closedLoop()
	shifts := results.Figures{results.TTFTP50: 1, results.TTFTP95: -1}
	new(NewRetiming(outcomes, nil, Estimate{Shift: shifts})).Apply(load, outcomes)
	after := fleet.Summarise(outcomes, nil)
	assert.InEpsilon(t, after[results.TTFTP50], after[results.TTFTP95], 0.001)
}

func TestARequestThatIsMadeSlowerThanItsTimeoutFails(t *testing.T) {
	t.Parallel()
	load := &fleet.Load{Requests: []fleet.Request{{Output: 10, Timeout: 150}}}
	outcomes := fleet.Fleet{Model: servermodel.Model{Step: 10}}.Run(load).Outcomes
	new(NewRetiming(outcomes, nil, Estimate{Shift: results.Figures{results.ITLP50: math.Log(2)}})).Apply(load, outcomes)
	assert.Equal(t, []any{fleet.TimedOut, 150.0, 8}, []any{outcomes[0].Status, outcomes[0].End, outcomes[0].Made})
}
