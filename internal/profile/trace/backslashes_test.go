package trace

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindowsPathsNeedNoEscapes(t *testing.T) {
	const text = `{"traceEvents": [
		{"ph": "X", "cat": "python_function", "name": "%s(12): forward",
		 "pid": 1, "tid": 1, "ts": 1000, "dur": 1000},
		{"ph": "X", "cat": "python_function", "name": "nn.Module: N\u0065t_0",
		 "pid": 1, "tid": 1, "ts": 1000, "dur": 1000},
		{"ph": "X", "cat": "python_function", "name": "nn.Module: Linear_0",
		 "pid": 1, "tid": 1, "ts": 1100, "dur": 600}]}`
	for _, path := range []string{`demo\model\shape.py`, `torch\nn\utils\u12.py`, `demo\\model\\\"a\".py`} {
		p, err := read(t.Context(), iotest.OneByteReader(strings.NewReader(fmt.Sprintf(text, path))), usualLimits)
		require.NoError(t, err, path)
		assert.InDelta(t, 1.0, p.Phases[0].TotalMs, 1e-9)
		assert.Equal(t, "Net_0/Linear_0", p.Phases[0].Modules[0].Name)
		assert.InDelta(t, 0.6, p.Phases[0].Modules[0].TotalMs, 1e-9)
	}
}
