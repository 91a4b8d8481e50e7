package runner

import (
	"cmp"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Plan is one level to run.
type Plan struct {
	// Index goes into each record.
	Index    int
	Load     results.Load
	Limit    scenario.Limit
	Requests *workload.Source
	// Arrivals and Seed give an open loop its schedule, unless a trace does.
	Arrivals scenario.Arrivals
	Seed     uint64
	// MaxInFlight is the number of requests at which an open loop gives up.
	MaxInFlight int
	// Stagger spreads the starts of a closed loop's users; 0 for a millisecond each.
	Stagger time.Duration
	// NoPauses sends a conversation's turns back to back.
	NoPauses bool
	// ExpectFailures keeps the level going even while every request fails.
	ExpectFailures bool
	// GiveUpAfter, if set, is when a request is cancelled. It then fails if it has been silent for half of that time.
	GiveUpAfter time.Duration
	// MinTime is the least that a level without a limit lasts.
	MinTime time.Duration
	// StartAt, if set, is when the first request is due. Late is how long ago that was, if it has been missed.
	StartAt time.Time
	Late    time.Duration
	// Watch, if set, gets the records in due order, and stops the sending by returning true.
	Watch func(*stats.Record) bool
}

// leastRequests is the fewest that a level without a limit sends, if its time allows.
const leastRequests = 100

// MostDuration is when a level without a limit stops sending at the latest.
func (p Plan) MostDuration() time.Duration { return max(5*time.Minute, 2*p.MinTime) }

// hasDefaultLimit reports whether the level has no limit of its own. A trace and stages have their own end.
func (p Plan) hasDefaultLimit() bool {
	return p.Limit == scenario.Limit{} && p.Load.Trace == nil && p.Load.Stages == nil
}

// Deadline is when sending ends at the latest; 0 if only a count or the trace ends it.
func (p Plan) Deadline() time.Duration {
	if p.hasDefaultLimit() {
		return p.MostDuration()
	}
	var staged time.Duration
	for _, s := range p.Load.Stages {
		staged += time.Duration(s.Duration)
	}
	if staged > 0 && p.Limit.Duration > 0 {
		return min(staged, p.Limit.Duration)
	}
	return cmp.Or(staged, p.Limit.Duration)
}

// LimitReached names the limit that keeps a request from arriving at this offset, after so many others; empty if none does.
func (p Plan) LimitReached(offset time.Duration, requests int) (stopped string) {
	switch {
	case p.Limit.Requests > 0 && requests >= p.Limit.Requests:
		return results.StoppedRequests
	case p.Deadline() > 0 && offset >= p.Deadline():
		return results.StoppedDuration
	case p.hasDefaultLimit() && offset >= p.MinTime && requests >= leastRequests:
		return results.StoppedDuration
	}
	return ""
}

// timeLeft estimates how long sending will go on, from the requests done so far. It is negative if it cannot.
func (p Plan) timeLeft(elapsed time.Duration, done int) time.Duration {
	until := func(requests int) time.Duration {
		return time.Duration(float64(elapsed) * float64(max(0, requests-done)) / float64(done))
	}
	toDeadline := max(0, p.Deadline()-elapsed)
	switch {
	case p.Limit.Requests == 0 && p.Deadline() > 0 && !p.hasDefaultLimit():
		return toDeadline
	case done == 0 || p.Limit.Requests == 0 && p.Deadline() == 0:
		return -1
	case p.hasDefaultLimit():
		return min(toDeadline, max(p.MinTime-elapsed, until(leastRequests)))
	case p.Deadline() > 0:
		return min(toDeadline, until(p.Limit.Requests))
	}
	return until(p.Limit.Requests)
}

// StageAt counts from 1, and is 0 without stages.
func (p Plan) StageAt(offset time.Duration) int {
	for i, s := range p.Load.Stages {
		offset -= time.Duration(s.Duration)
		if offset < 0 {
			return i + 1
		}
	}
	return 0
}

// owns deals out the arrivals to the shards in turn. A closed loop deals them to its workers, so that all shards end together.
func (p Plan) owns(shard scenario.Shard, arrival int) bool {
	if p.Load.Mode == results.Closed {
		arrival %= *p.Load.Concurrency
	}
	return arrival%shard.Count == shard.Index
}

// StaggerOverAll is the time over which a closed loop's users start.
func (p Plan) StaggerOverAll() time.Duration {
	return cmp.Or(p.Stagger, min(time.Duration(*p.Load.Concurrency)*time.Millisecond, time.Second))
}

// workers is a shard's part of a closed loop, and when its first worker starts.
// Together the shards start theirs just as one process would.
func (p Plan) workers(shard scenario.Shard) (generator.Closed, time.Duration) {
	all := *p.Load.Concurrency
	own := shard.Of(all)
	step := p.StaggerOverAll() / time.Duration(all)
	return generator.Closed{
		Workers: own,
		Stagger: step * time.Duration(own*shard.Count),
		MaxRate: p.Load.MaxRate * float64(own) / float64(all),
	}, step * time.Duration(shard.Index)
}
