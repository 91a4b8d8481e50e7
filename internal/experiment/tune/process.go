package tune

import (
	"math"
	"slices"
	"strconv"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/scenario"
)

// This file is a Gaussian process over a grid (Rasmussen and Williams, 2006). Its kernel is of the ANOVA kind:
// a term for each setting, and weaker ones for the settings together, each with a size that is learned.

// sample is a value that was seen at a point. doubt is its variance beyond the noise that all share.
type sample struct {
	point        scenario.Point
	value, doubt float64
}

// likeness says how alike a setting's values are taken to be: in its own effect, and in what it does to the others'.
// The second is smoother, since a setting mostly moves another's best value one way.
type likeness struct{ alone, together *mat.SymDense }

func likenessOf(d scenario.Dimension) likeness {
	return likeness{alone: kernelOf(d, 0.7, 0.08), together: kernelOf(d, 1, 0.02)}
}

type process struct {
	likeness []likeness
	samples  []sample
	mean     float64
	// sizes are variances: one for each setting, then how strongly they interact, and then the noise.
	sizes    []float64
	factored mat.Cholesky
	weights  mat.VecDense
}

// places puts numbers at even steps from 0 to 1, in order of size. It is nil unless all the values are numbers.
func places(values []string) (at []float64) {
	var numbers []float64
	for _, text := range values {
		n, err := strconv.ParseFloat(text, 64)
		if d, errDuration := time.ParseDuration(text); errDuration == nil {
			n, err = d.Seconds(), nil
		}
		if err != nil {
			return nil
		}
		numbers = append(numbers, n)
	}
	sorted := slices.Sorted(slices.Values(numbers))
	for _, n := range numbers {
		at = append(at, float64(slices.Index(sorted, n))/float64(max(1, len(values)-1)))
	}
	return at
}

// kernelOf takes numbers within reach of each other to be alike, but for a share that is each one's own. Its rows sum
// to zero, so that a setting's own term is its average effect, and the terms of several are only what that leaves.
func kernelOf(d scenario.Dimension, reach, ownShare float64) *mat.SymDense {
	n, at := len(d.Values), places(d.Values)
	raw := func(a, b int) float64 {
		if a == b {
			return 1
		} else if at == nil {
			return 0
		}
		distance := (at[a] - at[b]) / reach
		return (1 - ownShare) * math.Exp(-distance*distance/2)
	}
	means := make([]float64, n)
	for a := range n {
		for b := range n {
			means[a] += raw(a, b) / float64(n)
		}
	}
	k, all := mat.NewSymDense(n, nil), stat.Mean(means, nil)
	for a := 0; a < n && n > 1; a++ {
		for b := range a + 1 {
			k.SetSym(a, b, (raw(a, b)-means[a]-means[b]+all)/(1-all))
		}
	}
	return k
}

// learn finds the most probable sizes, one at a time. effect and noise are the standard deviations to start from.
func learn(likeness []likeness, samples []sample, effect, noise float64) *process {
	p := &process{likeness: likeness, samples: samples}
	for _, s := range samples {
		p.mean += s.value / float64(len(samples))
	}
	// Settings differ vastly in how much they matter. The spreads are of the sizes' logarithms.
	const usualInteraction, effectSpread, otherSpread = 0.2, 2.5, 1.2
	usual := append(slices.Repeat([]float64{effect * effect}, len(likeness)),
		usualInteraction/(effect*effect), noise*noise)
	p.sizes = slices.Clone(usual)
	cost := func() float64 {
		sum := p.solve()
		for i, size := range p.sizes {
			spread := effectSpread
			if i >= len(likeness) {
				spread = otherSpread
			}
			sum += math.Pow(math.Log(size/usual[i])/spread, 2) / 2
		}
		return sum
	}
	least := cost()
	for _, step := range []float64{4, 4, 2, 2} {
		for i := range p.sizes {
			from, best := p.sizes[i], p.sizes[i]
			for _, size := range []float64{from * step, from / step} {
				p.sizes[i] = size
				if c := cost(); c < least {
					least, best = c, size
					break
				}
			}
			p.sizes[i] = best
		}
	}
	p.solve()
	return p
}

func (p *process) noise() float64 { return p.sizes[len(p.sizes)-1] }

func (p *process) covariance(a, b scenario.Point) float64 {
	const ofMean = 1 // the samples' mean is not the grid's, since they gather where it is good
	interaction, product := p.sizes[len(p.likeness)], 1.0
	// The product has a term for every set of settings. Those for one alone are swapped for their rougher form.
	var rougher float64
	for d, k := range p.likeness {
		together := p.sizes[d] * k.together.At(a[d], b[d])
		product *= 1 + interaction*together
		rougher += p.sizes[d]*k.alone.At(a[d], b[d]) - together
	}
	return ofMean + (product-1)/interaction + rougher
}

// solve returns the negative log likelihood of the samples.
func (p *process) solve() float64 {
	n := len(p.samples)
	k, values := mat.NewSymDense(n, nil), mat.NewVecDense(n, nil)
	for i, s := range p.samples {
		for j, other := range p.samples[:i] {
			k.SetSym(i, j, p.covariance(s.point, other.point))
		}
		k.SetSym(i, i, p.covariance(s.point, s.point)+p.noise()+s.doubt)
		values.SetVec(i, s.value-p.mean)
	}
	if !p.factored.Factorize(k) || p.factored.SolveVecTo(&p.weights, values) != nil {
		return math.Inf(1)
	}
	return (mat.Dot(values, &p.weights) + p.factored.LogDet()) / 2
}

// estimate gives the mean and the standard deviation of a quantity, from its variance beforehand and its covariance
// with the value at any point.
func (p *process) estimate(variance float64, with func(scenario.Point) float64) (mean, deviation float64) {
	k := make([]float64, len(p.samples))
	for i, s := range p.samples {
		k[i] = with(s.point)
	}
	mean = floats.Dot(k, p.weights.RawVector().Data)
	u := p.factored.RawU().(*mat.TriDense).RawTriangular()
	blas64.Trsv(blas.Trans, u, blas64.Vector{N: len(k), Inc: 1, Data: k})
	const least = 1e-12
	return mean, math.Sqrt(max(variance-floats.Dot(k, k), least))
}

// at estimates the value at a point.
func (p *process) at(x scenario.Point) (mean, deviation float64) {
	with := func(other scenario.Point) float64 { return p.covariance(x, other) }
	mean, deviation = p.estimate(with(x), with)
	return p.mean + mean, deviation
}

// change estimates what going from one value of a setting to another adds, on average over the grid.
func (p *process) change(d, from, to int) (mean, deviation float64) {
	k, size := p.likeness[d].alone, p.sizes[d]
	variance := size * (k.At(from, from) + k.At(to, to) - 2*k.At(from, to))
	return p.estimate(variance, func(x scenario.Point) float64 { return size * (k.At(to, x[d]) - k.At(from, x[d])) })
}
