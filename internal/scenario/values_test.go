package scenario

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRate(t *testing.T) {
	t.Parallel()
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Float64Range(0.1, 1e5).Draw(t, "n")
		for unit, seconds := range map[string]float64{"": 1, "/s": 1, " / M": 60, "/h": 3600} {
			got, err := Rate(fmt.Sprint(n) + unit)
			require.NoError(t, err)
			require.Equal(t, n/seconds, got)
		}
		if r, err := Rate(rapid.String().Draw(t, "text")); err == nil {
			require.True(t, r > 0 && r <= 1e6)
		}
	})
	for _, text := range []string{"", "fast", "0", "-2/s", "2/", "2/d", "inf", "NaN", "2/s/s"} {
		_, err := Rate(text)
		require.ErrorContains(t, err, strconv.Quote(text))
		assert.ErrorContains(t, err, "try 2/s")
	}
}
