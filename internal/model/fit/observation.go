package fit

import (
	"cmp"
	"math"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Observation is a load that was measured, in a form that a model can be tried on.
type Observation struct {
	Name string
	// Load is nil for a probe.
	Load     *results.Load
	Measured results.Figures

	traffic fleet.Load
	// weights says how much each request counts in the figures; nil for all alike.
	weights []float64
	// keys are those of the measured figures that are fitted, and requests is how many those rest on.
	keys     []results.Figure
	requests int
	// repeats counts the other levels of the same load.
	repeats int

	// actual is what became of each request, and chunks the number that their tokens came in.
	// They are set for a replay, and synthetic where only the figures are known.
	actual    []fleet.Outcome
	chunks    int
	synthetic *synthetic
	// cachedByChance has the cached tokens of the requests that shared nothing on purpose, where the server told them.
	cachedByChance []float64
}

func (o *Observation) play(m *servermodel.Model) fleet.Result {
	f := fleet.Fleet{Model: *m, Seed: 1}
	if o.actual != nil { // a replay has only the requests that the server took
		f.Model.MostInFlight = 0
	}
	return f.Run(&o.traffic)
}

func (o *Observation) predicted(m *servermodel.Model) results.Figures {
	return o.figuresOf(o.play(m).Outcomes)
}

func (o *Observation) figuresOf(outcomes []fleet.Outcome) results.Figures {
	if o.synthetic != nil {
		return o.synthetic.summarise(outcomes, o.weights)
	}
	figures := fleet.Summarise(outcomes, o.weights)
	var gaps []float64
	for i := range outcomes {
		if a := &outcomes[i]; a.Status == fleet.Done && a.First > 0 && a.Made > 1 && o.weights[i] > 0 {
			gaps = append(gaps, a.LongestGap)
		}
	}
	if gaps != nil {
		figures[results.LongestGapP50] = median(gaps)
	}
	return figures
}

// miss is the log ratio of a predicted figure to the measured one.
func (o *Observation) miss(predicted results.Figures, key results.Figure) float64 {
	if key == results.FailedShare {
		const floor = 0.02 // so that no failures and a few are near each other
		return math.Log((predicted[key] + floor) / (o.Measured[key] + floor))
	}
	return math.Log(max(predicted[key], 1e-6) / o.Measured[key])
}

// tolerance is how far a right model may miss a figure by, as the standard deviation of a log ratio.
// A part of that is inherent, and a part is chance, which shrinks with the number of requests.
func (o *Observation) tolerance(key results.Figure) float64 {
	inherent, chance := 0.06, 0.3
	switch {
	case key.Metric() == slo.ITL || key.IsThroughput():
		inherent, chance = 0.03, 0.1
	case key == results.LongestGapP50:
		inherent = 0.1
	case key == results.FailedShare:
		inherent = 0.2
	}
	if o.actual != nil { // a replay has the same lengths and arrivals, and so leaves little to chance
		chance = 0.06
	}
	if o.actual != nil && o.Load != nil { // predictions are of steady loads, so those count for more than probes
		inherent /= 2
	}
	if o.leftToChance(key) {
		inherent *= 5
	} else if o.Load == nil && key.Metric() == slo.TTFT && o.oneAtATime() { // those repeat well
		inherent *= 0.6
	}
	// What the model lacks is the same in each repeat, and must not count as often.
	inherent *= math.Sqrt(float64(1 + o.repeats))
	tail := 1.0
	switch {
	case key.Percentile() >= 99:
		tail = 2.5
	case key.Percentile() >= 90:
		tail = 1.6
	}
	return tail * math.Hypot(inherent, chance/math.Sqrt(float64(o.requests)))
}

func (o *Observation) oneAtATime() bool {
	return o.traffic.Users == 1 || len(o.actual) == 1 || o.actual[1].Sent >= o.actual[0].End
}

// leftToChance reports whether a figure is the TTFT of a probe's burst. Chance decides which step each of its
// requests catches, and that matters unless they wait for many.
func (o *Observation) leftToChance(key results.Figure) bool {
	const manySteps = 15
	return o.Load == nil && key.Metric() == slo.TTFT && !o.oneAtATime() &&
		o.Measured[key] < manySteps*o.Measured[results.ITLP50]
}

// Lengths are the mean tokens of a request.
func (o *Observation) Lengths() (prompt, output float64) {
	for _, r := range o.traffic.Requests {
		prompt, output = prompt+float64(r.Prompt), output+float64(r.Output)
	}
	n := float64(len(o.traffic.Requests))
	return prompt / n, output / n
}

// outline is a level's typical times in ms, and its successes a second. They are rough, but none is missing.
type outline struct {
	ttft, itl, e2e, rate float64
}

// outlineOf works out the figures that were not given from those that were. output is a reply's mean tokens.
func outlineOf(f results.Figures, load *results.Load, output float64) outline {
	typical := func(metric slo.Metric) float64 {
		at := func(percentile float64) float64 { return f[results.LatencyAt(metric, percentile)] }
		return cmp.Or(at(50), at(results.Mean), at(90), at(95), at(99))
	}
	o := outline{ttft: typical(slo.TTFT), itl: typical(slo.ITL), e2e: typical(slo.E2E)}
	o.rate = cmp.Or(f[results.RequestRate], f[results.TokenRate]/output)
	var users float64
	if load != nil && load.Mode == results.Closed && load.Concurrency != nil {
		users = float64(*load.Concurrency)
	}
	if o.e2e == 0 && o.rate > 0 {
		o.e2e = 1000 * users / o.rate // Little's law
	}

	const firstTokenSteps = 3 // about what a first token takes, in steps
	gaps := max(output-1, 1)
	switch {
	case o.itl > 0:
	case o.e2e > o.ttft && o.ttft > 0:
		o.itl = (o.e2e - o.ttft) / gaps
	case o.e2e > 0:
		o.itl = o.e2e / (gaps + firstTokenSteps)
	default:
		o.itl = cmp.Or(o.ttft/firstTokenSteps, 20)
	}
	o.ttft = cmp.Or(o.ttft, firstTokenSteps*o.itl)
	o.e2e = cmp.Or(o.e2e, o.ttft+o.itl*gaps)
	offered := 1000 * users / o.e2e
	if load != nil && load.Rate != nil {
		offered = *load.Rate
	}
	o.rate = cmp.Or(o.rate, offered*(1-f[results.FailedShare]))
	return o
}

func (o *Observation) outline() outline {
	_, output := o.Lengths()
	return outlineOf(o.Measured, o.Load, output)
}

// isOverhead reports whether a figure is a TTFT with little of a queue in it. Much of that lies outside the engine,
// where the model is crudest.
func (o *Observation) isOverhead(key results.Figure) bool {
	const queueShare = 0.4
	rough := o.outline()
	return key.Metric() == slo.TTFT && (o.actual != nil || rough.ttft < queueShare*rough.e2e)
}
