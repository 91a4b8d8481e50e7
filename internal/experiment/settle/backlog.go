package settle

import (
	"math"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Backlog is what is known of the queue.
type Backlog int

// The states of the backlog.
const (
	Unsure Backlog = iota
	Steady
	Growing
)

// trend follows the time that requests spend in the system, as the means of 8 to 16 batches of neighbours.
type trend struct {
	requests int
	origin   stats.Time
	batches  []batch
	perBatch int
}

// batch holds sums over neighbouring requests, in seconds.
type batch struct {
	n                     int
	latency, squares, due float64
}

func (b batch) meanLatency() float64 { return b.latency / float64(b.n) }
func (b batch) meanDue() float64     { return b.due / float64(b.n) }

func (b batch) variance() float64 {
	return max(0, b.squares/float64(b.n)-b.meanLatency()*b.meanLatency())
}

func (b batch) plus(o batch) batch {
	return batch{b.n + o.n, b.latency + o.latency, b.squares + o.squares, b.due + o.due}
}

const fewestBatches = 8

// add takes records in due order.
func (t *trend) add(r *stats.Record) {
	if t.requests == 0 {
		t.origin, t.perBatch = r.Due, 1
	}
	if t.requests%t.perBatch == 0 {
		if len(t.batches) == 2*fewestBatches {
			for i := range fewestBatches {
				t.batches[i] = t.batches[2*i].plus(t.batches[2*i+1])
			}
			t.batches = t.batches[:fewestBatches]
			t.perBatch *= 2
		}
		t.batches = append(t.batches, batch{})
	}
	latency := (r.End - r.Due).Seconds()
	last := &t.batches[len(t.batches)-1]
	*last = last.plus(batch{1, latency, latency * latency, (r.Due - t.origin).Seconds()})
	t.requests++
}

// backlog looks at how the time in the system moves. In overload it rises by
// (load / capacity − 1) seconds each second, however generous the SLO is.
func (t *trend) backlog(open bool) Backlog {
	if t.requests < 4*fewestBatches {
		return Unsure
	}
	full := t.batches[:t.requests/t.perBatch]
	// The first quarter is the ramp-up, in which a batching server slows down without any backlog.
	watched := full[len(full)/4:]
	early, late := watched[0], watched[len(watched)-1]
	span := late.meanDue() - early.meanDue()
	if !open { // a closed loop has no backlog, and only needs time to fill
		if late.meanDue() >= 2*late.meanLatency() {
			return Steady
		}
		return Unsure
	}

	low, high, variance := math.Inf(1), 0.0, 0.0
	for _, b := range watched {
		low, high = min(low, b.meanLatency()), max(high, b.meanLatency())
		variance += b.variance() / float64(len(watched))
	}
	const (
		drift     = 0.02 // a steady queue stays within this share of the time watched
		lifetimes = 4    // the level must have lasted this many requests' time
	)
	// A queue exactly at capacity wanders like a random walk, by about √(2n) requests.
	n := float64(t.requests) * 3 / 4
	wander := math.Sqrt(2*n) * span / n
	// Replies of varied length move a batch's mean without any queue, and far, being skewed.
	sampling := math.Sqrt(2 * variance / float64(t.perBatch-1))
	const wanderDeviations, samplingDeviations = 2.5, 5
	noise := math.Hypot(wanderDeviations*wander, samplingDeviations*sampling)
	switch {
	case late.meanDue() >= lifetimes*late.meanLatency() && high-low <= drift*span:
		return Steady
	case late.meanDue() >= lifetimes*full[0].meanLatency() && late.meanLatency()-early.meanLatency() > noise:
		return Growing
	}
	return Unsure
}
