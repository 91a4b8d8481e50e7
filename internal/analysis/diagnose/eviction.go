package diagnose

import (
	"fmt"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Evicted tokens add to those that had to be read anyway. With the first share they are worth naming, and with the
// second they explain a queue too.
const someEvicted, muchEvicted = 0.2, 0.5

// eviction looks for a prefix cache that held well less than an endless one would have.
func (r *examination) eviction(leastAdded float64) (_ results.Diagnosis, ok bool) {
	const (
		// Of all prompt tokens so many must have been missed.
		leastMissed = 0.02
		// The server's metrics also count what is lost to the size of its blocks.
		leastMissedByMetrics = 0.15
	)
	reuse, reusable := r.Evidence.Reuse, value(r.Lengths.ReusableShare)
	cached, witness := r.Lengths.CachedShare, ""
	missed := share(reuse.Lost.Missed, reuse.Prompt)
	isWellShort := missed >= leastMissed && reuse.Lost.Requests >= fewestRecurring
	if cached == nil && r.Server != nil && r.Server.PrefixHits != nil {
		cached, witness = r.Server.PrefixHits, ", by its metrics"
		missed = reusable - share(reuse.Replies, reuse.Prompt) - *cached
		isWellShort = missed >= leastMissedByMetrics
	}
	// A server that never has a prompt cached has nothing to evict.
	hasCache := r.method.PrefixCache || value(cached) > 0 || value(r.lightest.Lengths.CachedShare) > 0
	if !hasCache || !isWellShort || missed < leastAdded*(1-reusable) {
		return results.Diagnosis{}, false
	}

	text := fmt.Sprintf("%s of prompt tokens had been sent before, but the server had only %s in its cache%s.",
		human.Percent(reusable), human.Percent(*cached), witness)
	if r.Sessions != nil && r.Sessions.HeldTokens != nil {
		held := human.Round(*r.Sessions.HeldTokens, 2)
		text += fmt.Sprintf(" The sessions held about %s tokens at a time.", human.Number(held))
	}
	switch lost, kept := reuse.Lost, reuse.Kept; {
	case lost.Requests > 0 && kept.Requests > 0 && lost.MeanTTFT() > kept.MeanTTFT(): // a queue can hide it
		text += fmt.Sprintf(" %s found their history gone, and had a mean TTFT of %s, against %s with it cached.",
			human.Counted(lost.Requests, "request"), human.Ms(lost.MeanTTFT()), human.Ms(kept.MeanTTFT()))
	default:
		text += fmt.Sprintf(" So it read %s times as many tokens as it had to, and the mean TTFT was %s.",
			human.Number(human.Round((1-*cached)/max(1-reusable, 0.001), 2)), human.MaybeMs(r.TTFT.Mean))
	}
	return found(results.CauseEviction,
		"%s Give it more KV cache or fewer sessions; behind a router, keep each session on one replica.", text), true
}
