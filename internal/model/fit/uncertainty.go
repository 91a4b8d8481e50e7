package fit

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file says how sure a model is, and how noisy its server.

// alternatives draws models from the normal approximation to what the measurements allow, in pairs on opposite sides.
// It also names the terms that they left about as open as before.
func (p *problem) alternatives(m *servermodel.Model) (models []servermodel.Model, unseen []string) {
	p.setScales(m)
	residuals := p.residuals(m)
	curvature, _ := p.normalEquations(m, residuals)
	var factored mat.Cholesky
	var covariance mat.SymDense
	if !factored.Factorize(curvature) || factored.InverseTo(&covariance) != nil {
		return nil, nil
	}
	unseen = []string{}
	for i, t := range terms {
		if math.Sqrt(covariance.At(i, i)) > 0.5*t.doubt {
			unseen = append(unseen, t.key)
		}
	}

	const pairs = 8
	x, least := vector(m), loss(residuals)
	rng := rand.New(rand.NewPCG(1, 1))
	for range pairs {
		normal := mat.NewVecDense(len(x), nil)
		for i := range x {
			normal.SetVec(i, rng.NormFloat64())
		}
		var offset mat.VecDense
		_ = offset.SolveVec(factored.RawU(), normal) // it was just inverted
		var pair []servermodel.Model
		for _, reach := range []float64{1, -1} {
			// The approximation fails for a term that is small now and grows in its logarithm, so such a draw is pulled in.
			for attempt := 0; ; attempt++ {
				moved := mat.NewVecDense(len(x), slices.Clone(x))
				moved.AddScaledVec(moved, reach, &offset)
				if other := withVector(*m, moved.RawVector().Data); attempt == 4 || p.ctx.Err() != nil || p.loss(&other) < least+float64(len(x)) {
					pair = append(pair, other)
					break
				}
				reach *= 0.6
			}
		}
		models = append(models, pair...)
	}
	return models, unseen
}

// robustDeviation is a standard deviation about zero that a few wild values do not move.
func robustDeviation(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sizes := make([]float64, len(values))
	for i, v := range values {
		sizes[i] = math.Abs(v)
	}
	slices.Sort(sizes)
	const share, deviations = 0.7, 1.036 // of normal values
	return stat.Quantile(share, stat.LinInterp, sizes, nil) / deviations
}

// usualErrors is how far the model misses each figure by, on the levels that it was fitted to and on the one that it was not.
func usualErrors(levels []results.FitLevel, check *results.FitLevel) results.Figures {
	misses := func(key results.Figure, levels ...results.FitLevel) (all []float64) {
		for _, l := range levels {
			if l.Measured[key] > 0 && l.Predicted[key] > 0 {
				all = append(all, math.Log(l.Predicted[key]/l.Measured[key]))
			}
		}
		return all
	}
	errors := results.Figures{}
	for _, key := range fleet.Ranged {
		fitted := misses(key, levels...)
		// A model flatters the levels that it was fitted to, and the more so the fewer they are.
		const termsPerFigure = 4
		e := robustDeviation(fitted) * math.Sqrt(1+termsPerFigure/float64(max(1, len(fitted))))
		if check != nil && misses(key, *check) != nil {
			const weight = 0.3
			e = math.Sqrt((1-weight)*e*e + weight*math.Pow(misses(key, *check)[0], 2))
		}
		errors[key] = e
		if fitted == nil {
			errors[key] = math.NaN()
		}
	}
	// A figure that was never measured errs like its nearest kin, and somewhat more.
	const unknown = 0.15
	for _, key := range fleet.Ranged {
		if !math.IsNaN(errors[key]) {
			continue
		}
		errors[key] = unknown
		for _, kin := range []results.Figure{results.LatencyAt(key.Metric(), 50), results.ITLP50} {
			if kin != "" && kin != key && !math.IsNaN(errors[kin]) && (kin != results.ITLP50 || key.Metric() != slo.TTFT) {
				errors[key] = 1.3 * errors[kin]
				break
			}
		}
	}
	return errors
}

// noise is how much one step varies from the next, and the server's speed from one moment to the next.
// It is not fitted, since random numbers of our own could only make a replay worse.
func (p *problem) noise(m *servermodel.Model) (jitter, drift float64) {
	var speeds, spikes []float64
	for _, o := range p.observations {
		if o.actual == nil {
			continue
		}
		// Requests that ran together shared their luck, so only a few of each load are taken.
		const each = 8
		for i, model := range o.play(m).Outcomes {
			a := o.actual[i]
			if i%(1+len(o.actual)/each) != 0 || !o.counted[i] || a.First == 0 || a.Last <= a.First || model.Status != fleet.Done || model.Last <= model.First {
				continue
			}
			speeds = append(speeds, math.Log((a.Last-a.First)/(model.Last-model.First)))
			steps := float64(a.Made-1) / m.TokensPerStep
			if o.traffic.Users == 1 && steps >= 4 && a.LongestGap > 0 {
				spikes = append(spikes, math.Log(a.LongestGap*steps/(a.Last-a.First))/math.Sqrt(2*math.Log(steps)))
			}
		}
	}
	const usual, most = 0.03, 0.4
	if spikes == nil {
		return usual, min(robustDeviation(speeds), most)
	}
	slices.Sort(spikes)
	return min(max(spikes[len(spikes)/2], 0), most), min(robustDeviation(speeds), most)
}
