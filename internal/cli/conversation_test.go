package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
)

// talks takes 100 ms for a turn, so it can serve 2.5 of these conversations a second.
const talks = " --turns 4 --think-time 20s --prompt-tokens 8 --output-tokens 1 --no-save -q --slo ttft<1s@p90"

func TestSettleWaitsForTheLaterTurns(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(exact)
		over := r.level(1, "--rate 3 --settle"+talks)
		assert.Equal(t, results.StoppedSettled, over.Stopped)
		assert.Equal(t, results.StoppedSettled, r.level(0, "--rate 1 --settle"+talks).Stopped)
		assert.Equal(t, 4, r.run("--rate 3 -d 19s --settle"+talks).code, "only first turns have come")
		assert.Contains(t, codes(r.level(0, "--rate 3 -d 19s"+talks)), "ramp_up")
	})
}

func TestTheCapacityOfConversationsCountsAllTheirTurns(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(exact)
		run := r.json(0, "capacity --budget 5h"+talks)
		c := run.Capacity
		assert.True(t, *c.Low > 1.6 && *c.Low < 2.5 && *c.High < 3, "%v to %v", *c.Low, *c.High)
		assert.InEpsilon(t, 4**c.Rate, *c.OutputTokens, 0.01)
		for _, l := range run.Levels {
			assert.Less(t, l.PeakInFlight, 200, "the server is never flooded")
		}

		// A user makes 4 requests in a minute, so 150 of them fill the server.
		run = r.json(0, "capacity --by concurrency --budget 5h"+talks)
		assert.InDelta(t, 145, *run.Capacity.Concurrency, 20)
		for _, l := range run.Levels {
			assert.NotContains(t, l.Diagnosis.Evidence, "requests were waiting", "users who think are not waiting")
		}
	})
}

func TestSinglePromptsMakeConversations(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.write("prompts.txt", "one\ntwo\nthree\nfour\n")
		r.json(0, "--dataset prompts.txt --turns 2 -c 1 -n 4 --output-tokens 2 --warmup 0")
		assert.Equal(t, []string{"one re re two", "three re re four"}, []string{oneLine(m.log[1].Prompt), oneLine(m.log[3].Prompt)})
	})
}
