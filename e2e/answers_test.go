//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func TestTheDiagnosisFindsLlamaServersSlots(t *testing.T) {
	notInShort(t)
	for _, slots := range []int{1, 4} {
		levels := measure(t, llamaServer(t, "small", slots), "-c 1,4,8 -n 24 --prompt-tokens 32 --output-tokens 16").Levels
		alone, four, eight := levels[0], levels[1], levels[2]
		t.Logf("%d slots: %+v\n%+v\n%+v", slots, alone.Diagnosis, four.Diagnosis, eight.Diagnosis)
		// On a shared machine the server may really drift, and then no cause may rest on its speed.
		if !alone.Warned(results.WarningDrift) && !four.Warned(results.WarningDrift) && !eight.Warned(results.WarningDrift) {
			assert.Equal(t, results.CauseNone, alone.Diagnosis.Cause)
			assert.Equal(t, map[int]results.Cause{1: "queueing", 4: "batching"}[slots], four.Diagnosis.Cause)
		}
		assert.Equal(t, results.CauseQueueing, eight.Diagnosis.Cause)
		assert.Equal(t, &slots, eight.Diagnosis.Slots)
		require.NotEmpty(t, eight.Samples)
		for _, s := range eight.Samples {
			assert.LessOrEqual(t, s.Running, float64(slots))
		}
	}
}
