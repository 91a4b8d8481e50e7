package fit

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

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
}

// misses is the log ratio of the simulated to the measured, for each figure.
func (p *problem) misses(m *servermodel.Model) (misses []float64) {
	for _, o := range p.observations {
		predicted := o.predicted(m)
		for _, key := range o.keys {
			misses = append(misses, math.Log(max(predicted[key], 1e-6)/o.Measured[key]))
		}
	}
	return misses
}

// setScales also allows for how touchy each figure is. Near saturation, a step that is 2% slower can double
// a TTFT, and without this the fit would bend everything else to match such a level.
func (p *problem) setScales(m *servermodel.Model) {
	const nudge = 1.02
	slower, quicker := p.misses(new(m.Slowed(nudge))), p.misses(new(m.Slowed(1/nudge)))
	p.scales = p.scales[:0]
	for _, o := range p.observations {
		for _, key := range o.keys {
			i := len(p.scales)
			p.scales = append(p.scales, math.Hypot(o.tolerance(key), (slower[i]-quicker[i])/2))
		}
	}
	// On a noisy machine every figure is missed by more, and the noise must not pass for a limit or a bend.
	misses := make([]float64, len(slower))
	for i := range misses {
		misses[i] = (slower[i] + quicker[i]) / 2 / p.scales[i]
	}
	const mostNoise = 4
	floats.Scale(min(max(robustDeviation(misses), 1), mostNoise), p.scales)
}

// residuals are in standard deviations: of the figures, then of the terms from their first guess, then of each factor from the last.
func (p *problem) residuals(m *servermodel.Model) []float64 {
	r := p.misses(m)
	for i := range r {
		r[i] /= p.scales[i]
	}
	x, guess := vector(m), vector(&p.guess)
	for i, t := range terms {
		r = append(r, (x[i]-guess[i])/t.doubt)
	}
	const bend = 0.05
	for _, factors := range [][]float64{m.BatchFactors, m.PrefillFactors} {
		for i := 1; i < len(factors); i++ {
			r = append(r, math.Log(factors[i]/factors[i-1])/bend)
		}
	}
	return r
}

// Residuals are taken to follow Student's t with so many degrees of freedom. Its long tails keep one odd level from deciding the fit.
const freedom = 3

func loss(residuals []float64) (sum float64) {
	for _, r := range residuals {
		sum += (freedom + 1) / 2 * math.Log1p(r*r/freedom)
	}
	return sum
}

func (p *problem) loss(m *servermodel.Model) float64 { return loss(p.residuals(m)) }

// normalEquations are those of the least squares that has the same slope as the loss at this model.
func (p *problem) normalEquations(m *servermodel.Model, residuals []float64) (curvature *mat.SymDense, slope *mat.VecDense) {
	// A simulation is rough at small scales, as requests cross from one step to the next, so the differences are wide.
	const mainTerm, factor, otherTerm = 0.06, 0.1, 0.35
	x := vector(m)
	weights, weighted := make([]float64, len(residuals)), mat.NewVecDense(len(residuals), nil)
	for i, r := range residuals {
		weights[i] = math.Sqrt((freedom + 1) / (freedom + r*r))
		weighted.SetVec(i, weights[i]*r)
	}
	jacobian := mat.NewDense(len(x), len(residuals), nil)
	for j := 0; j < len(x) && p.ctx.Err() == nil; j++ {
		h := otherTerm
		if j >= len(terms) {
			h = factor
		} else if terms[j].key == "step_ms" || terms[j].key == "prefill_token_ms" {
			h = mainTerm
		}
		moved := slices.Clone(x)
		moved[j] += h
		for i, r := range p.residuals(new(withVector(*m, moved))) {
			jacobian.Set(j, i, weights[i]*(r-residuals[i])/math.Expm1(h)) // the figures are about linear in the term itself
		}
	}
	curvature, slope = new(mat.SymDense), new(mat.VecDense)
	curvature.SymOuterK(1, jacobian)
	slope.MulVec(jacobian, weighted)
	return curvature, slope
}

// improve takes up to so many steps of Levenberg and Marquardt's method.
func (p *problem) improve(m servermodel.Model, steps int) servermodel.Model {
	const settled, attempts = 0.15, 6
	p.setScales(&m)
	residuals, damping := p.residuals(&m), 1.0
	for ; steps > 0 && p.ctx.Err() == nil; steps-- {
		curvature, slope := p.normalEquations(&m, residuals)
		before := loss(residuals)
		for range attempts {
			next := dampedStep(&m, curvature, slope, damping)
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

func dampedStep(m *servermodel.Model, curvature *mat.SymDense, slope *mat.VecDense, damping float64) servermodel.Model {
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
