package experiment_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestSettleStopsAClearCaseEarlyAndLeavesABorderlineOneUndecided(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		for objective, code := range map[string]int{"ttft<5s": 0, "ttft<50ms": 1} {
			l := r.Level(code, "--rate 5 --settle -n 2000 --slo "+objective+rig.Brief)
			assert.Equal(r, results.StoppedSettled, l.Stopped)
			assert.True(r, l.SLOs[0].Conclusive && l.Requests.Sent < 400, "%+v", l.SLOs[0])
		}
		// The wait of this M/D/1 queue has a p95 of 205 ms.
		l := r.Level(4, "--rate 5 --settle -n 600 --slo ttft<305ms"+rig.Brief)
		assert.False(r, l.SLOs[0].Conclusive)
		assert.Equal(r, 600, l.Requests.Sent)
	})
}

func TestASettledRunIsJudgedAlikeLiveAndSaved(t *testing.T) {
	for limit, code := range map[string]int{"": 0, " -n 40": 4} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate("slots=2,step=10ms")
			live := r.Level(code, "--rate 10 --output-tokens 10 --settle --slo ttft<400ms --out run"+limit)
			for _, again := range []string{"--chain 2", "--slo ttft<400ms"} {
				assert.Equal(r, live.SLOs, r.Level(code, "report run "+again).SLOs, again)
			}
		})
	}
}

// talks takes 100 ms for a turn, so it can serve 2.5 of these conversations a second.
const talks = " --turns 4 --think-time 20s --prompt-tokens 8 --output-tokens 1 --no-save -q --slo ttft<1s@p90"

func TestSettleWaitsForTheLaterTurns(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot)
		over := r.Level(1, "--rate 3 --settle"+talks)
		assert.Equal(t, results.StoppedSettled, over.Stopped)
		assert.Equal(t, results.StoppedSettled, r.Level(0, "--rate 1 --settle"+talks).Stopped)
		assert.Equal(t, 4, r.Run("--rate 3 -d 19s --settle"+talks).Code, "only first turns have come")
		assert.Contains(t, rig.Codes(r.Level(0, "--rate 3 -d 19s"+talks)), "ramp_up")
	})
}

func TestAPassRestsOnTheLeastTime(t *testing.T) {
	rig.SkipIfShort(t)
	const line = "--rate 30/s --settle --slo ttft<500ms --prompt-tokens 8 --output-tokens 2 -q"
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(mock.Pausing(10*time.Second, 3*time.Second, 10*ms))
		assert.InDelta(r, 0.75, *r.Level(1, line).SLOs[0].Attainment, 0.05)
		// The brief trials are over before the first pause.
		r.Simulate(mock.FourSlots + ",freeze-every=100s,freeze-for=30s")
		assert.Nil(r, r.JSON(4, "capacity --slo ttft<150ms@p90 --min-time 100s --budget 3m"+rig.Brief).Capacity.Low)
	})
	for more, seconds := range map[string]float64{"": 30, " --min-time 45s": 45, " -d 5s": 5, " -n 150": 5} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(&mock.Server{})
			l := r.Level(0, line+" --out run"+more)
			assert.Equal(r, results.StoppedSettled, l.Stopped)
			assert.InDelta(r, seconds, l.Duration, 1)
			assert.Equal(r, seconds < 30, strings.Contains(rig.OneLine(r.Run("report run").Stdout), "it rests on only"))
		})
	}
}
