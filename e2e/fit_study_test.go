//go:build e2e && study

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testfit"
)

// Each takes about a quarter of an hour on an idle machine: e2e/run -tags e2e,study -run StudyOfAFit -v

func TestStudyOfAFitToLlamaServer(t *testing.T) {
	studyFit(t, llamaServer(t, "small", 4), "48..96 16..48", "160..320 16..32")
}

func TestStudyOfAFitToVLLM(t *testing.T) {
	e := startEngine(t, "vllm", nil, "--max-model-len", "2048")
	awaitReady(t, e.url+"/health")
	studyFit(t, e.url, "24..64 12..28", "96..192 8..16")
}

// studyFit fits for three minutes, and then measures Poisson loads with lengths that the fit did not use.
func studyFit(t *testing.T, url string, lengths ...string) {
	dir := t.TempDir()
	text, _ := finish(t, command(dir, url, "fit --out fit.json -q"), 0)
	t.Log(text)
	if keep := os.Getenv("LOADTEST_KEEP"); keep != "" {
		defer func() { require.NoError(t, os.CopyFS(filepath.Join(keep, t.Name()), os.DirFS(dir))) }()
	}
	run := func(line string) *results.Run { return decode[results.Run](t, command(dir, url, line), 0) }

	var score testfit.Score
	for _, pair := range lengths {
		prompt, output, _ := strings.Cut(pair, " ")
		requests := fmt.Sprintf(" --prompt-tokens %s --output-tokens %s", prompt, output)
		// The capacity is where the median request takes five times as long as alone.
		alone := *run("predict fit.json -c 1 --no-save" + requests).Levels[0].E2E.P50
		capacity := *run(fmt.Sprintf("predict fit.json --no-save --slo e2e<%.0fms@p50%s", 5*alone, requests)).Capacity.Rate
		for i, share := range []float64{0.2, 0.4, 0.6, 0.8} {
			load := fmt.Sprintf("--rate %.3g -d 45s --seed %d%s", share*capacity, 11+i, requests)
			predicted, measured := run("predict fit.json --no-save " + load).Levels[0], run(load).Levels[0]
			score.Add(predicted, testfit.Figures(measured))
			t.Logf("%s: %d requests\n\tpredicted %.1f\n\tmeasured  %.1f", load, measured.Requests.OK, values(predicted), values(measured))
			if share == 0.6 {
				again := values(run(load).Levels[0])
				for i, first := range values(measured) {
					again[i] = 100 * math.Abs(again[i]/first-1)
				}
				t.Logf("\ta second measurement differs by %.1f%%", again)
			}
		}
	}
	t.Logf("\n%s", &score)
	assert.Less(t, score.MedianError("ttft_ms.p50"), 0.15)
	assert.Less(t, score.MedianError("ttft_ms.p95"), 0.25)
	assert.Less(t, score.MedianError("itl_ms.p50"), 0.10)
}

func values(l *results.Level) []float64 { return []float64{*l.TTFT.P50, *l.TTFT.P95, *l.ITL.P50} }
