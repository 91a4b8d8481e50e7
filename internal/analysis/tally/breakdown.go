package tally

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Breakdown says where the requests' time went. It is inferred from how they overlapped, and so
// needs nothing from the server, nor any order of service. Times are sums, in milliseconds.
type Breakdown struct {
	// Requests counts those that had output, and those that were given up while they queued.
	Requests int
	// TTFT is split into the wait for the client's cap, for a slot and for the model to
	// load, and the time that the prompt would have taken alone. The rest is contention.
	TTFT, Held, Queue, Cold, Prefill float64
	// ReportedLoad is what the server itself put down to loading.
	ReportedLoad float64
	// Waited counts the requests that queued for a slot, and NeverStarted those of them that got none.
	Waited, NeverStarted, ColdStarts int
	// HeldUp are the requests that started far later than any of that explains.
	HeldUp Delays
	// Decode is from the first token to the last.
	Decode float64
	// Paused are the replies that stopped for longer than reading other prompts explains.
	Paused Delays
	// MeanBatch is the number of streams that a decoding one ran with, itself included.
	MeanBatch float64
	// Streams is the most that decoded at once.
	Streams int
	// AloneITL is the mean ITL of requests that had the server to themselves; 0 if none had.
	AloneITL float64
	// Speeds is set if the replies fall into a fast and a slow group.
	Speeds *Speeds
}

// Delays sums up the requests that lost time in one way. Times are in milliseconds.
type Delays struct {
	Count        int
	Sum, Longest float64
}

func (d *Delays) add(ms float64) {
	d.Count++
	d.Sum += ms
	d.Longest = max(d.Longest, ms)
}

// timing is what the breakdown needs of one request. Times are in milliseconds.
type timing struct {
	sent, first, last float64 // without output, first and last are when it was given up
	load, prefill     float64 // by the server's own account
	itl, longestGap   float64
	chunks            int
	promptTokens      float64 // those that were not cached
	// idleTTFT is what it would have taken on an idle server.
	idleTTFT float64
}

func (t timing) ttft() float64 { return t.first - t.sent }

// breakdownCounter works on a batch of records at a time, so that its memory is bounded.
type breakdownCounter struct {
	// warmLoad is what a warm request reports as loading. It is set if the model was in use just before the batch.
	warmLoad *float64

	sums    Breakdown
	pending []timing
	// quickest are the earlier requests that show an idle server's TTFT. In a long backlog, a whole batch has none.
	quickest []timing
	// With n streams decoding, these are the integrals of n and of n² over time.
	streamTime, squaredStreamTime float64
	aloneCount, aloneITLSum       float64
}

const batchSize = 16384

func (c *breakdownCounter) add(r *stats.Record) {
	givenUp := r.Unfinished() || r.FailedAs(stats.KindStalled) && r.First == nil
	if r.NoStream || r.Audio != "" || !givenUp && (!r.Answered() || r.First == nil) {
		return
	}
	t := timing{
		sent: (r.Due + r.Held).Ms(), first: cmp.Or(r.First, &r.End).Ms(), last: r.End.Ms(), chunks: r.Chunks,
		load: r.Server.Load.Ms(), prefill: r.Server.Prefill.Ms(), promptTokens: float64(max(1, r.AskedPrompt)),
	}
	if r.PromptTokens != nil {
		cached := *cmp.Or(r.CachedTokens, new(0))
		t.promptTokens = float64(max(1, *r.PromptTokens-cached))
	}
	if r.First != nil {
		t.chunks = max(1, t.chunks)
		gap, _ := r.LongestGap()
		// a stream that has gone silent is not decoding
		t.last = min(t.last, cmp.Or(r.Last, r.First).Ms()+2*gap.Ms()+longDelay)
		c.sums.Held += r.Held.Ms()
		c.sums.TTFT += r.Held.Ms()
	}
	if !givenUp {
		itl, _ := r.ITL()
		gap, _ := r.LongestGap()
		t.last, t.itl, t.longestGap = r.Last.Ms(), itl.Ms(), gap.Ms()
	}
	c.pending = append(c.pending, t)
	if len(c.pending) == batchSize {
		c.flush()
	}
}

// follow is for requests that came after others, and so may never have met an idle server.
func (c *breakdownCounter) follow(first []*stats.Record) {
	var earlier breakdownCounter
	for _, r := range first {
		earlier.add(r)
	}
	c.quickest = setIdleTTFTs(earlier.pending, earlier.quickest)
	c.warmLoad = cmp.Or(c.warmLoad, new(math.Inf(1)))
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

// flush splits the time of each pending request.
func (c *breakdownCounter) flush() {
	all := c.pending
	c.pending = c.pending[:0]
	if len(all) == 0 {
		return
	}
	slices.SortFunc(all, func(a, b timing) int { return cmp.Compare(a.sent, b.sent) })
	c.quickest = setIdleTTFTs(all, c.quickest)
	inFlight := countOverTime(all, func(t timing) (from, to float64) { return t.sent, t.last })
	decoding := countOverTime(all, func(t timing) (from, to float64) { return t.first, t.last })
	c.countStreams(decoding)
	inService := countOverTime(all, func(t timing) (from, to float64) { return t.first - t.idleTTFT, t.last })
	// Prompts that are read together take longer than alone, so a full server may seem half full.
	busy := inService.integral(func(n int) float64 { return indicator(2*n >= c.sums.Streams) })
	// Decoding leaves out the slots that are reading a prompt, and service includes time on the network,
	// so either will do.
	hasSlots := fullWhileWaiting(all, inFlight, decoding, c.sums.Streams) ||
		fullWhileWaiting(all, inFlight, inService, c.sums.Streams)
	loads := newLoadFinder(all, c.warmLoad)
	c.warmLoad = &loads.leastLoad

	sums := &c.sums
	longestPrefill := slices.MaxFunc(all, func(a, b timing) int { return cmp.Compare(a.idleTTFT, b.idleTTFT) }).idleTTFT
	loadedAt := math.Inf(-1)
	for i, t := range all {
		ahead := i - inFlight.endedBy(t.sent)
		excess := t.ttft() - t.idleTTFT
		var queue, cold float64
		switch {
		case loads.waitedForModel(i):
			cold = min(t.ttft(), max(t.load, excess))
			loadedAt = t.sent + cold
			sums.ColdStarts++
		case t.sent < loadedAt: // it came while the model was being loaded for another
			cold = min(excess, loadedAt-t.sent)
			sums.ColdStarts++
		}
		if hasSlots && ahead >= sums.Streams {
			queue = busy.between(t.sent+cold, t.sent+excess)
		}
		waited := queue > t.ttft()/10
		if t.chunks == 0 && !waited {
			continue // it was cancelled too soon to tell anything
		}
		sums.Requests++
		sums.TTFT += t.ttft()
		sums.Queue += queue
		sums.Cold += cold
		sums.ReportedLoad += t.load
		if waited {
			sums.Waited++
		}
		if t.chunks == 0 {
			sums.NeverStarted++
			continue
		}
		sums.Decode += t.last - t.first
		// That is how long the server might take to read the prompts of all its slots.
		crowdedPrefill := longestPrefill * float64(min(ahead+2, sums.Streams+1))
		heldUp := excess - queue - cold
		if heldUp > longDelay+crowdedPrefill && t.prefill < t.ttft()/2 {
			sums.HeldUp.add(heldUp)
		} else {
			heldUp = 0
		}
		const timesUsual = 10 // a slow server's ordinary gaps are no pauses
		if t.chunks > 2 && t.longestGap > longDelay+longestPrefill*float64(sums.Streams) &&
			t.longestGap > timesUsual*t.usualGap() {
			sums.Paused.add(t.longestGap)
		}
		if ahead > 0 {
			sums.Prefill += min(t.idleTTFT, t.ttft()-cold)
			continue
		}
		sums.Prefill += t.ttft() - cold - heldUp
		stayedAlone := i+1 == len(all) || all[i+1].sent >= t.last
		if stayedAlone && t.itl > 0 {
			c.aloneCount++
			c.aloneITLSum += t.itl
		}
	}
	sums.Speeds = cmp.Or(sums.Speeds, findSpeeds(all, inFlight))
}

// longDelay is the milliseconds beyond which a delay is no longer put down to noise.
const longDelay = 300

// usualGap is the mean gap between chunks, without the longest. It needs three chunks.
func (t timing) usualGap() float64 { return (t.last - t.first - t.longestGap) / float64(t.chunks-2) }

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// fullWhileWaiting reports whether the server served about as many as it ever did, for as long as others waited.
// One with no limit, whose TTFT merely varies, also has requests that wait while others are served,
// but their number wanders.
func fullWhileWaiting(all []timing, inFlight, inService overlap, streams int) bool {
	served := inService.integral(func(n int) float64 { return float64(n) })
	squared := inService.integral(func(n int) float64 { return float64(n * n) })
	var sum, squares float64
	for i, t := range all {
		ahead := i - inFlight.endedBy(t.sent)
		if ahead >= streams {
			sum += served.between(t.sent, t.first-t.idleTTFT)
			squares += squared.between(t.sent, t.first-t.idleTTFT)
		}
	}
	const nearlyFull = 0.7
	return squares >= nearlyFull*float64(inService.peak())*sum
}

// countStreams finds how many streams decoded at once.
func (c *breakdownCounter) countStreams(decoding overlap) {
	for n, elapsed := range decoding.stretches {
		c.streamTime += float64(n) * elapsed
		c.squaredStreamTime += float64(n*n) * elapsed
	}
	c.sums.Streams = max(c.sums.Streams, decoding.peak())
}

// setIdleTTFTs gives each request that had output its TTFT on an idle server: no more than that
// of any longer prompt, nor than that of any shorter one scaled up to its length.
// The earlier requests count too. It returns those of them all that set such a bound: at most one of each length.
func setIdleTTFTs(all, earlier []timing) (quickest []timing) {
	var byLength []*timing
	for i := range earlier {
		byLength = append(byLength, &earlier[i])
	}
	for i := range all {
		if all[i].chunks > 0 {
			byLength = append(byLength, &all[i])
		}
	}
	slices.SortFunc(byLength, func(a, b *timing) int {
		return cmp.Or(cmp.Compare(a.promptTokens, b.promptTokens), cmp.Compare(a.ttft(), b.ttft()))
	})
	setsBound := make([]bool, len(byLength))
	perToken := math.Inf(1)
	for i, t := range byLength {
		if own := t.ttft() / t.promptTokens; own < perToken {
			perToken, setsBound[i] = own, true
		}
		t.idleTTFT = perToken * t.promptTokens
	}
	quickestLonger := math.Inf(1)
	for i, t := range slices.Backward(byLength) {
		quickestOfLength := i == 0 || byLength[i-1].promptTokens < t.promptTokens
		if quickestOfLength && t.ttft() < quickestLonger {
			quickestLonger, setsBound[i] = t.ttft(), true
		}
		t.idleTTFT = min(t.idleTTFT, quickestLonger)
		if setsBound[i] {
			quickest = append(quickest, *t)
		}
	}
	return quickest
}
