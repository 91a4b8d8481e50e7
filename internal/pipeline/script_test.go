package pipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/workload"
)

// A fit repeats some of its probes, and a prompt from the server's cache would look quicker than it is.
func TestAScriptThatIsSentAgainHasNewPrompts(t *testing.T) {
	onBothBackends(t, func(b backend) {
		script := []workload.Scripted{{Prompt: 64, Output: 2}}
		var starts []string
		job := b.job("--no-save -c 1 -n 1")
		job.Drive = func(ctx context.Context, e *experiment.Experiment) error {
			for range 2 {
				item, err := e.Workload.ScriptedSource(script).Next()
				require.NoError(b, err)
				starts = append(starts, item.Turns[0].Messages()[0].Content[:40])
			}
			return experiment.List(ctx, e)
		}
		b.run(job)
		assert.NotEqual(b, starts[0], starts[1])
	})
}
