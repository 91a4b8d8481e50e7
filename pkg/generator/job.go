// Package generator decides when requests are sent.
//
// [Closed] keeps a number of users busy, so a slow server is offered less load.
// [Open] follows a schedule whatever the server does, as real traffic would.
// Both tell each job when it was due, and latency should be counted from then:
// a sender that falls behind must not hide the queue that it caused.
package generator

import (
	"time"
)

// A Job is one request, built and ready to go.
type Job interface {
	// Send runs the request to its end. held is the part of any delay since
	// due that was spent waiting for [Open.Cap]. A job that returns another,
	// such as the next turn of a conversation or a [Fork], has it run after the pause.
	Send(due time.Time, held time.Duration) (next Job, pause time.Duration)
	// Drop reports that the job fell due but will never be sent.
	Drop(due time.Time)
}

// Func is a job with no follow-up, which ignores being dropped.
type Func func(due time.Time)

// Send calls f.
func (f Func) Send(due time.Time, _ time.Duration) (Job, time.Duration) {
	f(due)
	return nil, 0
}

// Drop does nothing.
func (Func) Drop(time.Time) {}
