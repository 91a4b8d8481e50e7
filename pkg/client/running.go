package client

import "time"

// runningCount follows the count of output tokens, on a server that sends it with every chunk.
type runningCount struct {
	first, last     int
	firstAt, roseAt time.Time
	// before and beforeAt are the count and its time before the latest rise.
	before   int
	beforeAt time.Time
	// broken says that the numbers are no running total: they fell, or an output came without one.
	broken bool
	// outputs counts the output chunks, and repeats those on which the count stood still.
	outputs, repeats int
}

func (r *runningCount) add(c count, isOutput bool, at time.Time) {
	if isOutput {
		r.outputs++
		r.broken = r.broken || c.n == 0 || c.n < r.last
		if c.n == r.last {
			r.repeats++
		}
	}
	if c.n <= r.last {
		return
	}
	if r.first == 0 {
		r.first, r.firstAt = c.n, at
	}
	r.before, r.beforeAt = r.last, r.roseAt
	r.last, r.roseAt = c.n, at
}

func (r *runningCount) usable(total int) bool {
	if r.broken || r.last != total || 2*r.repeats >= r.outputs || !r.roseAt.After(r.firstAt) {
		return false
	}
	// Some servers add hidden reasoning to the last count only. It then leaps, with no time for so many tokens.
	if leap := r.last - r.before; leap > largestStep && r.before > r.first {
		step := r.beforeAt.Sub(r.firstAt) / time.Duration(r.before-r.first)
		return steps(r.roseAt.Sub(r.beforeAt), step) >= float64(leap)/leeway
	}
	return true
}
