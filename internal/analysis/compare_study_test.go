//go:build study

package analysis_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// comparisons counts those that fail, and those that find the median ITL worse.
func comparisons(t *testing.T, n int, line func(r *rig.Rig, seed uint64) string) (alarms, found int) {
	for seed := range uint64(n) {
		rig.Virtual(t, func(r *rig.Rig) {
			c := rig.Decode[results.Comparison](r, 0, line(r, seed)+" --no-fail")
			if c.Answer.Outcome != results.Passed {
				alarms++
			}
			if rig.Verdicts(c)["itl_ms.p50"] == results.Worse {
				found++
			}
		})
	}
	return alarms, found
}

func meetsTheTargetsOfCompare(t *testing.T, name string, n int, line func(r *rig.Rig, slowdown float64,
	seed uint64) string) {
	alarms, _ := comparisons(t, n, func(r *rig.Rig, seed uint64) string { return line(r, 1, seed) })
	_, found := comparisons(t, n, func(r *rig.Rig, seed uint64) string { return line(r, 1.2, seed+1000) })
	t.Logf("%s, of %d: %d false alarms; a slowdown of 20%% found in %d", name, n, alarms, found)
	assert.LessOrEqual(t, 20*alarms, n)
	assert.GreaterOrEqual(t, 10*found, 9*n)
}

func TestStudyFiveRunsASide(t *testing.T) {
	meetsTheTargetsOfCompare(t, "five runs a side", 100, func(r *rig.Rig, slowdown float64, seed uint64) string {
		for side, slower := range []float64{1, slowdown} {
			r.Serve(mock.Varying(time.Duration(slower*float64(20*ms)), 0.05, 2*seed+uint64(side)))
			r.Run(fmt.Sprint("-c 2 -n 20 --warmup 0 --prompt-tokens 8 --output-tokens 2 -q --repeat 5 --label side",
				side))
		}
		runs, _ := filepath.Glob("results/*")
		return "compare " + strings.Join(runs, " ")
	})
}

func TestStudyAlternationUnderDrift(t *testing.T) {
	meetsTheTargetsOfCompare(t, "alternation for two minutes a side", 40,
		func(r *rig.Rig, slowdown float64, seed uint64) string {
			phase := float64(seed) // in radians, so that the seeds go round the cycle
			servers := r.ServeTwo(mock.Swinging(200*ms, phase, 2*seed),
				mock.Swinging(time.Duration(slowdown*float64(200*ms)), phase, 2*seed+1))
			return "compare -c 1 --prompt-tokens 8 --output-tokens 2 -q -d 2m" + servers
		})
}

// alarms counts the pairs of runs, each with its own seeds, for which compare exits 1.
func alarms(t *testing.T, pairs, slots int, load, slowdown float64) int {
	const tokens, step = 3, 0.020
	codes := map[int]int{}
	for pair := range pairs {
		rig.Virtual(t, func(r *rig.Rig) {
			for i, slower := range []float64{1, slowdown} {
				seed := 2*pair + i
				r.Simulate(
					fmt.Sprintf(
						"slots=%d,step=%vs,overhead=0,per-sequence=0,prefill=0,jitter=0.1,timings=false,seed=%d",
						slots, step*slower, seed))
				r.Run(fmt.Sprintf("--rate %v -n 500 --seed %d --prompt-tokens 8 --output-tokens 2..4"+
					" --slo ttft<150ms -q --out %d", load*float64(slots)/tokens/step, seed, i))
			}
			res := r.Run("compare 0 1")
			assert.Contains(r, []int{0, 1, 4}, res.Code, res.Stderr)
			codes[res.Code]++
		})
	}
	t.Logf("%d slots at %v of capacity, %v times as slow: an alarm in %d of %d pairs, and %d undecided", slots, load,
		slowdown, codes[1], pairs, codes[4])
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
