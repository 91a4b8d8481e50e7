package tally

import (
	"slices"
	"sort"
)

// overlap counts how many of a set of intervals cover each instant.
type overlap struct {
	// counts[i] holds from instants[i] until the next.
	instants []float64
	counts   []int
	ends     []float64
}

func countOverTime(all []timing, interval func(timing) (from, to float64)) overlap {
	starts, ends := make([]float64, len(all)), make([]float64, len(all))
	for i, t := range all {
		starts[i], ends[i] = interval(t)
	}
	slices.Sort(starts)
	slices.Sort(ends)
	o := overlap{ends: ends, instants: make([]float64, 0, 2*len(all)), counts: make([]int, 0, 2*len(all))}
	for started, ended := 0, 0; ended < len(ends); {
		next := ends[ended]
		if started < len(starts) && starts[started] <= next {
			next = starts[started]
			started++
		} else {
			ended++
		}
		o.instants = append(o.instants, next)
		o.counts = append(o.counts, max(0, started-ended))
	}
	return o
}

// endedBy counts the intervals that are over at an instant.
func (o overlap) endedBy(instant float64) int { return sort.SearchFloat64s(o.ends, instant+1e-9) }

// stretches yields each count, with how long it held.
func (o overlap) stretches(yield func(count int, lasted float64) bool) {
	for i := 1; i < len(o.instants); i++ {
		if !yield(o.counts[i-1], o.instants[i]-o.instants[i-1]) {
			return
		}
	}
}

// peak is the highest count, and at least 1. Counts that hold only for a moment could be late reads, and are ignored.
func (o overlap) peak() int {
	const momentsInBusyTime = 200
	timeWith := make([]float64, slices.Max(o.counts)+1)
	var busy, timeAbove float64
	for n, lasted := range o.stretches {
		timeWith[n] += lasted
		busy += lasted * indicator(n > 0)
	}
	for n := len(timeWith) - 1; n > 1; n-- {
		timeAbove += timeWith[n]
		if timeAbove > busy/momentsInBusyTime {
			return n
		}
	}
	return 1
}

// integral is that of some function of the count, over time.
type integral struct {
	overlap
	of func(count int) float64
	// upTo has its value at each instant.
	upTo []float64
}

func (o overlap) integral(of func(count int) float64) integral {
	upTo := make([]float64, 1, len(o.instants))
	for count, lasted := range o.stretches {
		upTo = append(upTo, upTo[len(upTo)-1]+of(count)*lasted)
	}
	return integral{o, of, upTo}
}

func (g integral) between(from, to float64) float64 { return max(0, g.at(to)-g.at(from)) }

func (g integral) at(instant float64) float64 {
	i := sort.SearchFloat64s(g.instants, instant) - 1
	if i < 0 {
		return 0
	}
	return g.upTo[i] + g.of(g.counts[i])*(instant-g.instants[i])
}
