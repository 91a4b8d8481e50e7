package fit

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/correction"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// This file learns what the model leaves unexplained, and how well both together predict a level that they never saw.

// asOurRun is how a level would go by a model if we ran it, and so what a prediction starts from.
type asOurRun struct {
	result fleet.Result
	// level is the observation with its opening counted in full.
	level                  Observation
	simulated, unexplained results.Figures
}

func (o *Observation) asOurRun(m *servermodel.Model) *asOurRun {
	predicting := *m
	if o.synthetic != nil { // noise takes users out of step, and a prediction has it
		predicting.Jitter = usualJitter
	}
	r := &asOurRun{level: *o, result: o.play(&predicting)}
	if o.hasOpening() {
		c := o.synthetic.counting
		c.opening = 1
		r.level.count(c)
	}
	r.simulated = r.level.figuresOf(r.result.Outcomes)
	r.unexplained = correction.Unexplained(o.Measured, r.simulated, o.goesOn())
	return r
}

// corrected gives its figures as a prediction would.
func (r *asOurRun) corrected(e correction.Estimate) results.Figures {
	retiming := correction.NewRetiming(r.result.Outcomes, r.level.weights, e)
	return r.level.figuresOf(retiming.Apply(&r.level.traffic, &r.result).Outcomes)
}

// inSample picks the levels that are corrected by and left out. The cost grows with the cube of their number.
func (f *Fitter) inSample(level int) bool {
	const mostLevels = 160
	return evenShare(level, mostLevels/float64(len(f.Observations)))
}

// correct adds the correction to a fit.
func (f *Fitter) correct(doc *results.Fit) {
	for i, o := range f.Observations {
		if o.Load == nil || !f.inSample(i) {
			continue
		}
		r, l := o.asOurRun(f.model), &doc.Levels[i]
		l.Conditions = new(fleet.ConditionsOf(&o.traffic, &r.result))
		keys := slices.Collect(maps.Keys(r.unexplained))
		l.Simulated, l.Unexplained = rounded(r.simulated, keys), rounded(r.unexplained, keys)
	}
	doc.Correction = correction.Learn(doc.Levels)
}

// leaveEachOut predicts each level by the terms and the correction that the others give. The limits stay as found.
// Those errors become the fit's own, and set its ranges. It returns a check if records allow a closer one.
func (f *Fitter) leaveEachOut(doc *results.Fit, about *linearised) *Check {
	c := correction.New(doc.Levels, doc.Correction)
	// misses are log ratios, and surprises the same in units of the deviation that the correction expected.
	misses, surprises := map[results.Figure][]float64{}, map[results.Figure][]float64{}
	var checked []int
	for i, o := range f.Observations {
		if !f.inSample(i) {
			continue
		}
		l, m := &doc.Levels[i], about.without(o)
		estimate := c.Without(f.sameLoad(o), f.unexplainedBy(&m, doc))
		l.LeftOut = rounded(o.asOurRun(&m).corrected(estimate), slices.Collect(maps.Keys(l.Measured)))
		for _, key := range fleet.Ranged {
			if l.LeftOut[key] == 0 || o.repeatsRate(key) || o.leftToChance(key) {
				continue
			}
			miss := o.miss(l.LeftOut, key)
			misses[key] = append(misses[key], miss)
			if deviation := estimate.Deviation[key]; deviation > 0 {
				surprises[key] = append(surprises[key], miss/deviation)
			}
		}
		checked = append(checked, i)
	}

	doc.Errors = results.Figures{}
	for key, all := range misses {
		doc.Errors[key] = robustDeviation(all)
	}
	for key, all := range surprises {
		// A few levels say little, so the deviation that was expected counts as some more.
		const priorLevels = 4
		n, kernel := float64(len(all)), doc.Correction[key]
		kernel.Calibration = math.Pow(max(robustDeviation(all), 0.1), n/(n+priorLevels))
		doc.Correction[key] = kernel
	}

	// The level of middling speed lies among the others, and is shown as an example.
	// A probe may be all that tells a term, so it serves only if there is no steady load.
	isProbe := func(i int) bool { return f.Observations[i].Load == nil }
	if steady := slices.DeleteFunc(slices.Clone(checked), isProbe); len(steady) > 0 {
		checked = steady
	}
	slowness := func(i int) float64 { return f.Observations[i].outline().itl }
	slices.SortStableFunc(checked, func(a, b int) int { return cmp.Compare(slowness(a), slowness(b)) })
	middle := checked[len(checked)/2]
	o := f.Observations[middle]
	doc.Check = new(o.beside(doc.Levels[middle].LeftOut))
	if o.actual == nil {
		return nil
	}
	return o.check(new(about.without(o)))
}

// isRepeatOf reports whether two steady levels are of one load, as are a level and itself.
// Those are left out together, since either would give the other away.
func (o *Observation) isRepeatOf(other *Observation) bool {
	return o == other || o.Load != nil && o.Name == other.Name && o.sameLengths(other)
}

func (o *Observation) sameLengths(other *Observation) bool {
	const near = 0.1
	prompt, output := o.Lengths()
	otherPrompt, otherOutput := other.Lengths()
	return math.Abs(prompt/otherPrompt-1) < near && math.Abs(output/otherOutput-1) < near
}

// sameLoad lists a level and its repeats.
func (f *Fitter) sameLoad(o *Observation) (levels []int) {
	for i, other := range f.Observations {
		if o.isRepeatOf(other) {
			levels = append(levels, i)
		}
	}
	return levels
}

// noteRepeats tells each level how often its load was measured, and returns the number of different loads.
func (f *Fitter) noteRepeats() (loads int) {
	for i, o := range f.Observations {
		same := f.sameLoad(o)
		o.repeats = len(same) - 1
		if same[0] == i {
			loads++
		}
	}
	return loads
}

// repeatsRate reports whether a figure is only the rate that an open loop offered.
func (o *Observation) repeatsRate(key results.Figure) bool {
	return key.IsThroughput() && o.synthetic != nil && !slices.Contains(o.keys, key)
}

// unexplainedBy gives what each level leaves under another model.
// Among many levels, leaving one out hardly moves the model, and what they left before is near enough.
func (f *Fitter) unexplainedBy(m *servermodel.Model, doc *results.Fit) func(level int) results.Figures {
	const many = 24
	known := map[int]results.Figures{}
	return func(level int) results.Figures {
		if len(doc.Levels) > many {
			return doc.Levels[level].Unexplained
		}
		if known[level] == nil {
			known[level] = f.Observations[level].asOurRun(m).unexplained
		}
		return known[level]
	}
}
