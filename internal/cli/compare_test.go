package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
)

func verdicts(r *results.Comparison) map[string]string {
	found := map[string]string{}
	for _, c := range r.Changes {
		found[c.Metric] = c.Verdict
	}
	return found
}

func TestCompare(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "-c 2 -n 200 --output-tokens 2 --prompt-tokens 8 "
		for name, spec := range map[string]string{"base": "step=50ms", "again": "step=50ms,seed=2", "slow": "step=60ms"} {
			r.simulate(spec)
			r.json(0, line+"--out "+name)
		}
		same := decode[results.Comparison](r, 0, "compare base again")
		assert.Equal(r, results.Same, verdicts(same)["e2e_ms.p50"])

		worse := decode[results.Comparison](r, 1, "compare base slow")
		assert.Equal(r, results.Worse, verdicts(worse)["throughput.output_tokens_per_s"])
		itl := worse.Changes[3]
		assert.True(r, itl.Metric == "itl_ms.p50" && *itl.Low < 1.2 && 1.2 < *itl.High, "%+v", itl)
		assert.Equal(r, results.Better, verdicts(decode[results.Comparison](r, 0, "compare slow base"))["itl_ms.p50"])
		assert.Equal(r, 0, r.run("compare base slow --threshold 30%").code)
		assert.Regexp(r, `\| ITL p50 \|.*\| WORSE \|`, r.run("compare base slow --markdown").stdout)

		r.json(0, "-c 3 -n 20 --output-tokens 3 --prompt-tokens 8 --out other")
		res := r.run("compare base other")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "the load (concurrency 2 against concurrency 3), --output-tokens (2 against 3)")
		assert.Contains(r, r.run("compare base other --force").stdout, "The runs differ in the load")
	})
}

func TestDroppingTheSlowRequestsIsNoGain(t *testing.T) {
	virtual(t, func(r *rig) {
		for _, name := range []string{"base", "drops"} {
			r.serve(&mock{answer: func(w *reply, n int) {
				switch {
				case n%5 > 0:
					w.stream(2, 10*ms)
				case name == "drops":
					w.send(`{"error":"busy"}`)
				default:
					w.stream(2, time.Second)
				}
			}})
			r.run("-c 1 -n 300 --warmup 0 --output-tokens 2 --slo e2e<5s --out " + name)
		}
		found := verdicts(decode[results.Comparison](r, 1, "compare base drops"))
		assert.Equal(r, []string{results.Worse, results.Worse, results.Unclear},
			[]string{found["error_share"], found["attainment(e2e<5s@p95)"], found["e2e_ms.p95"]})
	})
}
