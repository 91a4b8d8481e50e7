//go:build linux && (amd64 || arm64)

package client

import (
	"sync/atomic"
	"time"
)

// This file decides when a poller may look only once a tick.
//
// A read that joins two chunks has only the later one's time, and a late read delays a closed loop's next request.
// So ticks are kept for when neither can move a figure: many streams, none of them fast, and long replies.

const (
	tick = time.Millisecond
	// Chunks that come closer together than this could soon be joined.
	// A few do at the end of any reply, so it takes a run of them.
	quickGap, quickRun = 4 * tick, 8
	// A reply of fewer reads is short. One of more lasts over 100 ticks, so a tick at its end is under 1% of it.
	fewestReads = 32
	// Ticks put up with one short reply in so many.
	repliesPerShort = 10
	// With fewer reads in a tick, there is little to save.
	leastReadsInTick = 3

	window = 100 * time.Millisecond
	// offTime is how long ticks stay off after a sign against them.
	offTime = time.Second
)

// tickPolicy decides by what a poller has seen in the present window.
type tickPolicy struct {
	// These two are also counted from other goroutines.
	replies, shortReplies atomic.Int64

	reads           int
	sawFast         bool
	began, offUntil time.Time
	ticking         bool
}

// mayTick is asked before each wait.
func (p *tickPolicy) mayTick(now time.Time) bool {
	if p.sawFast {
		p.sawFast, p.ticking, p.offUntil = false, false, now.Add(offTime)
	}
	elapsed := now.Sub(p.began)
	if elapsed < window {
		return p.ticking
	}
	replies, short := p.replies.Swap(0), p.shortReplies.Swap(0)
	if repliesPerShort*short > replies {
		p.offUntil = now.Add(offTime)
	}
	p.ticking = now.After(p.offUntil) && int64(p.reads) >= leastReadsInTick*int64(elapsed/tick)
	p.began, p.reads = now, 0
	return p.ticking
}

// replyReads is how one socket's reply arrives.
type replyReads struct {
	last         int64
	reads, quick int
}

func (r *replyReads) add(stamp int64, p *tickPolicy) {
	r.reads++
	p.reads++
	r.quick++
	if time.Duration(stamp-r.last) >= quickGap {
		r.quick = 0
	}
	r.last = stamp
	// Where the kernel gives no times, every read seems quick, and that is right: it must then be made at once.
	p.sawFast = p.sawFast || r.quick >= quickRun
}

func (r *replyReads) endReply(p *tickPolicy) {
	p.replies.Add(1)
	if r.reads < fewestReads {
		p.shortReplies.Add(1)
	}
	*r = replyReads{}
}
