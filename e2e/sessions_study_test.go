//go:build e2e && study

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// It takes 40 minutes, and LOADTEST_WEKA names a folder of Weka's sessions:
// e2e/run -short -tags e2e,study -run StudyOfTheSessions -v
//
// With 120,000 tokens of KV cache, --shrink 20, --max-pause 30s and ttft<250ms@p95, runs of 12 to 15 minutes passed
// with 26, 29 and 31 sessions, and missed with 32. The machine must be idle. If other work holds the server up for
// tenths of a second, the model is refused, and the search exits 4 with a lower bound at most.
func TestStudyOfTheSessionsThatVLLMHolds(t *testing.T) {
	folder := os.Getenv("LOADTEST_WEKA")
	if folder == "" {
		t.Skip("LOADTEST_WEKA is not set")
	}
	e := startEngine(t, "vllm-timed", []string{"TIMED_KV_TOKENS=120000"})
	awaitReady(t, e.url+"/health")
	traffic := " --trace " + folder + " --shrink 20 --max-pause 30s --slo ttft<250ms@p95"
	search, _ := anyAnswer[results.Run](t, command(t.TempDir(), e.url, "capacity --by sessions"+traffic), 0)
	found := *search.Capacity.Sessions
	t.Log(search.Answer.Headline.Text)

	// The truth is within 15% of the answer if a long run that far below it passes, and one that far above misses.
	for sessions, code := range map[int]int{(100*found + 114) / 115: 0, 100*found/85 + 1: 1} {
		run, got := anyAnswer[results.Run](t,
			command(t.TempDir(), e.url, fmt.Sprint("-d 15m --sessions ", sessions, traffic)), 0, 1)
		l := run.Levels[0]
		t.Logf("%d sessions: %.1f%% within the SLO; %s", sessions, 100**l.SLOs[0].Attainment, l.Diagnosis.Evidence)
		require.Equal(t, code, got)
	}
}
