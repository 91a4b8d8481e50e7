package incidents

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/loadtest/loadtest/pkg/stats"
)

// This file learns from a batch of requests how long a first output usually takes.

const never = stats.Time(math.MaxInt64)

type usualWaits struct {
	closedLoop bool
	// itl is the median.
	itl stats.Time
	// atOnce is how many prompts the server is known to read at a time, without their delaying each other.
	atOnce float64
	kinds  map[requestKind]*kindWaits
	// longReads are the times in which the server took long over a prompt, while another reply was under way.
	longReads []span
}

// kindWaits are in seconds, for a request of the median size.
type kindWaits struct {
	fresh, unseen float64 // the median size

	all []float64
	// alone are of the requests that came to an idle server.
	alone []float64
	// unqueued count from when the last reply before had ended. A slot was free by then, so they hold no queue.
	unqueued []float64
}

func newUsualWaits(requests []request, closedLoop bool) *usualWaits {
	u := &usualWaits{closedLoop: closedLoop, atOnce: 1, kinds: map[requestKind]*kindWaits{}}
	var served []*request
	var ends []stats.Time
	var itls []float64
	fresh, unseen := map[requestKind][]float64{}, map[requestKind][]float64{}
	for i := range requests {
		if q := &requests[i]; q.hadOutput && q.blind.length() == 0 {
			served, ends = append(served, q), append(ends, q.last)
			fresh[q.kind], unseen[q.kind] = append(fresh[q.kind], q.fresh), append(unseen[q.kind], q.unseen)
			if q.itl > 0 {
				itls = append(itls, q.itl.Seconds())
			}
		}
	}
	u.itl = timeOf(median(itls))
	for kind := range fresh {
		u.kinds[kind] = &kindWaits{fresh: median(fresh[kind]), unseen: median(unseen[kind])}
	}

	slices.Sort(ends)
	slices.SortFunc(served, func(a, b *request) int { return cmp.Compare(a.sent, b.sent) })
	var busyUntil stats.Time
	for _, q := range served {
		k := u.kinds[q.kind]
		size := k.size(q.fresh, q.unseen)
		k.all = append(k.all, q.wait().length().Seconds()/size)
		if q.sent >= busyUntil && !q.kind.inOnePiece {
			k.alone = append(k.alone, k.all[len(k.all)-1])
		}
		busyUntil = max(busyUntil, q.last)

		const sameStep = second / 200 // replies that end with one step do not arrive at quite the same time
		began := q.sent
		if before := sort.Search(len(ends), func(i int) bool { return ends[i] > q.first-sameStep }); before > 0 {
			began = max(began, ends[before-1])
		}
		k.unqueued = append(k.unqueued, (q.first-began).Seconds()/size)
		if read := (span{began, q.first}); read.length() >= 2*ShortestPause && !q.kind.inOnePiece {
			u.longReads = append(u.longReads, read)
		}
	}
	u.longReads = duringReplies(u.longReads, served)
	var reading float64
	for _, k := range u.kinds {
		slices.Sort(k.all)
		slices.Sort(k.alone)
		slices.Sort(k.unqueued)
		reading += quantile(k.unqueued, 0.5) * float64(len(k.unqueued))
	}
	if reading > 0 {
		u.atOnce = max(1, reading/(busyUntil-served[0].sent).Seconds())
	}
	return u
}

// duringReplies keeps the times that lie between the first and the last output of one of the requests.
func duringReplies(times []span, requests []*request) (kept []span) {
	slices.SortFunc(times, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	requests = slices.SortedFunc(slices.Values(requests), func(a, b *request) int {
		return cmp.Compare(a.first, b.first)
	})
	var streamsUntil stats.Time
	for _, t := range times {
		for ; len(requests) > 0 && requests[0].first <= t.from; requests = requests[1:] {
			streamsUntil = max(streamsUntil, requests[0].last)
		}
		if streamsUntil >= t.to {
			kept = append(kept, t)
		}
	}
	return kept
}

// silentShare is the most of a long prompt's time for which the other replies usually stand still. It is 1 if the
// server reads a prompt in one step, or if that is not known, and less with chunked prefill.
func (u *usualWaits) silentShare(silences []span, within span) float64 {
	var shares []float64
	for _, read := range u.longReads {
		if read.from < within.from || read.to > within.to {
			continue
		}
		longest := ShortestPause // a shorter one would not be on record
		i := sort.Search(len(silences), func(i int) bool { return silences[i].to > read.from })
		for ; i < len(silences) && silences[i].from < read.to; i++ {
			longest = max(longest, min(silences[i].to, read.to)-max(silences[i].from, read.from))
		}
		shares = append(shares, longest.Seconds()/read.length().Seconds())
	}
	if len(shares) < fewestWaits {
		return 1
	}
	slices.Sort(shares)
	return quantile(shares, 0.7)
}

// size is how many times as long as the median request's this one's wait may be. A smaller one may take as long.
func (k *kindWaits) size(prompt, unseen float64) float64 {
	return max(1, prompt/k.fresh, unseen/k.unseen)
}

// fewestWaits are needed to know what is usual.
const fewestWaits = 5

// longestWait is the most that a request can wait in a silence by chance, with so many in flight.
func (u *usualWaits) longestWait(q *request, inFlight int) stats.Time {
	k := u.kinds[q.kind]
	if k == nil || len(k.all) < fewestWaits {
		return never
	}
	limit := upperLimit(k.all)
	// Those waits may be mostly a queue's, and then these two say more.
	const crowd, manyWaits = 8, 100
	switch {
	case q.kind.inOnePiece && inFlight >= crowd && len(k.unqueued) >= manyWaits:
		// These are the times between replies, whose tail is no longer than an exponential's.
		const timesP95 = 9
		limit = min(limit, timesP95*quantile(k.unqueued, 0.95))
	case len(k.alone) >= 4*fewestWaits:
		limit = min(limit, upperLimit(k.alone))
	case u.closedLoop || inFlight >= crowd:
		limit = min(limit, upperLimit(k.unqueued))
	}
	return timeOf(limit * k.size(q.prompt, q.unseen))
}

// upperLimit is far out in the tail of sorted waits. A lognormal wait passes it less than once in 10,000.
func upperLimit(sorted []float64) float64 {
	const margin, spreads = 2.5, 4.5
	usual := max(quantile(sorted, 0.5), 1e-6)
	return margin * usual * math.Pow(quantile(sorted, 0.8)/usual, spreads)
}

// prefill is how long the server usually works on a request before its first output. It is 0 if that is not known.
func (u *usualWaits) prefill(q *request) stats.Time {
	k := u.kinds[q.kind]
	if k == nil {
		return 0
	}
	return timeOf(quantile(k.unqueued, 0.7) * k.size(q.prompt, q.unseen))
}

func timeOf(seconds float64) stats.Time {
	const longest = 1e6 // so that sums of them cannot overflow
	return stats.Time(min(seconds, longest) * float64(second))
}

// quantile is 0 for no values.
func quantile(sorted []float64, share float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(share*float64(len(sorted)-1))]
}

// median sorts the values.
func median(values []float64) float64 {
	slices.Sort(values)
	return quantile(values, 0.5)
}
