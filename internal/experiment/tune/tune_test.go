package tune

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/scenario"
)

func TestASearchFindsAPeakAndWhatEachSettingDoes(t *testing.T) {
	t.Parallel()
	// The first setting peaks at its third value, the second does nothing, and the third crashes at its last.
	truth := func(p scenario.Point) float64 {
		return []float64{1, 1.5, 2, 1.4}[p[0]] * []float64{1, 1.1, 1.2, 0}[p[2]] * []float64{1, 0.7, 1.3, 1}[p[3]]
	}
	s := &server{grid: gridOf(t, 4, "s0=8,s3=b"), truth: truth, noise: 0.01, rng: rand.New(rand.NewPCG(1, 1))}
	search, doc, winner := s.search(32)
	assert.Equal(t, scenario.Point{2, 0, 2, 2}, winner.With(1, 0))
	assert.InEpsilon(t, 2*1.2*1.3-1, *doc.Search.Gain, 0.04)
	for _, trial := range search.Trials {
		assert.True(t, s.grid.Has(trial.Point))
	}
	effects := search.Effects(func(d, value int) string { return s.grid.Dimensions[d].Values[value] })
	require.Len(t, effects, 4)
	assert.InDelta(t, 1, *effects[0].Values[2].Change, 0.1)
	assert.InDelta(t, -0.3, *effects[3].Values[1].Change, 0.05)
	assert.Equal(t, []*bool{new(true), new(false)}, []*bool{effects[0].Matters, effects[1].Matters})
	assert.Nil(t, effects[2].Values[3].Change)
	assert.LessOrEqual(t, effects[2].Values[3].Failed, 5, "a quarter of the grid has that value")
}

func TestAGridOfMillionsIsSearchedWithoutBeingListed(t *testing.T) {
	t.Parallel()
	truth := func(p scenario.Point) float64 { return math.Exp(0.4 * float64(p[3]-p[8])) }
	s := &server{grid: gridOf(t, 12), truth: truth, rng: rand.New(rand.NewPCG(1, 1))}
	_, doc, winner := s.search(20)
	assert.Equal(t, []int{1 << 24, 3, 0}, []int{doc.Search.Combinations, winner[3], winner[8]})
}
