package runner

import (
	"cmp"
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

// supply builds a level's requests until its limit is reached.
type supply struct {
	*level
	source  *workload.Source
	planned int
}

func (l *level) newSupply() *supply { return &supply{level: l, source: l.workload.Source(l.Seed)} }

// deadline is when sending ends at the latest; 0 if only a count ends it.
func (p Plan) deadline() time.Duration {
	if p.Limit == (scenario.Limit{}) {
		return mostDuration
	}
	return p.Limit.Duration
}

// reached says why no request may arrive at this offset, if none may.
func (s *supply) reached(offset time.Duration) string {
	switch {
	case s.Limit.Requests > 0 && s.planned >= s.Limit.Requests:
		return results.StoppedRequests
	case s.deadline() > 0 && offset >= s.deadline(),
		s.Limit == scenario.Limit{} && offset >= leastDuration && s.planned >= leastRequests:
		return results.StoppedDuration
	}
	return ""
}

// next builds the arrival at an offset, or returns nil if the level is over.
func (s *supply) next(offset time.Duration) generator.Job {
	if reason := s.reached(offset); reason != "" {
		s.end(reason)
		return nil
	}
	item, err := s.source.Next()
	if s.Limit.Requests > 0 {
		item.Turns = item.Turns[:min(len(item.Turns), s.Limit.Requests-s.planned)]
	}
	j := &job{level: s.level, item: item, seq: s.planned}
	if err == nil {
		err = j.prepare()
	}
	if err != nil {
		s.fail(results.StoppedInput, err)
		return nil
	}
	s.planned += len(item.Turns)
	s.plan(len(item.Turns))
	// Known now, so that the wait for stragglers starts when the last request does.
	if reason := s.reached(0); reason != "" {
		s.end(reason)
	}
	return j
}

func (s *supply) end(reason string) {
	s.mu.Lock()
	s.exhausted = cmp.Or(s.exhausted, reason)
	s.mu.Unlock()
	s.plan(0)
}

func (s *supply) closed() generator.Job { return s.next(time.Since(s.began)) }

func (s *supply) open(yield func(time.Duration, generator.Job) bool) {
	for offset := range s.scenario.Arrivals.Schedule(*s.Load.Rate, s.Seed) {
		if job := s.next(offset); job == nil || !yield(offset, job) {
			return
		}
	}
}
