package runner

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/pkg/stats"
)

// outage follows a time in which no request succeeds. The collector tells it what happens, and the senders ask it.
type outage struct {
	origin time.Time
	// limit is --max-outage, or its default.
	limit time.Duration

	mu sync.Mutex
	// trusted says that the limit holds. Until the server has served something, failures may be the test's own fault.
	trusted bool
	// Each of these is zero while there is none.
	lastSuccess, failingSince, hungSince time.Time
}

func newOutage(o *Options, plan level.Plan) *outage {
	trusted := plan.MaxOutage > 0 || plan.Index > 0
	return &outage{origin: o.Origin, limit: plan.OutageLimit(o.TraceSpan), trusted: trusted}
}

func (o *outage) noteSuccess(at stats.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trusted, o.lastSuccess, o.failingSince = true, o.origin.Add(time.Duration(at)), time.Time{}
}

func (o *outage) noteFailing(since stats.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failingSince = o.origin.Add(time.Duration(since))
}

// allowed is how long every request may fail.
func (o *outage) allowed() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.trusted {
		return level.LeastOutage
	}
	return o.limit
}

// age is how long every request has failed; 0 if they are not failing.
func (o *outage) age() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failingSince.IsZero() {
		return 0
	}
	return max(0, time.Since(o.failingSince))
}

// backOff is how long a closed loop's user waits after a failure. It grows with the outage, but stays short enough
// to show when that ends.
func (o *outage) backOff() time.Duration {
	const longest = time.Second
	half := min(o.age()/2, longest) / 2
	return half + rand.N(half+1) // so that the users do not all come back at once
}

// left is how much longer the server may stay away after the level has ended. A short level does not wait for it.
func (o *outage) left() time.Duration {
	allowed := o.allowed()
	if allowed <= level.LeastOutage {
		return 0
	}
	return allowed - o.age()
}

// goesOn reports whether a level that is not short has had no success for a while.
func (o *outage) goesOn() bool {
	isLong := o.allowed() > level.LeastOutage
	o.mu.Lock()
	defer o.mu.Unlock()
	return isLong && time.Since(o.lastSuccess) >= level.LeastOutage
}

// excusesPileUp reports whether it is a hung server that has filled the limit in flight, and not a slow one.
// The excuse lasts for the outage's limit, since the server needs time to work the pile off when it is back.
func (o *outage) excusesPileUp() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.hungSince) >= o.limit && time.Since(o.lastSuccess) >= level.LeastOutage {
		o.hungSince = o.lastSuccess
	}
	return time.Since(o.hungSince) < o.limit
}
