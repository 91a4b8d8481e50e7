package fit

import (
	"context"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
)

// This file finds the terms under which the simulated figures come closest to the measured ones.

// problem is a set of observations, and how much each of their figures counts.
type problem struct {
	ctx          context.Context
	observations []*Observation
	guess        servermodel.Model
	// scales has the miss that is to be expected of each figure.
	scales []float64

	engine traits
	// synthetic has all the levels without records, also those that are not among the observations.
	synthetic []*Observation
}

// freeTerms says which terms are solved for.
type freeTerms int

const (
	allTerms freeTerms = iota
	mainOnly
)

// among is the smaller problem of some observations. It is nil if there are none.
func (p *problem) among(all []*Observation, keep func(*Observation) bool) *problem {
	kept := slices.DeleteFunc(slices.Clone(all), func(o *Observation) bool { return !keep(o) })
	if len(kept) == 0 {
		return nil
	}
	smaller := &problem{ctx: p.ctx, guess: p.guess, observations: kept}
	smaller.setBareScales()
	return smaller
}

// misses is the log ratio of the simulated to the measured, for each figure.
func (p *problem) misses(m *servermodel.Model) (misses []float64) {
	for _, o := range p.observations {
		predicted := o.predicted(m)
		for _, key := range o.keys {
			misses = append(misses, o.miss(predicted, key))
		}
	}
	return misses
}

// setBareScales allows for the tolerance of each figure, and for how far off an early model's overheads are.
func (p *problem) setBareScales() {
	const rough = 3
	p.scales = p.scales[:0]
	for _, o := range p.observations {
		for _, key := range o.keys {
			scale := o.tolerance(key)
			if o.isOverhead(key) {
				scale *= rough
			}
			p.scales = append(p.scales, scale)
		}
	}
}

// setScales allows for how touchy each figure is. Near saturation, a step that is 2% slower can double
// a TTFT, and without this the fit would bend everything else to match such a level.
func (p *problem) setScales(m *servermodel.Model) {
	const nudge = 1.02
	slower, quicker := p.misses(new(m.Slowed(nudge))), p.misses(new(m.Slowed(1/nudge)))
	p.scales = p.scales[:0]
	// Overheads are noisy apart from the other figures.
	var isOverhead []bool
	misses := map[bool][]float64{}
	for _, o := range p.observations {
		for _, key := range o.keys {
			i, overhead := len(p.scales), o.isOverhead(key)
			scale := math.Hypot(o.tolerance(key), (slower[i]-quicker[i])/2)
			p.scales, isOverhead = append(p.scales, scale), append(isOverhead, overhead)
			misses[overhead] = append(misses[overhead], (slower[i]+quicker[i])/2/scale)
		}
	}
	// On a noisy machine every figure is missed by more, and the noise must not pass for a limit or a bend.
	const mostNoise = 4
	noise := map[bool]float64{true: robustDeviation(misses[true]), false: robustDeviation(misses[false])}
	for i := range p.scales {
		p.scales[i] *= min(max(noise[isOverhead[i]], 1), mostNoise)
	}
}

// residuals are in standard deviations: of the figures, then of the terms from their first guess,
// then of each factor from the one before.
func (p *problem) residuals(m *servermodel.Model) []float64 {
	return p.residualsFrom(m, nil, func(int) bool { return true })
}

// residualsFrom plays only the observations that are affected, and takes the others' residuals from before.
func (p *problem) residualsFrom(m *servermodel.Model, before []float64, affected func(observation int) bool) []float64 {
	var r []float64
	for i, o := range p.observations {
		if !affected(i) {
			r = append(r, before[len(r):len(r)+len(o.keys)]...)
			continue
		}
		predicted := o.predicted(m)
		for _, key := range o.keys {
			r = append(r, o.miss(predicted, key)/p.scales[len(r)])
		}
	}
	x, guess := vector(m), vector(&p.guess)
	for i, t := range terms {
		r = append(r, (x[i]-guess[i])/t.prior)
	}
	const bend = 0.05 // the usual change from one factor to the next
	for _, factors := range [][]float64{m.BatchFactors, m.PrefillFactors} {
		for i := 1; i < len(factors); i++ {
			r = append(r, math.Log(factors[i]/factors[i-1])/bend)
		}
	}
	return r
}

// Residuals are taken to follow Student's t with so many degrees of freedom.
// Its long tails keep one odd level from deciding the fit.
const freedom = 3

func loss(residuals []float64) (sum float64) {
	for _, r := range residuals {
		sum += (freedom + 1) / 2 * math.Log1p(r*r/freedom)
	}
	return sum
}

func (p *problem) loss(m *servermodel.Model) float64 { return loss(p.residuals(m)) }

// linearised is the least squares that has the same slope as the loss at one model.
type linearised struct {
	*problem
	model servermodel.Model
	// jacobian has a row for each term and a column for each residual. Both are weighted.
	jacobian  *mat.Dense
	weighted  *mat.VecDense
	curvature *mat.SymDense
}

func (p *problem) linearise(m *servermodel.Model) *linearised {
	p.setScales(m)
	return p.lineariseAt(m, p.residuals(m), allTerms)
}

func (p *problem) lineariseAt(m *servermodel.Model, residuals []float64, free freeTerms) *linearised {
	// A simulation is rough at small scales, as requests cross from one step to the next, so the differences are wide.
	const mainTerm, factor, otherTerm = 0.06, 0.1, 0.35
	x := vector(m)
	l := &linearised{
		problem: p, model: *m, curvature: new(mat.SymDense),
		jacobian: mat.NewDense(len(x), len(residuals), nil), weighted: mat.NewVecDense(len(residuals), nil),
	}
	weights := make([]float64, len(residuals))
	for i, r := range residuals {
		weights[i] = math.Sqrt((freedom + 1) / (freedom + r*r))
		l.weighted.SetVec(i, weights[i]*r)
	}
	peaks := make([]engine.Peak, len(p.observations))
	for i, o := range p.observations {
		if len(x) > len(terms) && free == allTerms {
			peaks[i] = o.play(m).Peak
		}
	}
	var all sync.WaitGroup
	for j := range x {
		h := otherTerm
		switch {
		case free == mainOnly && (j >= len(terms) || !slices.Contains(mainTerms, terms[j].key)):
			continue
		case j >= len(terms):
			h = factor
		case terms[j].key == "step_ms" || terms[j].key == "prefill_token_ms":
			h = mainTerm
		}
		all.Go(func() {
			if p.ctx.Err() != nil {
				return
			}
			moved := slices.Clone(x)
			moved[j] += h
			affected := func(observation int) bool { return reaches(peaks[observation], m, j) }
			for i, r := range p.residualsFrom(new(withVector(*m, moved)), residuals, affected) {
				// The figures are about linear in the term itself, not in its logarithm.
				l.jacobian.Set(j, i, weights[i]*(r-residuals[i])/math.Expm1(h))
			}
		})
	}
	all.Wait()
	l.curvature.SymOuterK(1, l.jacobian)
	return l
}

// without is the model that the other loads would give, as one step of Gauss and Newton's method finds it.
func (l *linearised) without(o *Observation) servermodel.Model {
	size := l.curvature.SymmetricDim()
	slope, curvature := mat.NewVecDense(size, nil), mat.NewSymDense(size, nil)
	curvature.CopySym(l.curvature)
	to := 0
	for _, other := range l.observations {
		from := to
		to += len(other.keys)
		if to == from || !o.isRepeatOf(other) {
			continue
		}
		own := l.jacobian.Slice(0, size, from, to)
		// The slope of all residuals together is zero, so that of the others is the opposite of these.
		var ownSlope mat.VecDense
		ownSlope.MulVec(own, l.weighted.SliceVec(from, to))
		slope.SubVec(slope, &ownSlope)
		curvature.SymRankK(curvature, -1, own)
	}
	return dampedStep(&l.model, curvature, slope, 0)
}

// improve descends on the scales that suit this model.
func (p *problem) improve(m servermodel.Model, steps int) servermodel.Model {
	p.setScales(&m)
	return p.descend(m, steps, allTerms)
}

// descend takes up to so many steps of Levenberg and Marquardt's method.
func (p *problem) descend(m servermodel.Model, steps int, free freeTerms) servermodel.Model {
	const settled, attempts = 0.15, 6
	residuals, damping := p.residuals(&m), 1.0
	for ; steps > 0 && p.ctx.Err() == nil; steps-- {
		about := p.lineariseAt(&m, residuals, free)
		var slope mat.VecDense
		slope.MulVec(about.jacobian, about.weighted)
		before := loss(residuals)
		for range attempts {
			next := dampedStep(&m, about.curvature, &slope, damping)
			if r := p.residuals(&next); loss(r) < before {
				m, residuals, damping = next, r, damping/5
				break
			}
			damping = 6 * max(damping, 0.5)
		}
		if before-loss(residuals) < settled {
			break
		}
	}
	return m
}

func dampedStep(m *servermodel.Model, curvature mat.Matrix, slope mat.Vector, damping float64) servermodel.Model {
	x := vector(m)
	damped := mat.DenseCopyOf(curvature)
	for i := range x {
		damped.Set(i, i, damped.At(i, i)+damping)
	}
	var step mat.VecDense
	if step.SolveVec(damped, slope) != nil {
		return *m
	}
	const longest = 1.2
	for i := range x {
		x[i] -= min(max(step.AtVec(i), -longest), longest)
	}
	return withVector(*m, x)
}
