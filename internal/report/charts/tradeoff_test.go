package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheParetoFrontHasWhatNothingBeatsInBoth(t *testing.T) {
	points := []tradeOff{
		{perUser: 50, total: 50}, {perUser: 20, total: 150}, {perUser: 20, total: 90},
		{perUser: 40, total: 40}, {perUser: 30, total: 100}, {perUser: 10, total: 150},
	}
	assert.Equal(t, []tradeOff{points[1], points[4], points[0]}, paretoFront(points))
}
