package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func TestFailuresAreGroupedByWhatTheirLogsComplainOf(t *testing.T) {
	failed := func(model, complaint string) results.Variant {
		return results.Variant{
			Name: "model=" + model, Values: map[string]string{"model": model, "tp": "1"},
			Outcome: results.VariantLaunchFailed, Error: "the server exited with code 1",
			LogTail: []string{"loading " + model, complaint, "RuntimeError: the engine failed; see above"},
		}
	}
	cutOff := failed("vast", "ERROR 10:34:00 'vast' needs 2 GiB more memory")
	cutOff.LogTail = cutOff.LogTail[:2]
	all := Failures(&results.Sweep{Variants: []results.Variant{
		failed("big", "ERROR 10:31:02 'big' needs 1.5 GiB more memory"),
		failed("odd", "ERROR 10:32:40 unknown architecture"),
		failed("huge", "ERROR 10:33:15 'huge' needs 900 MiB more memory"),
		cutOff,
	}})
	require.Len(t, all, 2)
	assert.Equal(t, "3 variants, all with tp=1, such as model=big: the server exited with code 1", all[0].String())
}
