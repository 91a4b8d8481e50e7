package correction

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file is the Gaussian process of one figure. The formulas are those of Rasmussen and Williams (2006):
// chapter 2 for the estimate, and section 5.4 for the likelihood and for leaving a sample out.

// place is where a load lies. Its sizes are logarithms.
type place struct {
	inFlight, prompt, output float64
	// figure is the simulated one. It sets a load that overwhelms the server apart from its neighbours.
	figure         float64
	closed, cached float64
}

func placeOf(c results.Conditions, simulated float64) place {
	p := place{
		inFlight: math.Log(c.InFlight), prompt: math.Log(c.PromptTokens), output: math.Log(c.OutputTokens),
		figure: math.Log(simulated), cached: c.CachedShare,
	}
	if c.Closed {
		p.closed = 1
	}
	return p
}

// sample is what one level left unexplained.
type sample struct {
	place
	level int
	value float64
}

func samplesOf(levels []results.FitLevel, figure results.Figure) (samples []sample) {
	for i, l := range levels {
		if value, ok := l.Unexplained[figure]; ok && l.Conditions != nil && l.Simulated[figure] > 0 {
			samples = append(samples, sample{placeOf(*l.Conditions, l.Simulated[figure]), i, value})
		}
	}
	return samples
}

// likeness is the correlation of what two loads leave unexplained: Matérn's function, with ν = 3/2.
func likeness(k *results.Kernel, a, b *place) float64 {
	const modeReach, cacheReach = 2.5, 1
	var squares float64
	for _, d := range [...]float64{
		(a.inFlight - b.inFlight) / k.LoadReach, (a.prompt - b.prompt) / k.PromptReach,
		(a.output - b.output) / k.OutputReach, (a.figure - b.figure) / k.FigureReach,
		(a.closed - b.closed) / modeReach, (a.cached - b.cached) / cacheReach,
	} {
		squares += d * d
	}
	d := math.Sqrt(3 * squares)
	return (1 + d) * math.Exp(-d)
}

func likenesses(k *results.Kernel, samples []sample) *mat.SymDense {
	all := mat.NewSymDense(len(samples), nil)
	for i := range samples {
		for j := range i + 1 {
			all.SetSym(i, j, likeness(k, &samples[i].place, &samples[j].place))
		}
	}
	return all
}

// factorCovariance returns nil for a kernel that has none, as one in a damaged file.
func factorCovariance(k *results.Kernel, likenesses *mat.SymDense) *mat.Cholesky {
	var covariance mat.SymDense
	covariance.ScaleSym(k.Size*k.Size, likenesses)
	for i := range covariance.SymmetricDim() {
		covariance.SetSym(i, i, covariance.At(i, i)+k.Noise*k.Noise)
	}
	factored := new(mat.Cholesky)
	if !factored.Factorize(&covariance) {
		return nil
	}
	return factored
}

func valuesOf(samples []sample) *mat.VecDense {
	values := mat.NewVecDense(len(samples), nil)
	for i, s := range samples {
		values.SetVec(i, s.value)
	}
	return values
}

type process struct {
	results.Kernel
	samples []sample
	// precision is the inverse of the samples' covariance, and weights is that times their values.
	precision mat.SymDense
	weights   mat.VecDense
}

func newProcess(samples []sample, k results.Kernel) *process {
	if samples == nil {
		return nil
	}
	p := &process{Kernel: k, samples: samples}
	factored := factorCovariance(&k, likenesses(&k, samples))
	if factored == nil || factored.InverseTo(&p.precision) != nil {
		return nil
	}
	p.weights.MulVec(&p.precision, valuesOf(samples))
	return p
}

// at gives what a load is expected to leave unexplained, and how far a measurement of it may be from that.
func (p *process) at(where place) (mean, deviation float64) {
	covariance := mat.NewVecDense(len(p.samples), nil)
	for i := range p.samples {
		covariance.SetVec(i, p.Size*p.Size*likeness(&p.Kernel, &where, &p.samples[i].place))
	}
	variance := p.Size*p.Size + p.Noise*p.Noise - mat.Inner(covariance, &p.precision, covariance)
	return mat.Dot(covariance, &p.weights), p.Calibration * math.Sqrt(max(variance, 0))
}

// without is the same for the first of some samples, from these values of all the others.
func (p *process) without(levels []int, value func(level int) float64) (mean, deviation float64, ok bool) {
	var out []int
	values := mat.NewVecDense(len(p.samples), nil)
	for i, s := range p.samples {
		if slices.Contains(levels, s.level) {
			out = append(out, i)
		} else {
			values.SetVec(i, value(s.level))
		}
	}
	if out == nil {
		return 0, 0, false
	}
	var block mat.SymDense
	var covariance mat.Dense
	block.SubsetSym(&p.precision, out)
	if covariance.Inverse(&block) != nil {
		return 0, 0, false
	}
	var pull mat.VecDense
	pull.MulVec(&p.precision, values)
	for j, i := range out {
		mean -= covariance.At(0, j) * pull.AtVec(i)
	}
	return mean, p.Calibration * math.Sqrt(covariance.At(0, 0)), true
}

// learnKernel tries a grid of kernels, and averages them by how likely each makes the samples.
// With few samples that is steadier than taking the likeliest.
func learnKernel(samples []sample, figure results.Figure) results.Kernel {
	sizes, noises := []float64{0.015, 0.04, 0.1, 0.25}, []float64{0.005, 0.015, 0.04}
	if figure.Metric() == slo.TTFT { // much of it lies outside the engine, and is noisier
		sizes, noises = []float64{0.04, 0.1, 0.25, 0.6}, []float64{0.01, 0.025, 0.06}
	}
	// So many samples choose a kernel well enough, and each try costs the cube of their number.
	const enough = 80
	samples = samples[:min(len(samples), enough)]
	var tried []results.Kernel
	var logLikelihoods []float64
	values := valuesOf(samples)
	for _, k := range reaches() {
		all := likenesses(&k, samples)
		for _, k.Size = range sizes {
			for _, k.Noise = range noises {
				factored := factorCovariance(&k, all)
				var weights mat.VecDense
				if factored != nil && factored.SolveVecTo(&weights, values) == nil {
					tried = append(tried, k)
					logLikelihoods = append(logLikelihoods, -(mat.Dot(values, &weights)+factored.LogDet())/2)
				}
			}
		}
	}

	total := floats.LogSumExp(logLikelihoods)
	average := func(of func(*results.Kernel) float64) float64 {
		var logarithm float64
		for i := range tried {
			logarithm += math.Exp(logLikelihoods[i]-total) * math.Log(of(&tried[i]))
		}
		return math.Exp(logarithm)
	}
	return results.Kernel{
		Size:        average(func(k *results.Kernel) float64 { return k.Size }),
		Noise:       average(func(k *results.Kernel) float64 { return k.Noise }),
		LoadReach:   average(func(k *results.Kernel) float64 { return k.LoadReach }),
		PromptReach: average(func(k *results.Kernel) float64 { return k.PromptReach }),
		OutputReach: average(func(k *results.Kernel) float64 { return k.OutputReach }),
		FigureReach: average(func(k *results.Kernel) float64 { return k.FigureReach }),
		Calibration: 1,
	}
}

// reaches lists kernels with every choice of a short or a long reach in each direction.
func reaches() (kernels []results.Kernel) {
	choices := []float64{2, 8}
	for _, load := range choices {
		for _, prompt := range choices {
			for _, output := range choices {
				for _, figure := range choices {
					kernels = append(kernels, results.Kernel{
						LoadReach: load, PromptReach: prompt, OutputReach: output, FigureReach: figure,
					})
				}
			}
		}
	}
	return kernels
}
