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
)

// This file says how sure a model is, and how noisy its server.

// alternatives draws models from the normal approximation to what the measurements allow, in opposite pairs.
// It also names the terms that the measurements left about as open as before.
func (l *linearised) alternatives() (models []servermodel.Model, unseen []string) {
	var factored mat.Cholesky
	var covariance mat.SymDense
	if !factored.Factorize(l.curvature) || factored.InverseTo(&covariance) != nil {
		return nil, nil
	}
	for i, t := range terms {
		if math.Sqrt(covariance.At(i, i)) > t.prior/2 {
			unseen = append(unseen, t.key)
		}
	}

	const pairs = 8
	size, least := covariance.SymmetricDim(), l.loss(&l.model)
	rng := rand.New(rand.NewPCG(1, 1))
	for range pairs {
		normal := mat.NewVecDense(size, nil)
		for i := range size {
			normal.SetVec(i, rng.NormFloat64())
		}
		var offset mat.VecDense
		_ = offset.SolveVec(factored.RawU(), normal) // it was just inverted
		mostLoss := least + float64(size)
		models = append(models, l.moved(&offset, 1, mostLoss), l.moved(&offset, -1, mostLoss))
	}
	return models, unseen
}

// moved is the model at a multiple of an offset. The approximation fails for a term that is small now and grows
// in its logarithm, so a draw that fits too badly is pulled in.
func (l *linearised) moved(offset mat.Vector, times, mostLoss float64) servermodel.Model {
	const attempts, pull = 4, 0.6
	for attempt := 0; ; attempt++ {
		x := mat.NewVecDense(offset.Len(), vector(&l.model))
		x.AddScaledVec(x, times, offset)
		m := withVector(l.model, x.RawVector().Data)
		if attempt == attempts || l.ctx.Err() != nil || l.loss(&m) < mostLoss {
			return m
		}
		times *= pull
	}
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

// usualErrors is how far the model misses each figure by, on the levels that it was fitted to and on the one that
// it was not. A figure that was never measured has none.
func (f *Fitter) usualErrors(levels []results.FitLevel, check *results.FitLevel) results.Figures {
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
		var fitted []float64
		for i, o := range f.Observations {
			if !o.leftToChance(key) && !o.repeatsRate(key) {
				fitted = append(fitted, misses(key, levels[i])...)
			}
		}
		if fitted == nil {
			continue
		}
		// A model flatters the levels that it was fitted to, and the more so the fewer they are.
		const termsPerFigure = 4
		e := robustDeviation(fitted) * math.Sqrt(1+termsPerFigure/float64(len(fitted)))
		if check != nil && misses(key, *check) != nil {
			const weight = 0.3
			e = math.Sqrt((1-weight)*e*e + weight*math.Pow(misses(key, *check)[0], 2))
		}
		errors[key] = e
	}
	return errors
}

// usualJitter is that of a step, where no records show it.
const usualJitter = 0.03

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
			streamed := a.First > 0 && a.Last > a.First && model.Status == fleet.Done && model.Last > model.First
			if i%(1+len(o.actual)/each) != 0 || o.weights[i] == 0 || !streamed {
				continue
			}
			speeds = append(speeds, math.Log((a.Last-a.First)/(model.Last-model.First)))
			steps := float64(a.Made-1) / m.TokensPerStep
			if o.traffic.Users == 1 && steps >= 4 && a.LongestGap > 0 {
				spikes = append(spikes, math.Log(a.LongestGap*steps/(a.Last-a.First))/math.Sqrt(2*math.Log(steps)))
			}
		}
	}
	const most = 0.4
	if spikes == nil {
		return usualJitter, min(robustDeviation(speeds), most)
	}
	return min(max(median(spikes), 0), most), min(robustDeviation(speeds), most)
}
