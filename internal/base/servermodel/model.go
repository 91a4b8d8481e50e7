// Package servermodel is the few numbers that describe a continuous-batching server, and what a step costs by them.
//
// A fit saves them, and the simulator and predictions run on them. All times are in milliseconds.
package servermodel

import (
	"errors"
	"math"
	"math/bits"
	"reflect"
	"slices"
)

// Model describes one replica. A limit of 0 is no limit.
type Model struct {
	// Step is the time of a step for one request, and PerSequence is added by each further one that decodes.
	Step        float64 `json:"step_ms"`
	PerSequence float64 `json:"per_sequence_ms"`
	// BatchFactors multiply those two at 1, 2, 4, 8… requests, since no real engine is quite linear.
	BatchFactors []float64 `json:"batch_factors,omitempty"`
	// PerContext is added by each token that the decoding requests hold.
	PerContext float64 `json:"per_context_token_ms"`

	// Prefill is the time for a prompt token, and Attention is added to it by each token before it.
	Prefill   float64 `json:"prefill_token_ms"`
	Attention float64 `json:"attention_token_ms"`
	// PrefillStep is added to any step that has prompt tokens.
	PrefillStep float64 `json:"prefill_step_ms"`
	// FreeTokens are about how many prompt tokens cost next to nothing, while a step is still bound by memory.
	FreeTokens float64 `json:"free_tokens"`
	// PrefillFirst says that a step with prompt tokens decodes nothing.
	PrefillFirst bool `json:"prefill_first"`
	// TokensPerStep is over 1 with speculative decoding. 0 stands for 1.
	TokensPerStep float64 `json:"tokens_per_step"`

	// Overhead and OverheadPerToken come before a request queues: HTTP, the template and the tokenizer.
	Overhead         float64 `json:"overhead_ms"`
	OverheadPerToken float64 `json:"overhead_token_ms"`
	// IdleOverhead is added for a request that comes long after the last, when the code and the connections on its way have gone cold.
	IdleOverhead float64 `json:"idle_overhead_ms"`
	// A busy engine plans ahead. To join a step, a request must come Lag and LagSteps before it.
	Lag      float64 `json:"admission_lag_ms"`
	LagSteps float64 `json:"admission_lag_steps"`

	// These are relative standard deviations: of one step, of the speed from second to second, and of the overhead.
	Jitter         float64 `json:"step_jitter"`
	Drift          float64 `json:"speed_jitter"`
	OverheadJitter float64 `json:"overhead_jitter"`

	Slots int `json:"slots"`
	// TokenBudget is the most tokens in a step. A longer prompt is read in chunks.
	TokenBudget int `json:"token_budget"`
	KVTokens    int `json:"kv_tokens"`
	// CacheTokens is the size of the prefix cache, and 0 if there is none.
	CacheTokens int `json:"prefix_cache_tokens"`
}

// DecodeCost is the time of a step in which so many requests decode, before what they hold is counted.
func (m *Model) DecodeCost(sequences int) float64 {
	sequences = max(sequences, 1)
	cost := m.Step + m.PerSequence*float64(sequences-1)
	below, last := bits.Len(uint(sequences))-1, len(m.BatchFactors)-1
	if last < 0 {
		return cost
	} else if below >= last {
		return cost * m.BatchFactors[last]
	}
	along := float64(sequences)/float64(int(1)<<below) - 1
	return cost * (m.BatchFactors[below]*(1-along) + m.BatchFactors[below+1]*along)
}

// PrefillCost is what prompt tokens add to a step. positions is the sum of their places in their prompts.
func (m *Model) PrefillCost(tokens int, positions float64) float64 {
	if tokens == 0 {
		return 0
	}
	// A hyperbola is flat at first, and then rises by one for each token.
	n := float64(tokens)
	paid := math.Sqrt(n*n+m.FreeTokens*m.FreeTokens) - m.FreeTokens
	return m.PrefillStep + m.Prefill*paid + m.Attention*positions
}

// OverheadOf is the time before a request queues. idle is the time since the request before, and noise a standard normal number.
func (m *Model) OverheadOf(promptTokens int, idle, noise float64) float64 {
	const halfCold = 500
	return (m.Overhead+m.IdleOverhead*idle/(idle+halfCold))*math.Exp(m.OverheadJitter*noise) + m.OverheadPerToken*float64(promptTokens)
}

// Slowed is the same server with every step so many times as long.
func (m Model) Slowed(factor float64) Model {
	for _, cost := range []*float64{&m.Step, &m.PerSequence, &m.PerContext, &m.Prefill, &m.Attention, &m.PrefillStep} {
		*cost *= factor
	}
	return m
}

// Validate finds numbers that no fit gives, and on which a simulation would not end.
func (m *Model) Validate() error {
	const most = 1e12
	fields := reflect.ValueOf(*m)
	for i := range fields.NumField() {
		f := fields.Field(i)
		if f.CanFloat() && !(f.Float() >= 0 && f.Float() < most) || f.CanInt() && (f.Int() < 0 || f.Int() > most) {
			return errors.New(fields.Type().Field(i).Tag.Get("json") + " is negative or too large")
		}
	}
	switch {
	case m.Step < 1e-4:
		return errors.New("step_ms is missing or zero")
	case max(m.Jitter, m.Drift, m.OverheadJitter) > 5:
		return errors.New("a jitter is over 5")
	case slices.ContainsFunc(m.BatchFactors, func(f float64) bool { return f < 1e-3 || f > 1e3 }):
		return errors.New("batch_factors are not between 0.001 and 1000")
	}
	return nil
}
