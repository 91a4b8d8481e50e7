package runner

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/generator"
)

// With no limit given, a level lasts until it has both of the least, but no longer than the most.
const (
	leastRequests = 100
	leastDuration = 30 * time.Second
	mostDuration  = 5 * time.Minute
)

// byDefault reports whether those limits apply. A trace and stages have their own end.
func (p Plan) byDefault() bool {
	return p.Limit == scenario.Limit{} && p.Load.Trace == nil && p.Load.Stages == nil
}

// deadline is when sending ends at the latest; 0 if only a count or the trace ends it.
func (p Plan) deadline() time.Duration {
	if p.byDefault() {
		return mostDuration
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

// stageAt counts from 1, and is 0 without stages.
func (p Plan) stageAt(offset time.Duration) int {
	for i, s := range p.Load.Stages {
		if offset -= time.Duration(s.Duration); offset < 0 {
			return i + 1
		}
	}
	return 0
}

// supply builds a level's requests until its limit is reached.
type supply struct {
	*level
	source *workload.Source
	// These count the requests and the arrivals of all shards.
	planned, arrivals int
}

// reached reports whether no request may arrive at this offset, and if so ends the supply.
func (s *supply) reached(offset time.Duration) bool {
	switch {
	case s.Limit.Requests > 0 && s.planned >= s.Limit.Requests:
		s.end(results.StoppedRequests)
	case s.deadline() > 0 && offset >= s.deadline(), s.byDefault() && offset >= leastDuration && s.planned >= leastRequests:
		s.end(results.StoppedDuration)
	default:
		return false
	}
	return true
}

// next takes the arrival at an offset, unless a trace gives its own. Every shard walks the whole
// schedule, and gets no job for an arrival that is another's. more is false if the level is over.
func (s *supply) next(offset time.Duration) (_ time.Duration, _ *job, more bool) {
	if s.reached(offset) {
		return 0, nil, false
	}
	item, err := s.source.Next()
	if s.Load.Trace != nil {
		if offset = item.At; errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
			s.end(results.StoppedTraceEnd)
			return 0, nil, false
		} else if err == nil && s.reached(offset) {
			return 0, nil, false
		}
	}
	if s.Limit.Requests > 0 {
		item.Turns = item.Turns[:min(len(item.Turns), s.Limit.Requests-s.planned)]
	}
	var j *job
	if s.owns(s.arrivals) {
		j = &job{level: s.level, item: item, seq: s.planned, stage: s.stageAt(offset)}
	}
	// Once sending has ended, an arrival can only be dropped, and needs no text.
	if err == nil && j != nil && s.sending.Err() == nil && !s.missed(offset) {
		err = j.prepare()
	}
	if err != nil {
		s.setError(results.StoppedInput, err)
		s.end(results.StoppedInput)
		return 0, nil, false
	}
	if s.planned, s.arrivals = s.planned+len(item.Turns), s.arrivals+1; j != nil {
		s.plan(len(item.Turns))
	}
	s.reached(0) // known now, so that the wait for stragglers starts when the last request does
	return offset, j, true
}

// missed reports whether an arrival came before a late start. Sent now, all those would be one burst.
func (s *supply) missed(offset time.Duration) bool {
	return s.Load.Mode == results.Open && offset < s.late
}

func (s *supply) end(reason string) {
	s.mu.Lock()
	s.exhausted = cmp.Or(s.exhausted, reason)
	s.mu.Unlock()
	s.plan(0)
}

func (s *supply) closed() generator.Job {
	for {
		// If sending ended meanwhile, the job has no text. In a closed loop it was never due.
		if _, job, more := s.next(time.Since(s.began)); !more || s.sending.Err() != nil {
			return nil
		} else if job != nil {
			return job
		}
	}
}

func (s *supply) open(yield func(time.Duration, generator.Job) bool) {
	more := func(offset time.Duration) bool {
		at, job, more := s.next(offset)
		if job == nil {
			return more
		} else if s.missed(at) {
			job.drop(s.began.Add(at), s.began.Add(at))
			return true
		}
		return yield(at, job)
	}
	switch arrivals := s.scenario.Arrivals; {
	case s.Load.Trace != nil:
		for more(0) {
			continue
		}
	case s.Load.Stages != nil:
		arrivals.Staged(s.Load.Stages, s.Seed)(more)
	default:
		arrivals.Schedule(*s.Load.Rate, s.Seed)(more)
	}
}
