package results

import (
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Signs are counts and figures that show whether the headline ones can be trusted.
type Signs struct {
	// Of successful requests:
	NoUsage, Short, Cut int
	// Long counts those that ran past their token limit.
	Long int
	// InBlocks counts those that came in blocks, and still have an ITL.
	InBlocks int
	// NoITL counts, by how their tokens were withheld, those whose pace cannot be known.
	NoITL map[string]int
	// Buffered counts those whose chunks came faster than any model decodes.
	Buffered int
	// StrayCached counts cached tokens, beyond the chat template, in prompts that were meant to be new.
	StrayCached int
	// MayBeCached counts the prompt tokens that the cache was meant to supply, or could by chance.
	MayBeCached int
	// Held counts the requests that waited for the cap, and LongestHeld the longest wait.
	Held        int
	LongestHeld stats.Time
	// OwnLag is the send lag that no cap explains.
	OwnLag stats.Summary
	// LaterTTFT leaves out the first request of each closed-loop worker.
	LaterTTFT stats.Summary
	// Censored is the lowest printed percentile that requests without a latency could move, or 0.
	Censored float64
	Flow     Flow
}

type signCounter struct {
	method *Method
	load   Load
	Signs
	flow              flowCounter
	missing           int
	ownLag, laterTTFT stats.Histogram
}

func (c *signCounter) add(r *stats.Record) {
	c.flow.add(r)
	if lag, ok := r.SendLag(); ok {
		c.ownLag.Add(lag - r.Held)
	}
	if r.Held > 0 {
		c.Held++
		c.LongestHeld = max(c.LongestHeld, r.Held)
	}
	if r.Outcome != stats.OK {
		c.missing++
		return
	}
	count := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	count(&c.NoUsage, r.NoUsage)
	count(&c.Short, r.OutputTokens < r.AskedOutput*9/10)
	count(&c.Cut, r.PromptCut)
	itl, timed := r.ITL()
	count(&c.Long, r.AskedOutput > 0 && r.OutputTokens-max(0, r.HiddenTokens) > r.AskedOutput*11/10+3)
	count(&c.InBlocks, timed && r.Withheld == client.WithheldBlocks)
	// A record of an earlier release has no mark for a buffered reply.
	count(&c.Buffered, r.Withheld == client.WithheldBuffered || timed && r.Chunks >= 4 && itl.Ms() < 0.05)
	if !timed && r.Withheld != "" && r.Withheld != client.WithheldBuffered {
		if c.NoITL == nil {
			c.NoITL = map[string]int{}
		}
		c.NoITL[r.Withheld]++
	}
	// Random prompts share their first word or two by chance.
	const chance = 8
	if r.CachedTokens != nil && !r.Shared {
		c.StrayCached += max(0, *r.CachedTokens-c.method.TemplateTokens-chance)
	}
	if r.PromptTokens != nil && r.Shared {
		c.MayBeCached += *r.PromptTokens
	} else {
		c.MayBeCached += c.method.TemplateTokens + chance
	}
	if ttft, ok := r.TTFT(); ok && c.load.Mode == Closed && c.load.Concurrency != nil && r.Seq >= *c.load.Concurrency {
		c.laterTTFT.Add(ttft)
	}
}

func (c *signCounter) result(a *stats.Accumulator) Signs {
	s := c.Signs
	s.Flow = c.flow.result()
	s.OwnLag, s.LaterTTFT = c.ownLag.Summary(), c.laterTTFT.Summary()
	for _, p := range []float64{99, 95, 50} {
		if c.moves(&a.TTFT, p) || c.moves(&a.E2E, p) {
			s.Censored = p
		}
	}
	return s
}

// moves reports whether a percentile would rise by over 5% if the missing requests were the slowest.
func (c *signCounter) moves(h *stats.Histogram, p float64) bool {
	now, ok := h.Percentile(p)
	if !ok || c.missing == 0 {
		return false
	}
	shifted := p * float64(h.Count()+c.missing) / float64(h.Count())
	then, _ := h.Percentile(shifted)
	return shifted > 100 || then > now+now/20
}
