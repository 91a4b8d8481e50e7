package fit

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// A term is a number of the model that is fitted, in its logarithm.
type term struct {
	key string
	of  func(*servermodel.Model) *float64
	// prior is the standard deviation of the logarithm about the first guess. It decides where measurements do not.
	prior float64
}

var terms = []term{
	{"step_ms", func(m *servermodel.Model) *float64 { return &m.Step }, 1},
	{"per_sequence_ms", func(m *servermodel.Model) *float64 { return &m.PerSequence }, 2},
	{"experts_ms", func(m *servermodel.Model) *float64 { return &m.Experts }, 2},
	{"half_experts_tokens", func(m *servermodel.Model) *float64 { return &m.HalfExperts }, 0.7},
	{"per_context_token_ms", func(m *servermodel.Model) *float64 { return &m.PerContext }, 2},
	{"prefill_token_ms", func(m *servermodel.Model) *float64 { return &m.Prefill }, 1.5},
	{"attention_token_ms", func(m *servermodel.Model) *float64 { return &m.Attention }, 1.7},
	{"prefill_step_ms", func(m *servermodel.Model) *float64 { return &m.PrefillStep }, 1.5},
	{"free_tokens", func(m *servermodel.Model) *float64 { return &m.FreeTokens }, 1.5},
	{"knee", func(m *servermodel.Model) *float64 { return &m.Knee }, 2},
	{"overlap", func(m *servermodel.Model) *float64 { return &m.Overlap }, 2},
	{"overhead_ms", func(m *servermodel.Model) *float64 { return &m.Overhead }, 1.5},
	{"overhead_token_ms", func(m *servermodel.Model) *float64 { return &m.OverheadPerToken }, 1.2},
	{"intake_ms", func(m *servermodel.Model) *float64 { return &m.Intake }, 1.5},
	{"idle_overhead_ms", func(m *servermodel.Model) *float64 { return &m.IdleOverhead }, 1.5},
	{"admission_lag_ms", func(m *servermodel.Model) *float64 { return &m.Lag }, 1.5},
	{"admission_lag_steps", func(m *servermodel.Model) *float64 { return &m.LagSteps }, 2},
	{"overhead_jitter", func(m *servermodel.Model) *float64 { return &m.OverheadJitter }, 0.8},
}

// mainTerms are those that make most of a server's time.
var mainTerms = []string{
	"step_ms", "per_sequence_ms", "experts_ms", "per_context_token_ms", "prefill_token_ms", "overhead_ms",
}

// vector lists the logarithms of the terms, and then of the batch and the prefill factors.
// It leaves out the first factor of each kind, which is 1.
func vector(m *servermodel.Model) (x []float64) {
	for _, t := range terms {
		x = append(x, math.Log(*t.of(m)))
	}
	for _, factor := range slices.Concat(m.BatchFactors[1:], m.PrefillFactors[1:]) {
		x = append(x, math.Log(factor))
	}
	return x
}

// withVector is the inverse of vector.
func withVector(m servermodel.Model, x []float64) servermodel.Model {
	for i, t := range terms {
		*t.of(&m) = math.Exp(min(x[i], 20))
	}
	m.OverheadJitter = min(m.OverheadJitter, 2)
	m.Step = max(m.Step, 1e-3)
	x = x[len(terms):]
	for _, factors := range []*[]float64{&m.BatchFactors, &m.PrefillFactors} {
		*factors = slices.Clone(*factors)
		for i := 1; i < len(*factors); i++ {
			(*factors)[i], x = math.Exp(min(max(x[0], -5), 5)), x[1:]
		}
	}
	return m
}

// reaches reports whether a load with that peak depends on one number of the vector.
// A factor matters only to the steps that are larger than the size of the factor before it.
func reaches(peak engine.Peak, m *servermodel.Model, index int) bool {
	before, batchFactors := index-len(terms), len(m.BatchFactors)-1
	switch {
	case before < 0:
		return true
	case before < batchFactors:
		return peak.Streams > servermodel.BatchSize(before)
	}
	return peak.StepTokens > servermodel.PrefillSize(before-batchFactors)
}

// withFactors gives the model factors as far as the loads reach.
func withFactors(m servermodel.Model, reach results.Extent) servermodel.Model {
	extend := func(factors []float64, sizeOf func(int) int, most int) []float64 {
		factors = slices.Clone(factors)
		for sizeOf(len(factors)-1) < most {
			factors = append(factors, factors[len(factors)-1])
		}
		return factors
	}
	const mostTokens = 16384
	m.BatchFactors = extend(m.BatchFactors, servermodel.BatchSize, reach.Streams)
	m.PrefillFactors = extend(m.PrefillFactors, servermodel.PrefillSize, min(reach.StepTokens, mostTokens))
	return m
}

// firstGuess reads the scale of the server off its lightest loads. The other terms start in usual proportions to that.
func firstGuess(all []*Observation) servermodel.Model {
	step, firstToken := math.Inf(1), math.Inf(1)
	for _, o := range all {
		rough := o.outline()
		step, firstToken = min(step, rough.itl), min(firstToken, rough.ttft)
	}
	step *= tokensPerStep(all)
	var perToken []float64
	for _, o := range all {
		if o.traffic.Requests[len(o.traffic.Requests)-1].Reusable == 0 {
			prompt, _ := o.Lengths()
			perToken = append(perToken, PerPromptToken(o.outline().ttft, firstToken, prompt))
		}
	}
	prefill := step / 50
	if perToken != nil {
		slices.Sort(perToken)
		prefill = perToken[len(perToken)/8] // most have a queue in them
	}
	return servermodel.Model{
		Step: step, PerSequence: min(step/3, max(step/300, 2*prefill)), PerContext: prefill / 700, Overlap: 0.1,
		Prefill: prefill, Attention: prefill / 15_000, PrefillStep: step / 20, FreeTokens: max(1, step/prefill/10),
		Overhead: max(firstToken-step, firstToken/10) / 2, OverheadPerToken: min(0.002, prefill/10),
		OverheadJitter: 0.12, IdleOverhead: firstToken / 10, Lag: step / 20, LagSteps: 0.1,
		Intake: min(firstToken/50, 0.5), Experts: step / 15, HalfExperts: 24, Knee: 1,
		TokensPerStep: tokensPerStep(all), TemplateTokens: templateTokens(all),
		BatchFactors: []float64{1}, PrefillFactors: []float64{1},
	}
}

// PerPromptToken is about the time for a prompt token, from one TTFT and the shortest that was seen.
// Most of the shortest is taken to be overhead, but never more than most of this one.
func PerPromptToken(ttft, shortest, prompt float64) float64 {
	const most = 0.8
	return (ttft - most*min(shortest, ttft)) / max(prompt, 1)
}

// tokensPerStep is the tokens in a chunk, where each chunk holds several.
// It is the least of the quietest loads, since a busy server also joins chunks on their way out.
func tokensPerStep(all []*Observation) float64 {
	least := math.Inf(1)
	for _, o := range all {
		replies, tokens := 0, 0
		for _, a := range o.actual {
			if a.Last > 0 && a.First > 0 {
				replies, tokens = replies+1, tokens+a.Made
			}
		}
		const enough = 30
		if tokens-replies >= enough && o.chunks > replies {
			least = min(least, float64(tokens-replies)/float64(o.chunks-replies))
		}
	}
	const several = 1.25
	if least < several || math.IsInf(least, 1) {
		return 1
	}
	return least
}

// templateTokens is what the server usually had cached of a prompt that shared nothing on purpose.
func templateTokens(all []*Observation) int {
	var counts []float64
	for _, o := range all {
		counts = append(counts, o.cachedByChance...)
	}
	return int(median(counts))
}
