package tally

import (
	"github.com/loadtest/loadtest/internal/analysis/withheld"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Evidence is the counts and figures that show whether the headline ones can be trusted.
type Evidence struct {
	Reuse Reuse
	// Of successful requests:
	NoUsage, Short, Cut       int
	OfferedTools, CalledTools int
	// Long counts those that ran past their token limit.
	Long int
	// InBlocks counts those that came in blocks, and still have an ITL.
	InBlocks int
	// NoITL counts, by how their tokens were withheld, those whose ITL cannot be known.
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
	// UnsurePercentile is the lowest printed percentile that requests without a latency could move, or 0.
	UnsurePercentile float64
	Breakdown        Breakdown
	// Drift is nil unless the server's speed changed beyond noise, at a constant load.
	Drift *Drift
	// StalledInReply counts the stalled requests that had begun to stream.
	StalledInReply int
	// ServerNoise is the standard error of the server's own count of requests in the system.
	ServerNoise float64
}

type evidenceCounter struct {
	method *results.Method
	load   results.Load
	Evidence
	breakdown         breakdownCounter
	drift             driftCounter
	abandoned         abandonCounter
	missing           int
	ownLag, laterTTFT stats.Histogram
}

func (c *evidenceCounter) add(r *stats.Record) {
	c.breakdown.add(r)
	c.drift.add(r)
	c.abandoned.add(r)
	if r.FailedAs(stats.KindStalled) && r.First != nil {
		c.StalledInReply++
	}
	if lag, ok := r.SendLag(); ok {
		c.ownLag.Add(lag - r.Held)
	}
	if r.Held > 0 {
		c.Held++
		c.LongestHeld = max(c.LongestHeld, r.Held)
	}
	if r.Outcome != stats.OK {
		if r.Outcome != stats.Abandoned {
			c.missing++
		}
		return
	}
	count := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	count(&c.NoUsage, r.NoUsage)
	class := c.method.ClassOf(r.Class)
	hasOwnEnd := class.Schema != "" || class.Tools > 0 || r.Check.Question
	uncounted := r.NoStream && r.NoUsage // it has no chunks to count either
	// A length may be off by a tenth, and by a few closing tokens, before it counts as short or long.
	const closingTokens = 3
	shortest, longest := r.AskedOutput*9/10, r.AskedOutput*11/10+closingTokens
	count(&c.Short, r.OutputTokens < shortest && !hasOwnEnd && !uncounted)
	count(&c.OfferedTools, class.Tools > 0)
	count(&c.CalledTools, r.ToolCalls > 0)
	count(&c.Cut, r.PromptCut)
	itl, timed := r.ITL()
	count(&c.Long, r.AskedOutput > 0 && r.OutputTokens-max(0, r.HiddenTokens) > longest)
	count(&c.InBlocks, timed && r.Withheld == withheld.Blocks)
	const fewestChunks, fastestITLMs = 4, 0.05 // no model decodes 20,000 tokens a second for one user
	// A record of an earlier release has no mark for a buffered reply.
	count(&c.Buffered, r.Withheld == withheld.Buffered || timed && r.Chunks >= fewestChunks && itl.Ms() < fastestITLMs)
	if !timed && r.Withheld != "" && r.Withheld != withheld.Buffered {
		if c.NoITL == nil {
			c.NoITL = map[string]int{}
		}
		c.NoITL[r.Withheld]++
	}
	// Random prompts share their first word or two by chance.
	const chance = 8
	alwaysShared := (c.method.TemplateTokens + class.ToolTokens + chance) * max(1, r.Inputs)
	if r.CachedTokens != nil && !r.Shared {
		c.StrayCached += max(0, *r.CachedTokens-alwaysShared)
	}
	if r.PromptTokens != nil && r.Shared {
		c.MayBeCached += *r.PromptTokens
	} else {
		c.MayBeCached += alwaysShared
	}
	ttft, ok := r.TTFT()
	if ok && c.load.Mode == results.Closed && c.load.Concurrency != nil && r.Seq >= *c.load.Concurrency {
		c.laterTTFT.Add(ttft)
	}
}

func (c *evidenceCounter) result(a *stats.Accumulator) Evidence {
	s := c.Evidence
	s.Breakdown = c.breakdown.result()
	s.OwnLag, s.LaterTTFT = c.ownLag.Summary(), c.laterTTFT.Summary()
	for _, p := range []float64{99, 95, 50} {
		if c.moves(&a.TTFT, p) || c.moves(&a.E2E, p) {
			s.UnsurePercentile = p
		}
	}
	return s
}

// moves reports whether a percentile would rise by over 5% if the missing requests were the slowest.
func (c *evidenceCounter) moves(h *stats.Histogram, p float64) bool {
	now, ok := h.Percentile(p)
	if !ok || c.missing == 0 {
		return false
	}
	shifted := p * float64(h.Count()+c.missing) / float64(h.Count())
	then, _ := h.Percentile(shifted)
	return shifted > 100 || then > now+now/20
}

// FinalStall is the seconds after the inner window, if a closed loop's users were stuck for them.
// They made no arrival then, so the window ends early and the steady rates leave the stall out.
func FinalStall(l *results.Level) float64 {
	if l.Load.Mode != results.Closed || l.Little.Window == nil || l.E2E.P95 == nil {
		return 0
	}
	afterWindow := l.Duration - (l.Little.Window[1] - l.Start).Seconds()
	usualDrain := *l.E2E.P95 / 1000
	if afterWindow > 3*usualDrain && afterWindow > max(1, l.Duration/20) {
		return afterWindow
	}
	return 0
}
