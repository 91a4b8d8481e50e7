package workload

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"
)

func TestALogNormalLengthHasItsMeanAndALongTail(t *testing.T) {
	t.Parallel()
	draws := func(text string) []float64 {
		l, err := ParseLength(text)
		require.NoError(t, err)
		again, err := ParseLength(l.String())
		require.NoError(t, err)
		assert.Equal(t, l, again)
		rng, all := stream(1), make([]float64, 50_000)
		for i := range all {
			all[i] = float64(l.Draw(rng))
		}
		slices.Sort(all)
		return all
	}
	all := draws("Log-Normal:500~400")
	mean, spread := stat.MeanStdDev(all, nil)
	assert.InEpsilon(t, 500, mean, 0.01)
	assert.InEpsilon(t, 400, spread, 0.03)
	assert.InEpsilon(t, 390, all[len(all)/2], 0.02, "the median is the mean over √(1 + 0.8²)")
	assert.Equal(t, 1000.0, slices.Max(draws("lognormal:500~400..1000")))
}
