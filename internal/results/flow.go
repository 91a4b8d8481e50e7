package results

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Flow says where the successful requests' time went, from how they overlapped. Times are sums, in milliseconds.
type Flow struct {
	Requests int
	// TTFT is split into the wait for the client's cap, for a slot and for the model to
	// load, and the time that the prompt would have taken alone. The rest is contention.
	TTFT, Held, Queue, Cold, Prefill float64
	Waited, ColdStarts               int
	// Decode is first to last, and Together the mean number of streams that a decoding one ran with, itself included.
	Decode, Together float64
	// Streams is the most that decoded at once.
	Streams int
	// AloneITL is the mean ITL of requests that had the server to themselves; 0 if none had.
	AloneITL float64
}

type passage struct {
	sent, first, last float64
	load, prefill     float64 // by the server's own account
	prompt, itl       float64
}

// flowCounter works on a chunk of records at a time, so that its memory is bounded.
type flowCounter struct {
	Flow
	chunk          []passage
	pairs, streams float64 // time integrals of n² and n, for n streams decoding
	alone          spreadOf
}

type spreadOf struct{ n, sum float64 }

const chunkSize = 16384

func (c *flowCounter) add(r *stats.Record) {
	if r.Outcome != stats.OK || r.First == nil || r.Last == nil {
		return
	}
	p := passage{sent: (r.Due + r.Held).Ms(), first: r.First.Ms(), last: r.Last.Ms(), load: r.Server.Load.Ms(), prefill: r.Server.Prefill.Ms(), prompt: 1}
	if r.PromptTokens != nil {
		p.prompt = float64(max(1, *r.PromptTokens-*cmp.Or(r.CachedTokens, new(0))))
	}
	if itl, ok := r.ITL(); ok {
		p.itl = itl.Ms()
	}
	c.Held += r.Held.Ms()
	c.TTFT += (*r.First - r.Due).Ms()
	if c.chunk = append(c.chunk, p); len(c.chunk) == chunkSize {
		c.flush()
	}
}

func (c *flowCounter) result() Flow {
	c.flush()
	f := c.Flow
	if c.streams > 0 {
		f.Together = c.pairs / c.streams
	}
	if c.alone.n > 0 {
		f.AloneITL = c.alone.sum / c.alone.n
	}
	return f
}

func (c *flowCounter) flush() {
	all := c.chunk
	c.chunk = c.chunk[:0]
	slices.SortFunc(all, func(a, b passage) int { return cmp.Compare(a.sent, b.sent) })
	firsts, lasts := make([]float64, len(all)), make([]float64, len(all))
	for i, p := range all {
		firsts[i], lasts[i] = p.first, p.last
	}
	slices.Sort(firsts)
	slices.Sort(lasts)
	c.countStreams(firsts, lasts)

	floors := prefillFloors(all)
	for i, p := range all {
		ttft := p.first - p.sent
		gone, _ := slices.BinarySearch(lasts, p.sent+1e-9)
		ahead := i - gone
		var queue, cold float64
		// A model is unloaded only when idle, and a slow prefill on a noisy machine is no load.
		rested := ahead <= 0 && (gone == 0 || p.sent-lasts[gone-1] > 250) && p.prefill < ttft/2
		switch excess := ttft - floors[i]; {
		// Ollama reports some milliseconds of loading even when it is warm.
		case p.load > 100 && p.load > ttft/3, rested && excess > 500 && excess > 2*floors[i]:
			cold = min(ttft, max(p.load, excess))
			c.ColdStarts++
		case ahead >= c.Streams: // first come, first served: it starts when enough others have ended
			queue = max(0, min(lasts[i-c.Streams]-p.sent, excess))
		}
		if queue > ttft/10 {
			c.Waited++
		}
		c.Requests, c.Queue, c.Cold, c.Decode = c.Requests+1, c.Queue+queue, c.Cold+cold, c.Decode+p.last-p.first
		if ahead > 0 {
			c.Prefill += min(floors[i], ttft-cold)
			continue
		}
		c.Prefill += ttft - cold
		if p.itl > 0 && (i+1 == len(all) || all[i+1].sent >= p.last) {
			c.alone = spreadOf{c.alone.n + 1, c.alone.sum + p.itl}
		}
	}
}

// countStreams ignores overlaps so brief that they could be a late read.
func (c *flowCounter) countStreams(firsts, lasts []float64) {
	var held []float64 // the time for which so many decoded
	var at, busy float64
	for began, ended := 0, 0; ended < len(lasts); {
		n, next := began-ended, lasts[ended]
		if began < len(firsts) && firsts[began] <= next {
			next, began = firsts[began], began+1
		} else {
			ended++
		}
		if held = append(held, make([]float64, max(0, n+1-len(held)))...); n > 0 {
			held[n], busy = held[n]+next-at, busy+next-at
			c.streams, c.pairs = c.streams+float64(n)*(next-at), c.pairs+float64(n*n)*(next-at)
		}
		at = next
	}
	c.Streams = max(c.Streams, 1)
	for n, above := len(held)-1, 0.0; n > c.Streams; n-- {
		if above += held[n]; above > busy/200 {
			c.Streams = n
		}
	}
}

// prefillFloors gives each request's TTFT on an idle server: no more than that of any
// longer prompt, nor than that of any shorter one scaled up to its length.
func prefillFloors(all []passage) []float64 {
	order := make([]int, len(all))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(all[a].prompt, all[b].prompt) })
	floors, perToken, least := make([]float64, len(all)), math.Inf(1), math.Inf(1)
	for _, i := range order {
		perToken = min(perToken, (all[i].first-all[i].sent)/all[i].prompt)
		floors[i] = perToken * all[i].prompt
	}
	for _, i := range slices.Backward(order) {
		least = min(least, all[i].first-all[i].sent)
		floors[i] = min(floors[i], least)
	}
	return floors
}
