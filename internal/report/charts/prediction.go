package charts

import (
	"cmp"
	"fmt"
	"math"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// This file adds to the charts across loads what a predicted run has: its ranges, and the measurements behind it.

// rangeBand is the range of a figure over the levels of one mode. index is the run's place on the page.
func rangeBand(run *results.Run, index int, mode string, key results.Figure) *series {
	band := &series{Name: "likely range", Run: index, Style: "band"}
	for _, i := range byLoad(run, mode) {
		l := run.Levels[i]
		r, ok := l.Ranges[key]
		tokens := cmp.Or(l.Steady.Work(), l.Throughput.Work())
		if ok && tokens != nil {
			band.add(tokens, &r[1], "")
			band.Low = append(band.Low, r[0])
		}
	}
	// A lone level's range gets a little width, so that it shows.
	if len(band.X) == 1 {
		x := band.X[0]
		const halfWidth = 0.01
		band.X = []float64{(1 - halfWidth) * x, (1 + halfWidth) * x}
		band.Y, band.Low = append(band.Y, band.Y[0]), append(band.Low, band.Low[0])
	}
	return band
}

// measuredPoints are the levels that the model was fitted on.
// Those of other lengths lie on other curves, and are kept apart.
func measuredPoints(run *results.Run, key results.Figure) []*series {
	alike := &series{Name: "measured", Style: "measured"}
	unlike := &series{Name: "measured with other lengths", Style: "unlike"}
	if len(run.Levels) == 0 || run.Levels[0].Load.Replicas > 0 { // one replica stands for no list of them
		return nil
	}
	lengths, p := run.Levels[0].Lengths, report.Prediction(&run.Method)
	near := func(measured float64, predicted *float64) bool {
		return predicted != nil && math.Abs(math.Log(measured / *predicted)) < math.Log(1.3)
	}
	var highest float64
	for _, l := range run.Levels {
		highest = max(highest, l.Ranges[key][1])
	}
	for _, l := range p.Measured {
		tokens := cmp.Or(l.Measured[results.TokenRate],
			l.Measured[results.RequestRate]*l.OutputTokens, l.Predicted[results.TokenRate])
		value, ok := l.Measured[key]
		// An overload far above the prediction would flatten its curve.
		const farAbove = 10
		if !ok || tokens == 0 || l.Load == nil || value > farAbove*highest {
			continue
		}
		// On a fleet's chart, each replica stands as one of that many.
		tokens *= float64(p.Replicas)
		if near(l.PromptTokens, lengths.Prompt.Mean) && near(l.OutputTokens, lengths.Output.Mean) {
			alike.add(&tokens, &value, report.LoadName(*l.Load))
		} else {
			unlike.add(&tokens, &value, fmt.Sprintf("%s in, %s out",
				human.Number(l.PromptTokens), human.Number(l.OutputTokens)))
		}
	}
	if alike.X != nil {
		return []*series{alike}
	}
	return []*series{unlike}
}
