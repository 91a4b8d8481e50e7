package engine_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
)

func play(m servermodel.Model, requests ...fleet.Request) fleet.Result {
	return fleet.Fleet{Model: m}.Run(&fleet.Load{Requests: requests})
}

// prompt is one block of 400 tokens that others may have too, and gets a reply of one token.
func prompt(second float64, key uint64) fleet.Request {
	const tokens = 400
	return fleet.Request{Due: 1000 * second, Prompt: tokens, Output: 1, Blocks: []engine.Block{{Key: key, End: tokens}}}
}

func TestTheLeastRecentlyUsedPromptLosesItsTailFirst(t *testing.T) {
	t.Parallel()
	m := servermodel.Model{Step: 1, KVTokens: 1000, CacheTokens: servermodel.BigCache, CacheBlock: 16}
	before := []fleet.Request{
		prompt(0, 1), prompt(1, 2), prompt(2, 1), {Due: 3000, Prompt: 300, Output: 1},
	}
	cached := func(key uint64) int { return play(m, append(before, prompt(4, key))...).Outcomes[4].Cached }
	assert.Equal(t, 399, cached(1), "it was used again, and so is the newer")
	assert.Equal(t, 288, cached(2), "a request that shares nothing took 100 of its tokens, and a block was cut")
}

func TestRunningRequestsLeaveThePrefixCacheOnlyWhatIsFree(t *testing.T) {
	t.Parallel()
	m := servermodel.Model{Step: 1, KVTokens: 1000, CacheTokens: servermodel.BigCache, CacheBlock: 16}
	grows := fleet.Request{Due: 1000, Prompt: 100, Output: 700}
	assert.Equal(t, 192, play(m, prompt(0, 1), grows, prompt(5, 1)).Outcomes[2].Cached)
}

func TestAPrefixThatRunningRequestsShareTakesItsSpaceOnce(t *testing.T) {
	t.Parallel()
	r := fleet.Request{Prompt: 820, Output: 10, Blocks: []engine.Block{{Key: 1, End: 800}}}
	m := servermodel.Model{Step: 1, KVTokens: 1000, CacheTokens: servermodel.BigCache, CacheBlock: 16}
	result := play(m, slices.Repeat([]fleet.Request{r}, 5)...)
	assert.Equal(t, engine.Peak{Streams: 5, HeldTokens: 950, StepTokens: 900}, result.Peak)
	assert.Zero(t, result.Preemptions)
}

func TestAPreemptedRequestReadsAgainOnlyWhatWasEvicted(t *testing.T) {
	t.Parallel()
	requests := []fleet.Request{{Prompt: 100, Output: 50}, {Prompt: 100, Output: 100}}
	pause := func(cacheTokens int) float64 {
		m := servermodel.Model{Step: 10, Prefill: 1, KVTokens: 250, CacheTokens: cacheTokens, CacheBlock: 16}
		result := play(m, requests...)
		assert.Equal(t, 1, result.Preemptions)
		return result.Outcomes[1].LongestGap
	}
	// It held 125 tokens, and the other grew into 25 of them. That left six whole blocks.
	assert.Equal(t, []float64{250 + 10 + 125, 250 + 10 + 29}, []float64{pause(0), pause(servermodel.BigCache)})
}

func TestAnEngineThatReservesRepliesQueuesAndNeverPreempts(t *testing.T) {
	t.Parallel()
	r := fleet.Request{Prompt: 100, Output: 100}
	result := play(servermodel.Model{Step: 10, KVTokens: 250, ReservesReplies: true}, r, r)
	assert.Zero(t, result.Preemptions)
	assert.Equal(t, []float64{1010, 10}, []float64{result.Outcomes[1].First, result.Outcomes[1].LongestGap})
}

func TestABoundedQueueTurnsTheRestAway(t *testing.T) {
	t.Parallel()
	requests := append(slices.Repeat([]fleet.Request{{Output: 10}}, 5), fleet.Request{Due: 150, Output: 10})
	var statuses []fleet.Status
	for _, o := range play(servermodel.Model{Step: 10, Slots: 1, MostInFlight: 3}, requests...).Outcomes {
		statuses = append(statuses, o.Status)
	}
	done, refused := fleet.Done, fleet.Refused
	assert.Equal(t, []fleet.Status{done, done, done, refused, refused, done}, statuses)
}

func TestRequestsThatArriveTogetherAreTakenInOneByOne(t *testing.T) {
	t.Parallel()
	outcomes := play(servermodel.Model{Step: 1, Intake: 5}, slices.Repeat([]fleet.Request{{Output: 1}}, 3)...).Outcomes
	assert.Equal(t, []float64{6, 11, 16}, []float64{outcomes[0].First, outcomes[1].First, outcomes[2].First})
}

func TestSlipChangesNoLengthAndNoMeanTime(t *testing.T) {
	t.Parallel()
	requests := slices.Repeat([]fleet.Request{{Output: 200}}, 200)
	var sum float64
	ends := map[float64]bool{}
	for _, o := range play(servermodel.Model{Step: 1, SlipSteps: 6}, requests...).Outcomes {
		assert.Equal(t, 200, o.Made)
		sum, ends[o.Last] = sum+o.Last, true
	}
	assert.InDelta(t, 200, sum/200, 0.1)
	assert.Len(t, ends, 13)
}
