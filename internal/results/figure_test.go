package results

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/slo"
)

func TestAFigureIsReadFromWhereItsKeyPoints(t *testing.T) {
	t.Parallel()
	for _, f := range append([]Figure{RequestRate, TokenRate}, Latencies...) {
		outer, inner, _ := strings.Cut(string(f), ".")
		l := new(Level)
		require.NoError(t, json.Unmarshal([]byte(`{"`+outer+`": {"`+inner+`": 7}}`), l))
		assert.Equal(t, Figures{f: 7}, l.Pick(append(Latencies, RequestRate, TokenRate, LongestGapP50)...))
	}
}

func TestOnlyAListedLatencyIsFound(t *testing.T) {
	t.Parallel()
	assert.Equal(t, ITLP95, LatencyAt(slo.ITL, 95.00000000000001))
	assert.Equal(t, E2EMean, LatencyAt(slo.E2E, Mean))
	assert.Empty(t, LatencyAt(slo.TTFT, 99.9))
	assert.Empty(t, LatencyAt(slo.Gap, 50))
}

func TestNamesThatOnlyAnotherReleaseKnowsAreKept(t *testing.T) {
	t.Parallel()
	const saved = `{"warnings": [{"code": "retired"}], "diagnosis": {"cause": "sunspots"},
		"ranges": {"new_ms.p50": [1, 2]}}`
	var l Level
	require.NoError(t, json.Unmarshal([]byte(saved), &l))
	again, err := json.Marshal(l)
	require.NoError(t, err)
	for _, part := range []string{`"code":"retired"`, `"cause":"sunspots"`, `"new_ms.p50":[1,2]`} {
		assert.Contains(t, string(again), part)
	}
}
