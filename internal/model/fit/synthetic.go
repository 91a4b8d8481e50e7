package fit

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/measured"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
)

// This file draws the requests of a level of which only the load and the figures are known.

// synthetic says how those requests stand for the level's.
type synthetic struct {
	// The requests from and up to these are the steady middle. Each of them stands for so many of a longer level's.
	from, to int
	stretch  float64
	// round is the requests of one run of a short level, which is simulated several times over.
	round int
	// duration is the level's in ms, if it was given and is simulated whole.
	duration float64
	counting counting
}

// fromFigures simulates only as much of a long level as its figures need, and a short one several times over.
func fromFigures(name string, l *measured.Level) *Observation {
	o := &Observation{Name: name, Load: &l.Load, Measured: maps.Clone(l.Figures)}
	closed := l.Load.Mode == results.Closed
	rough := outlineOf(l.Figures, &l.Load, l.Output.Mean())
	sent, inFlight := sizeOf(l, rough)
	o.requests = max(1, sent-l.Failed)
	if l.Failed > 0 {
		o.Measured[results.FailedShare] = float64(l.Failed) / float64(o.requests+l.Failed)
	}

	const most = 8000
	enough := 400
	if !closed && l.Arrivals.String() != "even" { // chance bunches arrivals, and needs longer to even out
		enough = 1500
	}
	// Where an open loop's requests mostly wait, the queue may have been growing, and then the level's length matters.
	steady := closed || rough.ttft < rough.e2e/2 || l.Output.Mean() < 8 || l.Failed > 0
	count, rounds := min(sent, most), 1
	if steady {
		count = min(count, enough+5*inFlight)
	}
	if !closed {
		rounds = (enough + count - 1) / count
	}
	o.synthetic = &synthetic{to: count * rounds, stretch: 1, round: count}
	if steady && count < sent {
		s := o.synthetic
		s.from, s.to = min(2*inFlight, count/3), count-min(inFlight, count/3)
		s.stretch = 1 + float64(sent-count)/float64(s.to-s.from)
	}
	drawRequests(l, &o.traffic, count, rounds, rough.e2e)
	if count == sent && rounds == 1 {
		o.synthetic.duration = 1000 * l.Limit.Duration.Seconds()
	}
	o.count(counting{opening: 1, fromSend: l.ClockStartsAtSend})

	for _, key := range slices.Sorted(maps.Keys(l.Figures)) {
		// An open loop's throughput mostly repeats its rate. Where the server fell behind, it is the server's limit.
		const keptUp, fewest = 0.8, 20
		fellBehind := !closed && sent >= fewest && rough.rate < keptUp**l.Load.Rate
		if !key.IsThroughput() || closed || fellBehind {
			o.keys = append(o.keys, key)
		}
	}
	return o
}

// sizeOf gives the requests that a level sent, and about how many were in flight.
func sizeOf(l *measured.Level, rough outline) (sent, inFlight int) {
	const usualSeconds = 300
	seconds := cmp.Or(l.Limit.Duration.Seconds(), usualSeconds)
	var count float64
	if l.Load.Mode == results.Closed {
		inFlight = *l.Load.Concurrency
		count = rough.rate*seconds + float64(inFlight+l.Failed)
	} else {
		inFlight = int(min(rough.rate*rough.e2e/1000, 1e6))
		count = *l.Load.Rate * seconds
	}
	told := float64(l.Limit.Requests + l.Failed)
	if l.Limit.Requests > 0 && (l.Limit.Duration == 0 || told < count) {
		count = told
	}
	return int(min(max(count, 1), 1e9)), inFlight
}

// drawRequests gives the load so many rounds of requests, far enough apart not to meet.
func drawRequests(l *measured.Level, load *fleet.Load, count, rounds int, e2e float64) {
	rng := rand.New(rand.NewPCG(1, uint64(count)))
	prompts, outputs := evenSample(l.Prompt, count*rounds, rng), evenSample(l.Output, count*rounds, rng)
	for i := range prompts {
		if len(l.Sizes) > 0 {
			own := l.Sizes[i%len(l.Sizes)]
			prompts[i], outputs[i] = own.Prompt, own.Output
		}
		load.Requests = append(load.Requests, fleet.Request{Prompt: prompts[i], Output: outputs[i]})
	}
	if l.Load.Mode == results.Closed {
		load.Users = *l.Load.Concurrency
		if !l.StartTogether {
			load.Stagger = min(1, 1000/float64(load.Users))
		}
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
	scale := 1000 / *l.Load.Rate * float64(next) / math.Max(last, 1e-9)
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
