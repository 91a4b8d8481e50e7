//go:build study

package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStudyDiagnosisOnAGridOfPlantedCauses(t *testing.T) {
	const each = 40
	var right, slotsRight int
	for _, cause := range plantedCauses {
		for seed := range uint64(each) {
			d, slots := diagnoseOne(t, cause, 100+seed)
			if d.Cause == cause {
				right++
			}
			if d.Slots != nil && *d.Slots == slots {
				slotsRight++
			}
		}
	}
	t.Logf("the cause is right in %d of %d, and the slots in %d of %d", right, each*len(plantedCauses), slotsRight, each)
	assert.GreaterOrEqual(t, float64(right), 0.95*each*float64(len(plantedCauses)))
}

// alarms counts the pairs of runs, each with its own seeds, for which compare exits 1.
func alarms(t *testing.T, pairs, slots int, load, slowdown float64) int {
	const tokens, step = 3, 0.020
	codes := map[int]int{}
	for pair := range pairs {
		virtual(t, func(r *rig) {
			for i, slower := range []float64{1, slowdown} {
				seed := 2*pair + i
				r.simulate(fmt.Sprintf("slots=%d,step=%vs,overhead=0,per-sequence=0,prefill=0,jitter=0.1,timings=false,seed=%d", slots, step*slower, seed))
				r.run(fmt.Sprintf("--rate %v -n 500 --seed %d --prompt-tokens 8 --output-tokens 2..4 --slo ttft<150ms -q --out %d", load*float64(slots)/tokens/step, seed, i))
			}
			res := r.run("compare 0 1")
			assert.Contains(r, []int{0, 1, 4}, res.code, res.stderr)
			codes[res.code]++
		})
	}
	t.Logf("%d slots at %v of capacity, %v times as slow: an alarm in %d of %d pairs, and %d undecided", slots, load, slowdown, codes[1], pairs, codes[4])
	return codes[1]
}

func TestStudyCompareRaisesFewFalseAlarms(t *testing.T) {
	assert.LessOrEqual(t, alarms(t, 200, 4, 0.9, 1), 10)
	assert.LessOrEqual(t, alarms(t, 200, 1, 0.8, 1), 10)
	assert.LessOrEqual(t, alarms(t, 200, 1, 0.5, 1), 10)
}

func TestStudyCompareCatchesASlowdown(t *testing.T) {
	assert.GreaterOrEqual(t, alarms(t, 100, 1, 0.5, 1.2), 90)
}
