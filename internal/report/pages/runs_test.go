package pages

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testrun"
	"github.com/loadtest/loadtest/pkg/stats"
)

// syntheticRun is a sweep that fills every chart. Its levels share one level's figures.
func syntheticRun(levels, requests int) *sketch.Run {
	const ms = 1e6
	level := &results.Level{Load: results.Load{Mode: results.Open, Rate: new(10.0)}}
	for i := range 599 {
		level.Samples = append(level.Samples, results.Sample{
			At: stats.Time(i * 1001 * ms), Running: 8, Waiting: float64(i),
		})
	}
	run := &results.Run{Label: "made up", Method: *testrun.Method("ttft<1s", "itl<50ms")}
	for range levels {
		run.Levels = append(run.Levels, level)
	}
	counts := tally.New(&run.Method, level)
	s, random := sketch.New(run), rand.New(rand.NewPCG(1, 2))
	delay := func() stats.Time { return stats.Time(random.ExpFloat64() * 300 * ms) }
	for seq := range requests {
		due := stats.Time(seq)*(500_000*ms/stats.Time(requests)) + delay()
		first := due + delay()
		last := first + delay()
		r := &stats.Record{
			Seq: seq, Due: due, Sent: new(due + delay()/1000), First: &first,
			Last: &last, End: last, Outcome: stats.OK, OutputTokens: 9, Chunks: 9,
		}
		if seq%50 == 49 {
			r.Outcome = stats.Failed
		}
		counts.Add(r)
		counts.AddGap(delay())
		for r.Level = range levels {
			s.Add(r)
		}
	}
	counts.Fill()
	return s
}

func TestThePageStaysUnderTwoMegabytes(t *testing.T) {
	for _, levels := range []int{23, 47, 100} { // the most at each degree of detail are the worst cases
		var page bytes.Buffer
		require.NoError(t, Runs(&page, syntheticRun(levels, 1500)))
		assert.Less(t, page.Len(), 2_000_000, "%d levels", levels)
	}
}

func TestUnlikeRunsAreOverlaidWithACaution(t *testing.T) {
	a, b := syntheticRun(1, 10), syntheticRun(2, 10)
	var page strings.Builder
	require.NoError(t, Runs(&page, a, b))
	assert.Contains(t, page.String(), "<h1>made up (1) against made up (2)</h1>")
	assert.NotContains(t, page.String(), "Take care")

	b.Method.SLOs, b.Method.Simulated = nil, true
	require.NoError(t, Runs(&page, a, b))
	assert.Contains(t, page.String(),
		"differ in simulated (false against true), the SLOs (itl&lt;50ms@p95 ttft&lt;1s@p95 against none)")
}

func TestARunWithNoLevelsStillHasAPage(t *testing.T) {
	var page strings.Builder
	require.NoError(t, Runs(&page, sketch.New(&results.Run{Interrupted: true, Capacity: &results.Capacity{}})))
	assert.Contains(t, page.String(), "INTERRUPTED")
}

func TestDamagedGapsAreAnError(t *testing.T) {
	run := syntheticRun(1, 10)
	run.Levels[0].Gaps = json.RawMessage(`{"hdr":"oops"}`)
	assert.ErrorContains(t, Runs(io.Discard, run), "damaged")
}

func BenchmarkHTML(b *testing.B) {
	for _, requests := range []int{1000, 1_000_000} {
		run := syntheticRun(1, requests)
		b.Run(fmt.Sprint(requests), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, Runs(io.Discard, run))
			}
		})
	}
}

func TestRunsOfOneLabelAreNamedByTheirFolders(t *testing.T) {
	var runs []*sketch.Run
	for _, dir := range []string{"/home/me/old/1", "/home/me/old/2", "new", "a/twin", "b/twin", ""} {
		runs = append(runs, &sketch.Run{Run: &results.Run{Label: "run"}, Dir: dir})
	}
	var labels []string
	for _, run := range charts.DistinctLabels(runs) {
		labels = append(labels, run.Label)
	}
	assert.Equal(t, []string{"run (old/1)", "run (old/2)", "run (new)", "run (4)", "run (5)", "run (6)"}, labels)
}
