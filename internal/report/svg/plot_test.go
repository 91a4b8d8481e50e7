package svg

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/report/charts"
)

func TestTheFilesKnowTheSameStylesAsThePage(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("../pages/assets/charts.js")
	require.NoError(t, err)
	_, styles, _ := strings.Cut(string(script), "const STYLES = {")
	styles, _, _ = strings.Cut(styles, "};")
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^ +(\w+):`).FindAllStringSubmatch(styles, -1) {
		names = append(names, match[1])
	}
	assert.ElementsMatch(t, names, slices.Collect(maps.Keys(pens)))
}

func TestOnlyLatenciesThatSpanDecadesGetALogScale(t *testing.T) {
	t.Parallel()
	latency := charts.Axis{Name: "TTFT", Unit: "ms"}
	assert.Equal(t, "TTFT (ms)", newScale(latency, []float64{10, 300}, true).name)
	assert.Equal(t, "TTFT (s)", newScale(latency, []float64{1000, 5000}, true).name)
	assert.Equal(t, "Rate", newScale(charts.Axis{Name: "Rate"}, []float64{10, 1000}, true).name)

	s := newScale(latency, []float64{10, 1000}, true)
	assert.Equal(t, "TTFT (ms, log scale)", s.name)
	assert.InDelta(t, s.along(100)-s.along(10), s.along(1000)-s.along(100), 1e-9)
}
