//go:build e2e && study

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testfit"
)

// timedLoads were chosen before any was predicted. The fit is told none of them.
var timedLoads = []struct{ load, prompt, output string }{
	{"-c 1 -n 15", "200..600", "40..80"},
	{"--rate 1/s -d 30s", "1000..3000", "100..200"},
	{"--rate 3/s -d 30s", "200..800", "100..300"},
	{"--rate 6/s -d 25s", "300..900", "50..150"},
	{"--rate 10/s -d 20s", "64..256", "32..96"},
	{"--rate 2/s -d 30s", "3000..5000", "50..100"},
	{"-c 8 -d 25s", "500..1500", "100..200"},
	{"-c 32 -d 25s", "200..600", "100..300"},
	{"-c 96 -d 25s", "100..300", "150..250"},
	{"-c 16 -d 25s", "2000..4000", "64..128"},
	// The KV cache fills, and requests are preempted.
	{"-c 64 -d 40s", "500..1100", "400..800"},
	{"--rate 2.5/s -d 30s", "1000..2000", "600..1000"},
	{"-c 24 -d 30s", "2500..3500", "200..400"},
	// The prefix cache holds all, and then ever less.
	{"-c 8 --turns 3..5 --think-time 2s -d 30s", "400..800", "80..120"},
	{"-c 16 --turns 3..5 --think-time 5s -d 60s", "1000..1600", "80..120"},
	{"-c 28 --turns 3..5 --think-time 5s -d 60s", "1000..1600", "80..120"},
	{"--rate 4/s --prefix-tokens 4000 --prefixes 20 -d 30s", "100..300", "50..100"},
	// Prompts are as long as agents'.
	{"--rate 0.3/s -n 15", "10000..20000", "50..150"},
	{"-c 2 -n 12", "20000..30000", "50..150"},
	{"-c 1 -n 5", "40000..60000", "50..100"},
}

// It takes 20 minutes on two idle cores: e2e/run -short -tags e2e,study -run StudyOfAFit -v
//
// vLLM runs under two sets of costs, both at once. Each is fitted for three minutes, and then predicts 20 loads. The
// manual has the median errors at p50. Their 90th percentiles were 7.9% in TTFT and 2.8% in ITL, against a target of
// 15%, and the ranges were ±9% and ±4%. TTFT p95 was off by 2.6% (5.8% at the 90th percentile), and was inside its
// range of ±12% in 98% of the levels. The cached share was within 0.8 points in all 40 levels; the target is 5.
func TestStudyOfAFitToVLLMsScheduler(t *testing.T) {
	var score testfit.Score
	var worstCache float64
	var mu sync.Mutex
	t.Run("costs", func(t *testing.T) {
		for name, server := range map[string]struct{ env, flags []string }{
			"usual": {env: []string{"TIMED_KV_TOKENS=64000"}},
			"slow steps and quick prompts": {
				env: []string{
					"TIMED_KV_TOKENS=72000", "TIMED_STEP_MS=9", "TIMED_TOKEN_MS=0.016", "TIMED_SEQUENCE_MS=0.06",
					"TIMED_HELD_MS=2e-5", "TIMED_PAIR_MS=5e-7",
				},
				flags: []string{"--max-num-seqs", "64", "--max-num-batched-tokens", "4096"},
			},
		} {
			t.Run(name, func(t *testing.T) {
				e := startEngine(t, "vllm-timed", server.env, append(server.flags, "--max-model-len", "63000")...)
				awaitReady(t, e.url+"/health")
				dir := fitServer(t, e.url)
				// Not before: solving a fit takes every core, and would slow the server that the other is probing.
				t.Parallel()
				predictAndMeasure(t, dir, e.url, func(predicted, measured *results.Level) {
					mu.Lock()
					defer mu.Unlock()
					score.Add(predicted, testfit.Figures(measured))
					worstCache = max(worstCache, math.Abs(cachedShare(predicted)-cachedShare(measured)))
				})
			})
		}
	})

	t.Logf("the cached share was off by at most %.1f points\n%s", 100*worstCache, &score)
	for _, figure := range []results.Figure{results.TTFTP50, results.ITLP50} {
		assert.LessOrEqual(t, score.Error(figure, 0.5), 0.04, figure)
		assert.LessOrEqual(t, score.Error(figure, 0.9), 0.15, figure)
	}
	assert.LessOrEqual(t, worstCache, 0.05)
}

// fitServer takes three minutes, and returns the folder that has fit.json.
func fitServer(t *testing.T, url string) (dir string) {
	dir = t.TempDir()
	if keep := os.Getenv("LOADTEST_KEEP"); keep != "" {
		dir = filepath.Join(keep, t.Name())
		require.NoError(t, os.MkdirAll(dir, 0o777))
	}
	text, _ := finish(t, command(dir, url, "fit --out fit.json -q"), 0)
	t.Log(text)
	return dir
}

func predictAndMeasure(t *testing.T, dir, url string, compare func(predicted, measured *results.Level)) {
	run := func(line string) *results.Level { return decode[results.Run](t, command(dir, url, line), 0).Levels[0] }
	for i, l := range timedLoads {
		load := fmt.Sprintf("%s --prompt-tokens %s --output-tokens %s --seed %d", l.load, l.prompt, l.output, 11+i)
		predicted, measured := run("predict fit.json --no-save "+load), run(fmt.Sprintf("--out load-%d %s", i+1, load))
		t.Logf("%s\n\tpredicted %s\n\tmeasured  %s", load, describeLevel(predicted), describeLevel(measured))
		compare(predicted, measured)
	}
}

func cachedShare(l *results.Level) float64 {
	if l.Lengths.CachedShare == nil {
		return 0
	}
	return *l.Lengths.CachedShare
}

func describeLevel(l *results.Level) string {
	return fmt.Sprintf("%d requests, TTFT p50 %.1f and p95 %.1f, ITL p50 %.1f, %.0f%% cached; %s",
		l.Requests.OK, *l.TTFT.P50, *l.TTFT.P95, *l.ITL.P50, 100*cachedShare(l), l.Diagnosis.Cause)
}
