package analysis_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestCompare(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const line = "-c 2 -n 200 --output-tokens 2 --prompt-tokens 8 "
		for name, spec := range map[string]string{
			"base": "step=50ms", "again": "step=50ms,seed=2", "slow": "step=60ms",
		} {
			r.Simulate(spec)
			r.JSON(0, line+"--out "+name)
		}
		same := rig.Decode[results.Comparison](r, 0, "compare base again")
		assert.Equal(r, results.Same, rig.Verdicts(same)["e2e_ms.p50"])

		worse := rig.Decode[results.Comparison](r, 1, "compare base slow")
		assert.Equal(r, results.Worse, rig.Verdicts(worse)["throughput.output_tokens_per_s"])
		itl := worse.Changes[3]
		assert.True(r, itl.Metric == "itl_ms.p50" && *itl.Low < 1.2 && 1.2 < *itl.High, "%+v", itl)
		assert.Equal(r, results.Better,
			rig.Verdicts(rig.Decode[results.Comparison](r, 0, "compare slow base"))["itl_ms.p50"])
		assert.Equal(r, 0, r.Run("compare base slow --threshold 30%").Code)
		assert.Regexp(r, `\| ITL p50 \|.*\| WORSE \|`, r.Run("compare base slow --markdown").Stdout)

		r.JSON(0, "-c 3 -n 20 --output-tokens 3 --prompt-tokens 8 --out other")
		res := r.Run("compare base other")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "the load (concurrency 2 against concurrency 3), --output-tokens (2 against 3)")
		assert.Contains(r, r.Run("compare base other --force").Stdout, "The runs differ in the load")
	})
}

func TestDroppingTheSlowRequestsIsNoGain(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for _, name := range []string{"base", "drops"} {
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
				switch {
				case n%5 > 0:
					w.Stream(2, 10*ms)
				case name == "drops":
					w.Send(`{"error":"busy"}`)
				default:
					w.Stream(2, time.Second)
				}
			}})
			r.Run("-c 1 -n 300 --warmup 0 --output-tokens 2 --slo e2e<5s --out " + name)
		}
		found := rig.Verdicts(rig.Decode[results.Comparison](r, 1, "compare base drops"))
		assert.Equal(r, []string{results.Worse, results.Worse, results.Unclear},
			[]string{found["error_share"], found["attainment(e2e<5s@p95)"], found["e2e_ms.p95"]})
	})
}

func TestRunsThatDifferInIgnoreEOSAreRefused(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "-c 1 -n 5 --out free"+rig.Small)
		r.JSON(0, "-c 1 -n 5 --out forced --ignore-eos"+rig.Small)
		res := r.Run("compare free forced")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "--ignore-eos (false against true)")
	})
}

func TestRepeatedRunsAreComparedByTheirSpread(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const line = "-c 2 -n 40 --repeat 5" + rig.Small
		for i, label := range []string{"old", "same", "slow"} {
			r.Serve(mock.Varying([]time.Duration{20 * ms, 20 * ms, 26 * ms}[i], 0.05, uint64(i)))
			assert.Contains(r, r.Run(line+" --label "+label).Stdout, label+": 5 runs side by side")
		}
		saved := func(label string) string {
			dirs, _ := filepath.Glob("results/" + label + "-*")
			require.Len(r, dirs, 5)
			return " " + strings.Join(dirs, " ")
		}
		rig.Decode[results.Comparison](r, 0, "compare"+saved("old")+saved("same"))
		c := rig.Decode[results.Comparison](r, 1, "compare --html page.html"+saved("old")+saved("slow"))
		assert.Equal(r, []any{"old", 5, 5, results.Worse},
			[]any{c.Base, c.BaseRuns, c.NewRuns, rig.Verdicts(c)["itl_ms.p50"]})
		assert.Contains(r, r.Read("page.html"), "REGRESSION")
		assert.Equal(r, results.Better,
			rig.Verdicts(rig.Decode[results.Comparison](r, 0, "compare"+saved("slow")+saved("old")))["itl_ms.p50"])

		assert.Equal(r, 0, r.Run("compare --metric errors"+saved("old")+saved("slow")).Code)
		assert.Equal(r, 1, r.Run("compare --metric ITL_ms.p50"+saved("old")+saved("slow")).Code)
		assert.Equal(r, 3, r.Run("compare --metric slo"+saved("old")+saved("slow")).Code)
		assert.Equal(r, 2, r.Run("compare --metric speed"+saved("old")+saved("slow")).Code)
		assert.Contains(r, r.Run("compare"+saved("old")+saved("same")+saved("slow")).Stderr,
			"they have 3 (old, same, slow)")

		r.Run(line + " --out a")
		r.Run(line + " --out b")
		assert.Equal(r, 5, rig.Decode[results.Comparison](r, 0, "compare a b").NewRuns)
		assert.Equal(r, 2, rig.Decode[results.Comparison](r, 0, "compare a/1 a/2 a/3 b/1 b/2").NewRuns)
		assert.Equal(r, 2, r.Run(line+" --out a").Code, "a run is never overwritten")
	})
}

func TestDriftWithinSingleRunsWidensTheInterval(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(mock.Paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/4000 }))
		r.JSON(0, "-c 2 -d 20s --out first"+rig.Small)
		r.JSON(0, "-c 2 -d 20s --out second"+rig.Small)
		c := rig.Decode[results.Comparison](r, 0, "compare first second")
		assert.Greater(r, *c.Changes[3].Ratio, 1.2)
		assert.Contains(r, strings.Join(c.Notes, " "), "noise can pass for a change")
	})
}

func TestASlightDriftDoesNotHideALargeSlowdown(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for name, gap := range map[string]time.Duration{"base": 30 * ms, "slow": 120 * ms} {
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) { w.Stream(2, gap+time.Duration(n)*gap/2000) }})
			r.JSON(0, "-c 4 -n 100 --output-tokens 2 --out "+name)
		}
		assert.Equal(t, results.Worse,
			rig.Verdicts(rig.Decode[results.Comparison](r, 1, "compare base slow"))["ttft_ms.p50"])

		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, 120*ms) }})
		r.InterruptAfter(2 * time.Second)
		r.JSON(130, "-c 4 -n 100 --output-tokens 2 --out cut")
		assert.Equal(t, 3, r.Run("compare slow cut").Code, "an interrupted run passes no gate")
	})
}

func TestADriftingMachineDoesNotHideAThreefoldSlowdown(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for name, gap := range map[string]time.Duration{"base": 10 * ms, "slow": 30 * ms} {
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) { w.Stream(2, gap+gap*time.Duration(n%60)/100) }})
			r.JSON(0, "-c 4 -n 100 --output-tokens 2 --out "+name)
		}
		assert.Equal(t, results.Worse,
			rig.Verdicts(rig.Decode[results.Comparison](r, 1, "compare base slow"))["itl_ms.p50"])
	})
}
