package generator

import (
	"context"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// Fork is several jobs that go on side by side, as an agent's sub-agents do. It has ended when they all have.
type Fork []Branch

// Branch is a job of a [Fork], which falls due after its pause.
type Branch struct {
	Job   Job
	Pause time.Duration
}

// Send sends nothing: the generator runs the branches.
func (f Fork) Send(time.Time, time.Duration) (Job, time.Duration) { return f, 0 }

// Drop drops the branches that had no pause to wait for.
func (f Fork) Drop(due time.Time) {
	for _, b := range f {
		if b.Pause == 0 {
			b.Job.Drop(due)
		}
	}
}

// A Builder is a follow-up that is built only shortly before it is due, so that it takes no memory while it waits.
type Builder interface {
	Job
	// Build reports whether the job can be sent.
	Build() bool
}

// buildLead is how long before its due time a [Builder] is built.
const buildLead = 50 * time.Millisecond

// follow runs a follow-up after its pause, and all that follows from it, until ctx ends.
// send sends one job that is due.
func follow(ctx context.Context, job Job, pause time.Duration, send func(Job, time.Time) (Job, time.Duration)) {
	for job != nil {
		if fork, isFork := job.(Fork); isFork {
			var wg sync.WaitGroup
			for _, b := range fork {
				wg.Go(func() { follow(ctx, b.Job, pause+b.Pause, send) })
			}
			wg.Wait()
			return
		}
		due := time.Now().Add(pause)
		if builder, isBuilder := job.(Builder); isBuilder {
			if !clock.SleepUntil(ctx, due.Add(-buildLead)) || !builder.Build() {
				return
			}
			// Building is no part of the server's latency, so it prolongs a pause that is too short for it.
			if now := time.Now(); now.After(due) {
				due = now
			}
		}
		if !clock.SleepUntil(ctx, due) {
			return
		}
		job, pause = send(job, due)
	}
}
