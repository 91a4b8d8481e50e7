package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
)

func TestAnEffectsPointsKeepTheirOwnValuesAndLabels(t *testing.T) {
	c := Effects(&results.Sweep{Effects: []results.Effect{{Setting: "slots", Values: []results.ValueEffect{
		{Value: "16", Change: new(0.0)},
		{Value: "8"},
		{Value: "4", Change: new(-0.5), Range: &results.Range{-0.6, -0.4}},
		{Value: "32", Change: new(0.25), Range: &results.Range{0.2, 0.3}},
	}}}})[0]
	assert.Equal(t, []string{"4", "8", "16", "32"}, c.X.Names)
	band, line := c.Series[0], c.Series[1]
	assert.Equal(t, [][]float64{{0.5, 2.5, 3.5}, {50, 100, 125}, {40, 100, 120}, {60, 100, 130}},
		[][]float64{line.X, line.Y, band.Low, band.Y})
	assert.Equal(t, []string{"-50%", "first", "+25%"}, line.Labels)
}
