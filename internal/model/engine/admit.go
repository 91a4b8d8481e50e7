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
	tooLate := e.lastStep > 0 && e.Streams() > 0 && r.Queued+e.lag(e.lastStep) > now
	if tooLate || !e.hasSpaceFor(r) {
		return false
	}
	e.waiting[0], e.waiting = nil, e.waiting[1:]
	r.read = e.cachedTokens(r)
	if r.order == 0 {
		r.Started, r.Cached = now, r.read
	}
	e.admitted++
	r.state, r.order, r.claim = prefilling, e.admitted, e.claimOf(r)
	e.reserved += float64(r.toRead)
	e.claimed += r.claim
	e.prefilling = append(e.prefilling, r)
	e.cache.hold(r)
	e.evict()
	return true
}

func (e *Engine) lag(step float64) float64 { return e.model.Lag + e.model.LagSteps*step }

// cachedTokens are those that a request need not read. The last is always read, since it yields the next token.
func (e *Engine) cachedTokens(r *Request) int {
	if !e.cache.enabled {
		return 0
	}
	cached, _ := e.cache.match(r)
	cached = max(cached-cached%max(e.model.CacheBlock, 1), e.model.TemplateTokens)
	if r.order == 0 {
		cached = max(cached, r.Reusable)
	}
	return max(0, min(cached, r.toRead-1))
}

// MostReserved is the most tokens of a reply that space is reserved for: SGLang's CLIP_MAX_NEW_TOKENS.
const MostReserved = 4096

// claimOf is the KV cache that must be free for a request to be let in.
func (e *Engine) claimOf(r *Request) int {
	if !e.model.ReservesReplies {
		return r.toRead
	}
	return r.toRead + min(r.Output-r.made, MostReserved)
}

// hasSpaceFor always lets a lone request in, so that one larger than the KV cache cannot block the queue for good.
func (e *Engine) hasSpaceFor(r *Request) bool {
	m := &e.model
	if m.Slots > 0 && e.Streams() >= m.Slots {
		return false
	}
	if m.KVTokens == 0 || e.Streams() == 0 {
		return true
	}
	taken := max(e.HeldTokens()+e.growth(), float64(e.claimed-e.cache.shared))
	lacking := taken + float64(e.claimOf(r)-m.KVTokens)
	if lacking < 0 {
		return true
	}
	_, inUse := e.cache.match(r)
	return lacking < float64(inUse)
}

// preempt puts the newest requests back at the front of the queue, until the others can each grow by a step.
// They must read again whatever the cache has lost of them by then.
func (e *Engine) preempt() {
	limit := float64(e.model.KVTokens)
	for limit > 0 && e.Streams() > 1 && len(e.decoding) > 0 && e.HeldTokens()+e.growth() > limit {
		var r *Request
		if len(e.prefilling) > 0 {
			r = e.prefilling[len(e.prefilling)-1]
		} else {
			r = slices.MaxFunc(e.decoding, func(a, b *Request) int { return cmp.Compare(a.order, b.order) })
		}
		e.vacate(r, true)
		r.state, r.toRead = waiting, r.Prompt+r.made
		e.waiting = slices.Insert(e.waiting, 0, r)
		e.Preemptions++
	}
}

// vacate takes a request's slot and its part of the KV cache.
func (e *Engine) vacate(r *Request, resumes bool) {
	computed := r.read
	if r.state == prefilling {
		e.prefilling = slices.DeleteFunc(e.prefilling, func(other *Request) bool { return other == r })
		e.reserved -= float64(r.toRead)
	} else {
		e.stopDecoding(r)
		computed = r.Prompt + r.made
	}
	e.claimed -= r.claim
	e.cache.release(r, computed, resumes)
}

// evict leaves the prefix cache only the space that no running request needs.
func (e *Engine) evict() {
	free := e.model.CacheTokens
	if e.model.KVTokens > 0 {
		free = min(free, e.model.KVTokens-int(e.HeldTokens()))
	}
	e.cache.evict(free)
}
