package tally

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Breakdown says where the successful requests' time went. It is inferred from how they
// overlapped, and so needs nothing from the server. Times are sums, in milliseconds.
type Breakdown struct {
	Requests int
	// TTFT is split into the wait for the client's cap, for a slot and for the model to
	// load, and the time that the prompt would have taken alone. The rest is contention.
	TTFT, Held, Queue, Cold, Prefill float64
	// Waited counts the requests that queued for a slot.
	Waited, ColdStarts int
	// Decode is from the first token to the last.
	Decode float64
	// MeanBatch is the number of streams that a decoding one ran with, itself included.
	MeanBatch float64
	// Streams is the most that decoded at once.
	Streams int
	// AloneITL is the mean ITL of requests that had the server to themselves; 0 if none had.
	AloneITL float64
}

// timing is what the breakdown needs of one request. Times are in milliseconds.
type timing struct {
	sent, first, last float64
	load, prefill     float64 // by the server's own account
	itl               float64
	promptTokens      float64 // those that were not cached
}

func (t timing) ttft() float64 { return t.first - t.sent }

// breakdownCounter works on a batch of records at a time, so that its memory is bounded.
type breakdownCounter struct {
	sums    Breakdown
	pending []timing
	// With n streams decoding, these are the integrals of n and of n² over time.
	streamTime, squaredStreamTime float64
	aloneCount, aloneITLSum       float64
}

const batchSize = 16384

func (c *breakdownCounter) add(r *stats.Record) {
	if r.Outcome != stats.OK || r.First == nil || r.Last == nil {
		return
	}
	t := timing{
		sent: (r.Due + r.Held).Ms(), first: r.First.Ms(), last: r.Last.Ms(),
		load: r.Server.Load.Ms(), prefill: r.Server.Prefill.Ms(), promptTokens: 1,
	}
	if r.PromptTokens != nil {
		cached := *cmp.Or(r.CachedTokens, new(0))
		t.promptTokens = float64(max(1, *r.PromptTokens-cached))
	}
	if itl, ok := r.ITL(); ok {
		t.itl = itl.Ms()
	}
	c.sums.Held += r.Held.Ms()
	c.sums.TTFT += (*r.First - r.Due).Ms()
	c.pending = append(c.pending, t)
	if len(c.pending) == batchSize {
		c.flush()
	}
}

func (c *breakdownCounter) result() Breakdown {
	c.flush()
	b := c.sums
	if c.streamTime > 0 {
		b.MeanBatch = c.squaredStreamTime / c.streamTime
	}
	if c.aloneCount > 0 {
		b.AloneITL = c.aloneITLSum / c.aloneCount
	}
	return b
}

// flush splits the TTFT of each pending request. It assumes first come, first served:
// with s slots, a request starts when all but s − 1 of those sent before it have ended.
func (c *breakdownCounter) flush() {
	all := c.pending
	c.pending = c.pending[:0]
	slices.SortFunc(all, func(a, b timing) int { return cmp.Compare(a.sent, b.sent) })
	firsts, lasts := make([]float64, len(all)), make([]float64, len(all))
	for i, t := range all {
		firsts[i], lasts[i] = t.first, t.last
	}
	slices.Sort(firsts)
	slices.Sort(lasts)
	c.countStreams(firsts, lasts)

	idleTTFT := idleTTFTs(all)
	sums := &c.sums
	for i, t := range all {
		ended, _ := slices.BinarySearch(lasts, t.sent+1e-9)
		ahead := i - ended
		excess := t.ttft() - idleTTFT[i]
		// A model is unloaded only when idle.
		wasIdle := ahead <= 0 && (ended == 0 || t.sent-lasts[ended-1] > 250)

		var queue, cold float64
		if t.loadedModel(wasIdle, idleTTFT[i]) {
			cold = min(t.ttft(), max(t.load, excess))
			sums.ColdStarts++
		} else if ahead >= sums.Streams {
			slotFreed := lasts[i-sums.Streams]
			queue = max(0, min(slotFreed-t.sent, excess))
		}
		if queue > t.ttft()/10 {
			sums.Waited++
		}
		sums.Requests++
		sums.Queue += queue
		sums.Cold += cold
		sums.Decode += t.last - t.first
		if ahead > 0 {
			sums.Prefill += min(idleTTFT[i], t.ttft()-cold)
			continue
		}
		sums.Prefill += t.ttft() - cold
		if stayedAlone := i+1 == len(all) || all[i+1].sent >= t.last; stayedAlone && t.itl > 0 {
			c.aloneCount++
			c.aloneITLSum += t.itl
		}
	}
}

// loadedModel reports whether the request had to wait for the model to be loaded.
func (t timing) loadedModel(wasIdle bool, idleTTFT float64) bool {
	// Ollama reports some milliseconds of loading even when it is warm.
	if t.load > 100 && t.load > t.ttft()/3 {
		return true
	}
	excess := t.ttft() - idleTTFT
	slowPrefill := t.prefill >= t.ttft()/2 // as on a noisy machine, which is no load
	return wasIdle && !slowPrefill && excess > 500 && excess > 2*idleTTFT
}

// countStreams sweeps over the sorted instants at which streams began and ended.
func (c *breakdownCounter) countStreams(firsts, lasts []float64) {
	var timeWith []float64 // for each n, how long exactly n streams decoded
	var now, busy float64
	for began, ended := 0, 0; ended < len(lasts); {
		n := began - ended
		next := lasts[ended]
		if began < len(firsts) && firsts[began] <= next {
			next = firsts[began]
			began++
		} else {
			ended++
		}
		for len(timeWith) <= n {
			timeWith = append(timeWith, 0)
		}
		if elapsed := next - now; n > 0 {
			timeWith[n] += elapsed
			busy += elapsed
			c.streamTime += float64(n) * elapsed
			c.squaredStreamTime += float64(n*n) * elapsed
		}
		now = next
	}
	// Overlaps that make up under half a percent of the time could be late reads, and are ignored.
	c.sums.Streams = max(c.sums.Streams, 1)
	timeAbove := 0.0
	for n := len(timeWith) - 1; n > c.sums.Streams; n-- {
		timeAbove += timeWith[n]
		if timeAbove > busy/200 {
			c.sums.Streams = n
		}
	}
}

// idleTTFTs gives each request's TTFT on an idle server: no more than that of any
// longer prompt, nor than that of any shorter one scaled up to its length.
func idleTTFTs(all []timing) []float64 {
	byLength := make([]int, len(all))
	for i := range byLength {
		byLength[i] = i
	}
	slices.SortFunc(byLength, func(a, b int) int { return cmp.Compare(all[a].promptTokens, all[b].promptTokens) })

	idle := make([]float64, len(all))
	perToken := math.Inf(1)
	for _, i := range byLength {
		perToken = min(perToken, all[i].ttft()/all[i].promptTokens)
		idle[i] = perToken * all[i].promptTokens
	}
	quickestLonger := math.Inf(1)
	for _, i := range slices.Backward(byLength) {
		quickestLonger = min(quickestLonger, all[i].ttft())
		idle[i] = min(idle[i], quickestLonger)
	}
	return idle
}
