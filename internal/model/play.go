package model

import (
	"slices"

	"github.com/loadtest/loadtest/internal/model/correction"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// prediction is a simulation, corrected by what the fit's levels left unexplained.
type prediction struct {
	fleet.Result
	// simulated has its figures before that. It is nil for a fit without a correction.
	simulated results.Figures
	estimate  correction.Estimate
}

// predict plays a load and corrects it. Every level, capacity and fleet comes through here, so they agree.
// If it is given a histogram, it fills that with the gaps.
func (p *Predictor) predict(t *traffic, f fleet.Fleet, gaps *stats.Histogram) prediction {
	made := prediction{Result: t.play(f, gaps)}
	if len(p.correction) == 0 {
		return made
	}
	made.simulated = fleet.Summarise(made.Outcomes, nil)
	made.estimate = p.correction.At(fleet.ConditionsOf(&t.Load, &made.Result), unclosed(&t.Load, made))
	retiming := correction.NewRetiming(made.Outcomes, nil, made.estimate)
	made.Result = retiming.Apply(&t.Load, &made.Result)
	if gaps != nil {
		gaps.Scale(retiming.GapFactor())
	}
	return made
}

// unclosed are the simulated figures, had the requests that were closed in mid-reply gone on as they began.
func unclosed(load *fleet.Load, made prediction) results.Figures {
	isCut := func(o fleet.Outcome) bool { return o.Status != fleet.Done && o.Made > 1 }
	if !slices.ContainsFunc(made.Outcomes, isCut) {
		return made.simulated
	}
	outcomes := slices.Clone(made.Outcomes)
	for i, o := range outcomes {
		if isCut(o) {
			output := load.Requests[i].Output
			o.Last = o.First + (o.Last-o.First)*float64(output-1)/float64(o.Made-1)
			o.Status, o.End, o.Made = fleet.Done, o.Last, output
			outcomes[i] = o
		}
	}
	return fleet.Summarise(outcomes, nil)
}

// play runs the load by the model alone.
func (t *traffic) play(f fleet.Fleet, gaps *stats.Histogram) fleet.Result {
	if gaps != nil {
		*gaps = stats.Histogram{}
		f.OnGaps = func(length float64, count int) { gaps.AddMany(timeOf(length), count) }
	}
	result := f.Run(&t.Load)
	// Timers are set only once one would have gone off.
	for i := 0; i < len(result.Outcomes) && !f.Timeouts; i++ {
		o, timeout := &result.Outcomes[i], t.Requests[i].Timeout
		if o.Status != fleet.Unsent && timeout > 0 && o.End-o.Sent > timeout {
			f.Timeouts = true
			return t.play(f, gaps)
		}
	}
	return result
}
