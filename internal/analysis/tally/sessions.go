package tally

import (
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Reuse sets what prompts had in common with earlier ones against what the server had cached, over the successful
// requests for which the first is known.
type Reuse struct {
	// These are tokens.
	Prompt, Reusable int
	// Replies are those of the reusable that were only generated, and are not held against a server.
	Replies int
	// Lost requests found clearly less in the cache than they could have, and Kept ones the rest of those that had
	// something to find. Both need the server's counts of cached tokens.
	Lost, Kept Reusing
}

// Reusing is a set of requests. TTFT is their sum, in milliseconds. Missed reusable tokens were not cached.
type Reusing struct {
	Requests, Missed int
	TTFT             float64
}

// MeanTTFT is in milliseconds.
func (r Reusing) MeanTTFT() float64 { return r.TTFT / float64(r.Requests) }

type sessionCounter struct {
	Reuse
	started, finished int
	// tokenSeconds adds up the sessions' own tokens, each for as long as it was held. common is what they share.
	tokenSeconds float64
	// seconds adds up the time of their requests and pauses.
	seconds float64
	common  int
}

func (c *sessionCounter) add(r *stats.Record) {
	if r.Opens {
		c.started++
	}
	if r.Closes {
		c.finished++
	}
	if r.Outcome != stats.OK || r.Reusable == nil || r.PromptTokens == nil {
		return
	}
	reusable := *r.Reusable
	c.Prompt += *r.PromptTokens
	c.Reusable += reusable
	c.Replies += r.ReusableReply
	c.common = max(c.common, r.Common)
	c.tokenSeconds += float64(max(0, reusable-r.Common)) * r.Pause.Seconds()
	c.tokenSeconds += float64(*r.PromptTokens+r.OutputTokens-r.Common) * (r.End - r.Due).Seconds()
	c.seconds += (r.Pause + r.End - r.Due).Seconds()

	// Caches hold whole blocks, of up to so many tokens.
	reusable -= r.ReusableReply
	const largestBlock, clearly = 128, 0.1
	slack := max(largestBlock, int(clearly*float64(reusable)))
	if r.CachedTokens == nil || reusable <= slack {
		return
	}
	set, missed := &c.Kept, max(0, reusable-*r.CachedTokens)
	if missed > slack {
		set = &c.Lost
	}
	ttft, _ := r.TTFT()
	set.Requests, set.Missed, set.TTFT = set.Requests+1, set.Missed+missed, set.TTFT+ttft.Ms()
}

// result is nil if the level had no sessions. It lasted so many seconds.
func (c *sessionCounter) result(load results.Load, seconds float64) *results.Sessions {
	if c.started == 0 {
		return nil
	}
	s := &results.Sessions{Started: c.started, Finished: c.finished}
	// The pauses that the level's end cut off are in no record, but the number of sessions is known.
	if load.Trace != nil && load.Trace.Sessions > 0 {
		seconds = min(seconds, c.seconds/float64(load.Trace.Sessions))
	}
	if c.Prompt > 0 && seconds > 0 {
		s.HeldTokens = new(c.tokenSeconds/seconds + float64(c.common))
	}
	return s
}
