package selftest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/sim/reference"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestRunFindsWhatGivesOutFirst(t *testing.T) {
	for _, c := range []struct {
		client, server, highest float64
		limit                   string
	}{{300, 1e9, 200, "client"}, {1e9, 150, 100, "reference"}, {1e9, 1e9, 1000, "none"}} {
		calls := 0
		r, err := climb(t.Context(), 1000,
			func(_ context.Context, rate float64) (*results.Level, reference.Truth, error) {
				truth, late := reference.Truth{Requests: 1, TTFT50: 50, TTFT99: 51, ITL50: 20}, 0.2
				if rate > c.server {
					truth.TTFT99 = 400
				}
				calls++
				if rate > c.client || calls == 2 { // one hiccup too
					late = 30
				}
				l := new(results.Level)
				l.TTFT = stats.Summary{P50: new(truth.TTFT50 + 0.1), P99: new(truth.TTFT99 + late)}
				l.ITL = stats.Summary{Count: 1, P50: new(20.0)}
				return l, truth, nil
			})
		require.NoError(t, err)
		assert.Equal(t, c.limit, r.Limit)
		assert.Equal(t, c.highest, r.Highest.Rate)
		assert.InDelta(t, 0.2, *r.Highest.TTFT99, 1e-9)
	}
}
