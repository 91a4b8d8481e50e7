package engine

import (
	"cmp"
	"math"
	"slices"
)

// This file decides which requests a step serves.

// readPrompts spends the step's budget on the prompts under way, and then on those that wait, in order of arrival.
// It returns the tokens, and the sum of their places in their prompts.
func (e *Engine) readPrompts(now float64) (tokens int, positions float64) {
	budget := cmp.Or(e.model.TokenBudget, math.MaxInt)
	if !e.model.PrefillFirst {
		budget -= len(e.decoding)
	}
	for i := 0; tokens < budget; i++ {
		if i == len(e.prefilling) && !e.admit(now) {
			break
		}
		r := e.prefilling[i]
		chunk := min(r.toRead-r.read, budget-tokens)
		tokens += chunk
		positions += float64(chunk) * (float64(r.read) + float64(chunk)/2)
		r.read += chunk
	}
	return tokens, positions
}

// admit gives a slot to the first request in the queue, if it can have one.
func (e *Engine) admit(now float64) bool {
	if len(e.waiting) == 0 {
		return false
	}
	r := e.waiting[0]
	tooLate := e.lastStep > 0 && e.Streams() > 0 && r.queued+e.lag(e.lastStep) > now
	if tooLate || !e.hasRoomFor(r) {
		return false
	}
	e.waiting[0], e.waiting = nil, e.waiting[1:]
	if r.made == 0 {
		r.Started, r.Cached = now, e.cache.use(r)
	}
	e.admitted++
	r.state, r.order, r.read = prefilling, e.admitted, r.Cached
	e.reserved += float64(r.toRead)
	e.shared += r.sharedTokens()
	e.prefilling = append(e.prefilling, r)
	return true
}

func (e *Engine) lag(step float64) float64 { return e.model.Lag + e.model.LagSteps*step }

// hasRoomFor always lets a lone request in, so that one larger than the KV cache cannot block the queue for good.
func (e *Engine) hasRoomFor(r *Request) bool {
	m := &e.model
	if m.Slots > 0 && e.Streams() >= m.Slots {
		return false
	}
	return m.KVTokens == 0 || e.Streams() == 0 || e.HeldTokens()+e.growth()+float64(r.toRead) < float64(m.KVTokens)
}

// makeRoom preempts the newest requests until the others can each grow by a step.
// They go to the front of the queue, and must read again all that they held.
func (e *Engine) makeRoom() {
	limit := float64(e.model.KVTokens)
	for limit > 0 && len(e.decoding) > 1 && e.HeldTokens()+e.growth() > limit {
		r := slices.MaxFunc(e.decoding, func(a, b *Request) int { return cmp.Compare(a.order, b.order) })
		e.stopDecoding(r)
		r.state, r.toRead = waiting, r.Prompt+r.made
		e.waiting = slices.Insert(e.waiting, 0, r)
	}
}
