package model

import (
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
	made.estimate = p.correction.At(fleet.ConditionsOf(&t.Load, &made.Result), made.simulated)
	retiming := correction.NewRetiming(made.Outcomes, nil, made.estimate)
	before := lastDue(made.Outcomes)
	retiming.Apply(&t.Load, made.Outcomes)

	// Users who are served sooner send more before the deadline, and those who are served later send fewer.
	if after := lastDue(made.Outcomes); t.Users > 0 && made.CutOff && after < before {
		const spare = 1.05
		deadline := t.Until
		t.Until *= spare * before / after
		made.Result = t.play(f, gaps)
		t.Until = deadline
		retiming.Apply(&t.Load, made.Outcomes)
	}
	for i := range made.Outcomes {
		if o := &made.Outcomes[i]; t.Until > 0 && o.Due >= t.Until {
			o.Status, made.CutOff = fleet.NeverDue, true
		}
	}
	if gaps != nil {
		gaps.Scale(retiming.GapFactor())
	}
	return made
}

func lastDue(outcomes []fleet.Outcome) (last float64) {
	for i := range outcomes {
		last = max(last, outcomes[i].Due)
	}
	return last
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
