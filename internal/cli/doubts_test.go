package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func TestAFitKeepsTheFaultsThatItsModelLeavesOut(t *testing.T) {
	skipIfShort(t)
	for fault, doubt := range map[string]string{
		"queue=2": "blind to the errors", "queue=20": "blind to the errors", "error-rate=0.03": "blind to the errors",
		"freeze-every=20s,freeze-for=2s": "blind to the server's pauses",
	} {
		virtual(t, func(r *rig) {
			r.simulate(slowServer + "," + fault)
			fitted := r.run("fit --out fit.json --budget 90s")
			assert.Contains(r, oneLine(fitted.stdout), doubt, fault)
			assert.NotContains(r, fitted.stdout, "GOOD FIT", fault)
			assert.Contains(r, said(r.json(4, "predict fit.json --rate 0.3/s -n 100 --slo errors<1%").Answer, "UNDECIDED"), doubt)
		})
	}
}

func TestAFitFromFilesKeepsTheirFailures(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(slowServer + ",queue=2")
		r.run("-c 1,2,4,7 -n 30 --csv all.csv --out run" + small)
		for _, from := range []string{"run", "all.csv"} {
			require.Contains(r, oneLine(r.run("fit "+from).stdout), "blind to the errors", from)
		}
	})
}

func TestADoubtAboutAModelIsInTheHeadlineOfEveryAnswerFromIt(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.write("one.csv", "prompt-tokens,output-tokens,concurrency,ttft_ms.p50,itl_ms.p50\n128,128,1,145,18.6\n")
		assert.Equal(r, "NOT CHECKED", decode[results.Fit](r, 0, "fit one.csv --out one.json").Answer.Headline.Label)
		const load = " -c 1 -n 20 --output-tokens 5"
		for _, line := range []string{
			"predict one.json --slo ttft<1s@p95 --target-rate 2/s --output-tokens 5", "predict one.json --slo ttft<1ms" + load,
			"predict one.json --out p" + load, "report p",
		} {
			assert.Contains(r, said(r.json(4, line).Answer, "UNDECIDED"), "the model was never checked", line)
		}
		assert.Contains(r, said(decode[results.Comparison](r, 4, "compare p p").Answer, "UNDECIDED"), "never checked")
		assert.Contains(r, r.run("list .").stdout, "undecided")
	})
}

func TestAFleetsQueueDoesNotGrowInALongRun(t *testing.T) {
	skipIfShort(t)
	r := actual(t)
	r.modelFile(8) // 80 requests a second at most
	c := r.json(0, "predict fit.json --no-save --output-tokens 10 --slo ttft<20s --target-rate 1610/s").Capacity
	assert.Equal(t, 21, *c.Replicas, "20 would be 0.6% short")
	assert.True(t, 74 < *c.Rate && *c.Rate < 80, *c.Rate)
}
