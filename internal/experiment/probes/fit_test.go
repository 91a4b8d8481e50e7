package probes

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestLimitsAreFoundFromTimingsAlone(t *testing.T) {
	linear := func(n, _, prompt float64) float64 { return 20 + n + prompt/10 }
	unreached := func(l results.Limit) results.Limit { return results.Limit{Value: l.Value, Basis: results.Unreached} }
	for name, s := range map[string]*otherServer{
		"slots and a budget": {slots: 6, budget: 512},
		"a KV cache":         {slots: 16, kvTokens: 12_000, hasNoCache: true},
		"prefill first":      {slots: 8, prefillFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			s.step, s.overhead, s.jitter, s.rng = linear, 5, 0.02, rand.New(rand.NewPCG(1, 1))
			prober, spent := s.prober(3 * time.Minute)
			f, err := prober.Run(t.Context())
			require.NoError(t, err)
			assert.LessOrEqual(t, *spent, 3*time.Minute)
			assert.Empty(t, f.Warnings)
			assert.InEpsilon(t, 21, f.Model.Step, 0.05)
			assert.Equal(t, results.Limit{Value: s.slots, Basis: results.Measured}, f.Limits.Slots)
			assert.Equal(t, []any{s.budget, s.prefillFirst, s.hasNoCache},
				[]any{f.Model.TokenBudget, f.Model.PrefillFirst, f.Model.CacheTokens == 0})
			if s.kvTokens == 0 {
				assert.Equal(t, unreached(f.Limits.KVTokens), f.Limits.KVTokens)
			} else {
				assert.InEpsilon(t, s.kvTokens, f.Model.KVTokens, 0.35)
			}
		})
	}
}

func TestALimitThatWasToldButExceededIsNotBelieved(t *testing.T) {
	s := &otherServer{step: shapes["root"](0.1, 0.01), slots: 8, rng: rand.New(rand.NewPCG(1, 1))}
	prober, _ := s.prober(10 * time.Second)
	prober.Told.Slots = results.Limit{Value: 4, Basis: results.Told}
	require.NoError(t, prober.Probe(t.Context(), probeShare))
	assert.Equal(t, results.Limit{Value: 8, Basis: results.Measured}, prober.Rough(t.Context()).Limits.Slots)
}

func TestTimingsOverruleLimitsThatWereToldTooHigh(t *testing.T) {
	step := func(n, _, prompt float64) float64 { return 20 + n + prompt/10 }
	s := &otherServer{step: step, slots: 16, kvTokens: 12_000, overhead: 5, rng: rand.New(rand.NewPCG(1, 1))}
	prober, _ := s.prober(3 * time.Minute)
	prober.Told.Slots = results.Limit{Value: 48, Basis: results.Told}
	prober.Told.KVTokens = results.Limit{Value: 200_000, Basis: results.Told}
	require.NoError(t, prober.Probe(t.Context(), probeShare))
	limits := prober.Rough(t.Context()).Limits
	assert.Equal(t, results.Limit{Value: 16, Basis: results.Measured, Told: 48}, limits.Slots)
	assert.InEpsilon(t, s.kvTokens, limits.KVTokens.Value, 0.35)
}

func TestTheEnginesNameSaysHowItAdmitsWhereNoLoadShowsIt(t *testing.T) {
	for engine, reserves := range map[string]bool{"sglang": true, "vllm": false} {
		s := &otherServer{step: shapes["root"](0.1, 0.01), slots: 8, rng: rand.New(rand.NewPCG(1, 1))}
		prober, _ := s.prober(10 * time.Second)
		prober.Engine, prober.Told.KVTokens = engine, results.Limit{Value: 1_000_000, Basis: results.Told}
		require.NoError(t, prober.Probe(t.Context(), probeShare))
		assert.Equal(t, reserves, prober.Rough(t.Context()).Model.ReservesReplies, engine)
	}
}

func TestLongRepliesOverruleWhatAServerSaysOfItsKVCache(t *testing.T) {
	// Prompts are slow here, so that only replies can fill the cache in time.
	step := func(n, _, prompt float64) float64 { return 2 + n/10 + prompt }
	fitted := func(engine string, told, actual int) *results.Fit {
		s := &otherServer{step: step, slots: 32, kvTokens: actual, overhead: 1, rng: rand.New(rand.NewPCG(1, 1))}
		prober, _ := s.prober(time.Minute)
		prober.Engine, prober.Told.KVTokens = engine, results.Limit{Value: told, Basis: results.Told}
		require.NoError(t, prober.Probe(t.Context(), probeShare))
		return prober.Rough(t.Context())
	}
	assert.True(t, fitted("vllm", 8000, 8000).Model.ReservesReplies, "the name suggests preemption")
	assert.Equal(t, results.Unreached, fitted("sglang", 8000, 64_000).Limits.KVTokens.Basis)
}

func TestAServerThatWasSlowAtFirstIsFittedAsItIsAfterwards(t *testing.T) {
	slowAtFirst := func(spent time.Duration, _ bool) float64 {
		if spent < 40*time.Second {
			return 25
		}
		return usualOverhead
	}
	assert.InEpsilon(t, fittedLoneTTFT(t, steadyOverhead), fittedLoneTTFT(t, slowAtFirst), 0.05)
}

func TestAPauseDuringARepeatedProbeDoesNotSpoilTheFit(t *testing.T) {
	fitted := func(whenRepeated float64) float64 {
		return fittedLoneTTFT(t, func(spent time.Duration, repeated bool) float64 {
			switch {
			case repeated:
				return whenRepeated
			case spent < 40*time.Second:
				return 2 * usualOverhead
			}
			return usualOverhead
		})
	}
	assert.InEpsilon(t, fitted(2*usualOverhead), fitted(300), 0.05)
}

const usualOverhead = 5

func steadyOverhead(time.Duration, bool) float64 { return usualOverhead }

// fittedLoneTTFT fits a server whose overhead may change with each probe, and predicts a short request's TTFT.
func fittedLoneTTFT(t *testing.T, overhead func(spent time.Duration, repeated bool) float64) float64 {
	step := func(n, _, prompt float64) float64 { return 15 + n/10 + prompt/20 }
	s := &otherServer{step: step, slots: 16, jitter: 0.02, rng: rand.New(rand.NewPCG(1, 1))}
	prober, spent := s.prober(3 * time.Minute)
	send, sent := prober.Send, map[string]bool{}
	prober.Send = func(probe Probe) ([]*stats.Record, error) {
		s.overhead = overhead(*spent, probe.Users == 1 && sent[probe.Name])
		sent[probe.Name] = true
		return send(probe)
	}
	f, err := prober.Run(t.Context())
	require.NoError(t, err)
	assert.LessOrEqual(t, *spent, 3*time.Minute)
	load := fleet.Load{Requests: slices.Repeat([]fleet.Request{{Prompt: 100, Output: 50}}, 50), Users: 1}
	return fleet.Summarise(fleet.Fleet{Model: f.Model}.Run(&load).Outcomes, nil)[results.TTFTP50]
}
