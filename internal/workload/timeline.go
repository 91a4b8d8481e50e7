package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// This file works out where a session would be at a given time, so that it can be joined partway through.

// timeline has when each request of a session would start and end, counted from the session's start.
type timeline []interval

type interval struct{ start, end time.Duration }

// timelineOf takes each request to last the typical time or, if that is 0, as long as it did when it was recorded.
func timelineOf(requests []session.Request, typical time.Duration) timeline {
	t := make(timeline, len(requests))
	for i, r := range requests {
		var ready time.Duration
		for _, before := range r.After {
			ready = max(ready, t[before].end)
		}
		t[i].start = ready + r.Pause
		t[i].end = t[i].start + cmp.Or(typical, r.Took)
	}
	return t
}

func (t timeline) end() (end time.Duration) {
	for _, request := range t {
		end = max(end, request.end)
	}
	return end
}

func (t timeline) lastStart() (start time.Duration) {
	for _, request := range t {
		start = max(start, request.start)
	}
	return start
}

// wait is what a turn waits for: the replies of other turns, and then a pause.
type wait struct {
	after []int
	pause time.Duration
}

// waitsWithout gives the wait of each request that is sent, with the requests numbered as those alone.
// Whatever waited for one that is left out waits for the same as that did, and for its pause too.
func waitsWithout(requests []session.Request, leftOut []bool) (waits []wait) {
	// passedOn has, for each request, what those that follow it must wait for.
	passedOn := make([]wait, len(requests))
	for i, r := range requests {
		var own wait
		for _, before := range r.After {
			own.after = append(own.after, passedOn[before].after...)
			own.pause = max(own.pause, passedOn[before].pause)
		}
		slices.Sort(own.after)
		own.after = slices.Compact(own.after)
		own.pause += r.Pause
		if leftOut[i] {
			passedOn[i] = own
			continue
		}
		passedOn[i] = wait{after: []int{len(waits)}}
		waits = append(waits, own)
	}
	return waits
}

// joinAt returns the requests as they stand at an instant of the timeline, and marks those that began before it.
func joinAt(requests []session.Request, t timeline, instant time.Duration) (_ []session.Request, past []bool) {
	requests, past = slices.Clone(requests), make([]bool, len(requests))
	for i := range requests {
		r := &requests[i]
		past[i] = t[i].start < instant
		r.After = slices.DeleteFunc(slices.Clone(r.After), func(before int) bool { return past[before] })
		if len(r.After) == 0 {
			r.Pause = max(0, t[i].start-instant)
		}
	}
	return requests, past
}

// history picks the past requests that a server in service would still have a use for: of those that end in a block
// that is asked for again, the latest.
func history(requests []session.Request, past []bool) (picked []int) {
	needed := map[uint64]bool{}
	for i, r := range requests {
		for _, b := range r.Blocks {
			needed[b.ID] = needed[b.ID] || !past[i]
		}
	}
	for i, r := range slices.Backward(requests) {
		if !past[i] || !slices.ContainsFunc(r.Blocks, func(b session.Block) bool { return needed[b.ID] }) {
			continue
		}
		picked = append(picked, i)
		for _, b := range r.Blocks {
			needed[b.ID] = false
		}
	}
	return picked
}
