package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestEmptyRepliesPassNoGate(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "--rate 50 -n 100 --output-tokens 2 --out "
		r.serve(&mock{})
		r.json(0, line+"good")
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(0, 0) }})
		assert.Equal(t, 100, r.level(3, line+"empty").Requests.Empty)
		assert.Equal(t, results.Worse, verdicts(decode[results.Comparison](r, 1, "compare good empty"))["error_share"])
		assert.Equal(t, 3, r.run("probe").code)
	})
}

func TestABufferingGatewayIsNamed(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.sleep(time.Second)
			w.stream(w.MaxTokens, 0)
		}})
		l := r.level(0, "-c 1 -n 10 --output-tokens 8")
		assert.Contains(t, codes(l), "buffered")
		assert.Equal(t, results.CauseUnknown, l.Diagnosis.Cause)
	})
}

func TestASlightDriftDoesNotHideALargeSlowdown(t *testing.T) {
	virtual(t, func(r *rig) {
		for name, gap := range map[string]time.Duration{"base": 30 * ms, "slow": 120 * ms} {
			r.serve(&mock{answer: func(w *reply, n int) { w.stream(2, gap+time.Duration(n)*gap/2000) }})
			r.json(0, "-c 4 -n 100 --output-tokens 2 --out "+name)
		}
		assert.Equal(t, results.Worse, verdicts(decode[results.Comparison](r, 1, "compare base slow"))["ttft_ms.p50"])

		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, 120*ms) }})
		r.interruptAfter(2 * time.Second)
		r.json(130, "-c 4 -n 100 --output-tokens 2 --out cut")
		assert.Equal(t, 3, r.run("compare slow cut").code, "an interrupted run passes no gate")
	})
}

func TestAStallAtTheEndOfAClosedLoopIsNotHidden(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "-c 4 -d 12s --output-tokens 10 --out "
		r.simulate("step=10ms")
		assert.NotContains(t, codes(r.level(0, line+"healthy")), "final_stall")
		r.simulate("step=10ms,freeze-every=13s,freeze-for=7s")
		assert.Contains(t, codes(r.level(0, line+"frozen")), "final_stall")
		for _, c := range decode[results.Comparison](r, 0, "compare healthy frozen --no-fail").Changes {
			if c.Metric == "throughput.output_tokens_per_s" {
				assert.Less(t, *c.Ratio, 0.6)
			}
		}
	})
}

func TestARampIsNoBacklog(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, time.Second) }})
		r.write("ramp.yaml", "stages: [{rate: 0, ramp-to: 30/s, duration: 10s}]\n")
		assert.Equal(t, stats.Holds, r.level(0, "run ramp.yaml --output-tokens 2").Little.Verdict)
	})
}

func TestStreamsLeftOpenDoNotSlowAClosedLoop(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.stream(2, 50*ms)
			w.send("[DONE]")
			w.sleep(time.Minute)
		}})
		assert.InEpsilon(t, 10, *r.level(0, "-c 1 -n 20 --output-tokens 2").Throughput.Requests, 0.02)
	})
}

func TestADriftingMachineDoesNotHideAThreefoldSlowdown(t *testing.T) {
	virtual(t, func(r *rig) {
		for name, gap := range map[string]time.Duration{"base": 10 * ms, "slow": 30 * ms} {
			r.serve(&mock{answer: func(w *reply, n int) { w.stream(2, gap+gap*time.Duration(n%60)/100) }})
			r.json(0, "-c 4 -n 100 --output-tokens 2 --out "+name)
		}
		assert.Equal(t, results.Worse, verdicts(decode[results.Comparison](r, 1, "compare base slow"))["itl_ms.p50"])
	})
}
