package fleet

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/workload"
)

func play(m servermodel.Model, requests ...Request) []Outcome {
	return Fleet{Model: m}.Run(&Load{Requests: requests}).Outcomes
}

func TestALoneRequestCostsWhatTheModelSays(t *testing.T) {
	m := servermodel.Model{
		Step: 10, PerContext: 0.01, Prefill: 0.5, Attention: 0.001, Overhead: 3, OverheadPerToken: 0.02,
	}
	o := play(m, Request{Prompt: 100, Output: 4})[0]
	assert.InDelta(t, 3+2+10+50+5, o.First, 1e-9)
	assert.InDelta(t, 3*10+1.01+1.02+1.03, o.Last-o.First, 1e-9)
}

func TestATokenBudgetTurnsOneStallIntoSeveralShortOnes(t *testing.T) {
	for budget, want := range map[int]struct{ gap, ttft float64 }{0: {1010, 1015}, 251: {260, 1045}} {
		o := play(servermodel.Model{Step: 10, Prefill: 1, TokenBudget: budget},
			Request{Prompt: 10, Output: 100}, Request{Due: 55, Prompt: 1000, Output: 1})
		assert.InDelta(t, want.gap, o[0].LongestGap, 1e-9)
		assert.InDelta(t, want.ttft, o[1].First-o[1].Due, 1e-9)
	}
}

func TestAFullKVCachePreemptsTheNewest(t *testing.T) {
	load := &Load{Requests: slices.Repeat([]Request{{Prompt: 100, Output: 100}}, 2)}
	result := Fleet{Model: servermodel.Model{Step: 10, KVTokens: 250}}.Run(load)
	first, second := result.Outcomes[0], result.Outcomes[1]
	assert.Equal(t, []float64{10, 1000, 10}, []float64{first.First, first.Last, second.First})
	assert.Equal(t, 760.0, second.LongestGap, "it made 25 tokens, and then waited for the first to end")
	assert.Equal(t, []int{100, 250}, []int{second.Made, result.Peak.HeldTokens})
}

func TestAConversationSkipsWhatTheCacheHas(t *testing.T) {
	item := workload.Item{Conversation: true, Turns: []workload.Turn{{}, {After: []int{0}}}}
	session := &Session{Graph: (&level.Arrival{Item: item}).Graph()}
	o := play(servermodel.Model{Step: 10, Prefill: 1, CacheTokens: 1000},
		Request{Session: session, Prompt: 100, Output: 20, Blocks: []engine.Block{{Key: 1, End: 120}}},
		Request{Turn: 1, Pause: 500, Prompt: 150, Output: 1, Blocks: []engine.Block{{Key: 1, End: 151}}})
	assert.Equal(t, []float64{800, 40, 120}, []float64{o[1].Due, o[1].First - o[1].Due, float64(o[1].Cached)})
}

func TestSeveralTokensAStep(t *testing.T) {
	o := play(servermodel.Model{Step: 10, TokensPerStep: 2.5}, Request{Prompt: 1, Output: 101})[0]
	assert.Equal(t, []float64{400, 101}, []float64{o.Last - o.First, float64(o.Made)})
}

func TestTheRouterPicksTheReplicaWithTheFewest(t *testing.T) {
	load := &Load{Requests: []Request{{Output: 100}, {Due: 1, Output: 1}, {Due: 20, Output: 1}, {Due: 40, Output: 1}}}
	for _, o := range (Fleet{Model: servermodel.Model{Step: 10, Slots: 1}, Replicas: 2}).Run(load).Outcomes {
		assert.Equal(t, 10.0, o.First-o.Due, "none waits behind the long one")
	}
}

// The simulator takes one step at a time, and a prediction many as one. They must not differ.
func TestManyStepsAsOneChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		m := servermodel.Model{
			Step: 5, PerSequence: rng.Float64(), PerContext: rng.Float64() / 300, Prefill: rng.Float64() / 10,
			Lag: 8 * rng.Float64(), Slots: rng.IntN(12), TokenBudget: 64 * rng.IntN(4),
			KVTokens: 700 * rng.IntN(3), PrefillFirst: rng.IntN(2) == 0,
			ReservesReplies: rng.IntN(2) == 0, CacheTokens: 1000 * rng.IntN(2),
		}
		var requests []Request
		var single []*engine.Request
		for due := 0.0; len(requests) < 60; due += 150 * rng.ExpFloat64() {
			r := Request{Due: due, Prompt: 1 + rng.IntN(300), Output: 1 + rng.IntN(80)}
			requests, single = append(requests, r), append(single, &engine.Request{Prompt: r.Prompt, Output: r.Output})
		}
		e := engine.New(m, nil)
		for now, next := 0.0, 0; ; {
			for ; next < len(requests) && requests[next].Due <= now; next++ {
				e.Submit(single[next], requests[next].Due)
			}
			if end, busy := e.Begin(now, 1); busy {
				now = end
				e.End(now)
			} else if next < len(requests) {
				now = requests[next].Due
			} else {
				break
			}
		}
		for i, o := range play(m, requests...) {
			require.InDeltaSlice(t, []float64{single[i].First, single[i].Last},
				[]float64{o.First, o.Last}, 1e-6, "%+v", m)
		}
	}
}

func TestALoadThatGivesUpMayHaveAddedARequest(t *testing.T) {
	load := &Load{Users: 2}
	load.More = func(float64) bool {
		if len(load.Requests) == 0 {
			load.Requests = append(load.Requests, Request{Output: 1})
		}
		return false
	}
	assert.Len(t, Fleet{Model: servermodel.Model{Step: 10}}.Run(load).Outcomes, 1)
}
