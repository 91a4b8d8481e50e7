package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// This file finds the limits and the switches of a server. They change its figures in jumps, so each value is tried in turn.

// evidence is the fall in the loss that it takes to believe in a limit.
const evidence = 4

// extent is the most that the observations ask of a model.
func (p *problem) extent(m *servermodel.Model) (most results.Extent) {
	for _, o := range p.observations {
		e := fleet.ExtentOf(&o.traffic, new(o.play(m)))
		most = results.Extent{
			PromptTokens: max(most.PromptTokens, e.PromptTokens), Context: max(most.Context, e.Context),
			HeldTokens: max(most.HeldTokens, e.HeldTokens), Streams: max(most.Streams, e.Streams), StepTokens: max(most.StepTokens, e.StepTokens),
		}
	}
	return most
}

// seen is the same, but with the streams that were counted, where there are records to count them in.
func (p *problem) seen(m *servermodel.Model) results.Extent {
	e := p.extent(m)
	streams, _ := p.witnessed()
	e.Streams = cmp.Or(streams, e.Streams)
	return e
}

// witnessed is the most requests that were seen to stream at once, and the tokens that they held. No limit is below these.
func (p *problem) witnessed() (streams, tokens int) {
	for _, o := range p.observations {
		s, t := o.Peak()
		streams, tokens = max(streams, s), max(tokens, t)
	}
	return streams, tokens
}

// implied is the same for a table, as means, by Little's law.
func (p *problem) implied() (streams, tokens float64) {
	for _, o := range p.observations {
		prompt, output := o.Lengths()
		n := o.Measured[results.RequestRate] * o.Measured[results.ITLP50] / 1000 * output
		streams, tokens = max(streams, n), max(tokens, n*(prompt+output/2))
	}
	return streams, tokens
}

// choose sets a limit to the best of the values, or to none unless that one is better by the evidence.
func (p *problem) choose(m *servermodel.Model, limit *int, values []int, evidence float64) {
	*limit = 0
	best, least := 0, p.loss(m)-evidence
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if *limit = value; p.ctx.Err() == nil {
			if l := p.loss(m); l < least {
				best, least = value, l
			}
		}
	}
	*limit = best
}

// ladder lists values from low to below high, each so many times the last.
func ladder(low, high, ratio float64) (values []int) {
	for v := max(low, 1); v < high; v *= ratio {
		values = append(values, int(math.Round(v)))
	}
	return values
}

// chooseLimits sets those that the server did not tell. It reports whether any changed.
func (p *problem) chooseLimits(m *servermodel.Model, told results.Limits) bool {
	before := *m
	unlimited := *m
	unlimited.Slots, unlimited.KVTokens, unlimited.TokenBudget = told.Slots.Value, told.KVTokens.Value, told.TokenBudget.Value
	most := p.extent(&unlimited)
	streams, tokens := p.witnessed()
	meanStreams, meanTokens := p.implied()

	if told.Slots.Basis == "" {
		values := []int{streams}
		if streams == 0 { // people set round numbers
			values = slices.Concat(ladder(1, 8, 1.25), ladder(8, 1e5, 2), ladder(10, 1e5, 2), ladder(12, 1e5, 2), []int{int(meanStreams + 1)})
			values = slices.DeleteFunc(values, func(n int) bool {
				return float64(n) < 0.6*meanStreams || meanStreams > 0 && float64(n) > 3*meanStreams+2
			})
		}
		// Records that show a queue behind a full batch are evidence enough.
		needed := float64(evidence)
		if slices.ContainsFunc(p.observations, func(o *Observation) bool { s, _ := o.Peak(); return s == streams && o.queued(streams) }) {
			needed = 0
		}
		p.choose(m, &m.Slots, slices.DeleteFunc(values, func(n int) bool { return n >= most.Streams }), needed)
	}
	if told.KVTokens.Basis == "" {
		least := cmp.Or(float64(tokens), 0.7*meanTokens, float64(most.Context))
		values := ladder(max(least, float64(most.Context)), min(3*least, float64(most.HeldTokens)), 1.15)
		if tokens > 0 && !slices.ContainsFunc(p.observations, func(o *Observation) bool { return o.heldBack(streams) }) {
			values = nil
		}
		p.choose(m, &m.KVTokens, values, evidence)
	}
	if told.TokenBudget.Basis == "" {
		p.choose(m, &m.TokenBudget, slices.DeleteFunc(ladder(64, 1<<16, 2), func(n int) bool { return n >= most.StepTokens || n <= streams }), evidence)
	}
	if told.PrefixCache.Basis == "" && p.reusesPrefixes() {
		p.choose(m, &m.CacheTokens, []int{servermodel.BigCache}, evidence)
	}
	return m.Slots != before.Slots || m.KVTokens != before.KVTokens || m.TokenBudget != before.TokenBudget || m.CacheTokens != before.CacheTokens
}

func (p *problem) reusesPrefixes() bool {
	return slices.ContainsFunc(p.observations, func(o *Observation) bool {
		last := o.traffic.Requests[len(o.traffic.Requests)-1]
		return 4*last.Reusable > last.Prompt
	})
}

// trust sets the limits that the server told, but for those that it was seen to exceed, as replicas behind one address would.
func (p *problem) trust(m *servermodel.Model, told results.Limits) results.Limits {
	streams, tokens := p.witnessed()
	if streams > told.Slots.Value {
		told.Slots = results.Limit{}
	}
	if tokens > told.KVTokens.Value && !p.reusesPrefixes() || tokens > 2*told.KVTokens.Value {
		told.KVTokens = results.Limit{}
	}
	m.Slots, m.KVTokens, m.TokenBudget = cmp.Or(told.Slots.Value, m.Slots), cmp.Or(told.KVTokens.Value, m.KVTokens), cmp.Or(told.TokenBudget.Value, m.TokenBudget)
	if told.PrefixCache.Basis != "" {
		m.CacheTokens = told.PrefixCache.Value * servermodel.BigCache
	}
	return told
}

// describeLimits says how each is known.
func (p *problem) describeLimits(m *servermodel.Model, told results.Limits, seen results.Extent) results.Limits {
	describe := func(told results.Limit, value, seen int) results.Limit {
		if value > 0 {
			return cmp.Or(told, results.Limit{Value: value, Basis: results.Measured})
		}
		return results.Limit{Value: seen, Basis: results.Unreached}
	}
	l := results.Limits{
		Slots: describe(told.Slots, m.Slots, seen.Streams), KVTokens: describe(told.KVTokens, m.KVTokens, seen.HeldTokens),
		TokenBudget: describe(told.TokenBudget, m.TokenBudget, seen.StepTokens), PrefixCache: cmp.Or(told.PrefixCache, results.Limit{Basis: results.Unreached}),
	}
	if told.PrefixCache.Basis == "" && p.reusesPrefixes() {
		l.PrefixCache = results.Limit{Value: min(m.CacheTokens, 1), Basis: results.Measured}
	}
	return l
}
