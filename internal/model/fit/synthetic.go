package fit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/measured"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
)

// This file makes up the requests of a level of which only the load and the figures are known.

// fromFigures simulates only as much of a long level as its figures need, and a short one several times over.
func fromFigures(l *measured.Level) *Observation {
	o := &Observation{Name: fmt.Sprintf("%s, %s in, %s out", l.Load, l.Prompt, l.Output), Load: &l.Load, Measured: l.Figures, failed: l.Failed}
	for _, key := range slices.Sorted(maps.Keys(l.Figures)) {
		// An open loop's throughput only repeats its rate.
		if !key.IsThroughput() || l.Load.Mode == results.Closed {
			o.keys = append(o.keys, key)
		}
	}

	// These are in seconds, and rough.
	ttft := cmp.Or(l.Figures[results.TTFTP50], l.Figures[results.TTFTMean]) / 1000
	decoding := cmp.Or(l.Figures[results.ITLP50], l.Figures[results.ITLMean], 20) * l.Output.Mean() / 1000
	e2e := cmp.Or(l.Figures[results.E2EP50]/1000, l.Figures[results.E2EMean]/1000, ttft+decoding)
	var rate float64
	if l.Load.Mode == results.Open {
		rate = *l.Load.Rate
	} else {
		rate = cmp.Or(l.Figures[results.RequestRate], float64(*l.Load.Concurrency)/e2e)
	}
	inFlight := rate * e2e

	const usualSeconds, most = 300, 8000
	sent := rate * cmp.Or(l.Limit.Duration.Seconds(), usualSeconds)
	if l.Load.Mode == results.Closed {
		inFlight = float64(*l.Load.Concurrency)
		sent += inFlight
	}
	if n := float64(l.Limit.Requests); n > 0 && (l.Limit.Duration == 0 || n < sent) {
		sent = n
	}
	o.requests = int(min(max(sent, 1), 1e9))

	enough := 400.0
	if l.Load.Mode == results.Open && l.Arrivals.String() != "even" {
		enough = 1500
	}
	// Where an open loop's requests mostly wait, the queue may have been growing, and then the level's length matters.
	steady := l.Load.Mode == results.Closed || ttft < e2e/2 || l.Output.Mean() < 8
	count, rounds := o.requests, 1
	switch needed := min(enough+5*inFlight, most); {
	case steady && sent > needed:
		count = int(needed)
		o.counted = make([]bool, count)
		for i := min(int(2*inFlight), count/3); i < count-min(int(inFlight), count/3); i++ {
			o.counted[i] = true
		}
	case sent > most:
		count = most
	case l.Load.Mode == results.Open:
		rounds = int(math.Ceil(enough / float64(count)))
	case sent > 4*inFlight:
		count = max(count, int(enough))
	}
	makeUp(l, &o.traffic, count, rounds, 1000*e2e)
	return o
}

// makeUp gives the load so many rounds of requests, far enough apart not to meet.
func makeUp(l *measured.Level, load *fleet.Load, count, rounds int, e2e float64) {
	rng := rand.New(rand.NewPCG(1, uint64(count)))
	prompts, outputs := evenSample(l.Prompt, count*rounds, rng), evenSample(l.Output, count*rounds, rng)
	for i := range prompts {
		load.Requests = append(load.Requests, fleet.Request{Prompt: prompts[i], Output: outputs[i]})
	}
	if l.Load.Mode == results.Closed {
		load.Users = *l.Load.Concurrency
		load.Stagger = min(1, 1000/float64(load.Users))
		return
	}
	load.Cap = *cmp.Or(l.Load.Concurrency, new(0))
	next, last := 0, 0.0
	for due := range l.Arrivals.Schedule(1, 1) {
		last = due.Seconds()
		if next == len(load.Requests) {
			break
		}
		load.Requests[next].Due = last
		next++
	}
	// The schedule is stretched to the exact rate, since a few percent of chance would be taken for the server's speed.
	scale := 1000 / *l.Load.Rate * float64(next) / last
	gap := 4*e2e + 1000*float64(count) / *l.Load.Rate
	for i := range load.Requests {
		load.Requests[i].Due = load.Requests[i].Due*scale + float64(i/count)*gap
	}
}

// evenSample draws lengths that lie evenly over their distribution, in random order.
func evenSample(length workload.Length, n int, rng *rand.Rand) []int {
	const oversample = 8
	many := make([]int, oversample*n)
	for i := range many {
		many[i] = length.Draw(rng)
	}
	slices.Sort(many)
	sample := make([]int, n)
	for i, place := range rng.Perm(n) {
		sample[i] = many[oversample*place+oversample/2]
	}
	return sample
}
