package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestASweepRanksByThroughputOrGoodput(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const shared = "step=10ms,jitter=0,prefill="
		urls := r.SimulateEach(shared+"8ms", shared+"1ms", shared+"1.02ms")
		line := "sweep --prompt-tokens 50 -c 1,2 -n 8 --output-tokens 10" + rig.VaryURL(urls)
		s := rig.Decode[results.Sweep](r, 0, line+" --out s")
		assert.Equal(r, []any{"sweep", "throughput", []int{3, 1, 1}}, []any{s.Kind, s.RankedBy, rig.Ranks(s)})
		assert.Equal(r, "TIE", s.Answer.Headline.Label)
		v := s.Variants[0]
		assert.Equal(r, []any{map[string]string{"url": urls[0]}, "ok"}, []any{v.Values, v.Outcome})
		run := r.JSON(0, "report "+v.Run)
		assert.Equal(r, *v.Score, max(*run.Levels[0].Throughput.OutputTokens, *run.Levels[1].Throughput.OutputTokens))

		res := r.Run("sweep --prompt-tokens 50 -c 1 -n 8 --output-tokens 10 --slo ttft<200ms" + rig.VaryURL(urls[:2]))
		assert.Contains(r, res.Stderr, "Plan: 2 variants")
		assert.Contains(r, rig.OneLine(res.Stdout), "WINNER url="+urls[1]+
			", with a goodput of 6.58 requests/s No rank url="+urls[0]+": ttft<200ms@p95 was missed")
		assert.Equal(r, 1, r.Run(line+" --slo ttft<1ms").Code)
	})
}

func TestASweepWithSLOsAndNoLoadRanksByCapacity(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		const shared = "slots=1,prefill=0,overhead=0,jitter=0,step="
		urls := r.SimulateEach(shared+"200ms", shared+"100ms")
		s := rig.Decode[results.Sweep](r, 0,
			"sweep --output-tokens 10 --slo ttft<2200ms@p90 --budget 1m"+rig.VaryURL(urls))
		assert.Equal(r, []any{"capacity", []int{2, 1}, true}, []any{s.RankedBy, rig.Ranks(s), s.Variants[0].Predicted})
	})
}

func TestListedVariantsRankByCost(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const shared = "prefill=0,overhead=0,jitter=0,step="
		urls := r.SimulateEach(shared+"10ms", shared+"20ms")
		r.Write("s.yaml", fmt.Sprintf(`concurrency: 1
requests: 5
output-tokens: 10
variants:
  - {name: quick, url: "%s", cost-per-hour: 9}
  - {values: {url: "%s"}, cost_per_hour: 1.8}
`, urls[0], urls[1]))
		s := rig.Decode[results.Sweep](r, 0, "sweep s.yaml --svg charts")
		assert.Equal(r, []any{"cost", []int{2, 1}}, []any{s.RankedBy, rig.Ranks(s)})
		assert.InDeltaSlice(r, []float64{0.25, 0.1}, []float64{*s.Variants[0].Score, *s.Variants[1].Score}, 1e-9)
		assert.Contains(r, r.Read("charts/speed-for-each-user-against-the-cost.svg"), "Pareto front")
	})
}

func TestASweepIsRefusedBeforeAnythingStarts(t *testing.T) {
	r := rig.Actual(t)
	r.Write("s.yaml", "launch: touch started {port} {a}\nvary: {a: [1, 2]}\n")
	r.Write("sly.yaml", "launch: touch started {port} {a}\nvary: a=1\nallow-launch: true\n")
	r.Write("own.yaml", "variants: [{name: a, launch: 'touch started {port}'}]\n")
	const eleven = "=1,2,3,4,5,6,7,8,9,10,11"
	for want, args := range map[string][]string{
		"something to vary":          {"--sim"},
		"add --allow-launch":         {"s.yaml"},
		"then add --allow-launch":    {"own.yaml"},
		`unknown key "allow-launch"`: {"sly.yaml"},
		"add --total-budget": {"--sim", "--vary", "seed" + eleven, "--vary", "requests" + eleven, "--vary",
			"max-in-flight" + eleven},
		"did you mean prompt-tokens": {"--sim", "--vary", "promt-tokens=1,2"},
		`"many" is not a length`:     {"--sim", "--vary", "prompt-tokens=1,many"},
		"both given and varied":      {"--sim", "--vary", "concurrency=1,2", "-c", "4"},
		"listed twice":               {"--sim", "--vary", "seed=1,1"},
		"nothing gives it a value":   {"--vary", "a=1", "--launch", "touch started {a} {b} {port}"},
		"where its server listens":   {"--vary", "a=1", "--launch", "touch started {a}"},
		"runs with no shell":         {"--vary", "a=1", "--launch", "touch started {a} {port} > log"},
		"close its quotes":           {"--vary", "a=1", "--launch", "touch 'started {a} {port}"},
		"nonesuch.jsonl": {"--vary", "a=1", "--launch", "touch started {a} {port}", "--dataset",
			"nonesuch.jsonl"},
	} {
		res := r.Run("sweep", args...)
		assert.Equal(t, 2, res.Code, want)
		assert.Contains(t, res.Stderr, want)
	}
	assert.Contains(t, r.Run("run s.yaml").Stderr, "loadtest sweep")
	assert.Contains(t, r.Run("sweep s.yaml --dry-run").Stdout, "a=2: touch started '{port}' 2")
	assert.NoFileExists(t, "started")
	assert.NoDirExists(t, "results")
}
