package runner

import (
	"io"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/generator"
)

// jobSource builds a level's jobs until its limit is reached.
//
// Every shard walks the whole schedule, so that all count the arrivals alike, and builds only its own.
type jobSource struct {
	plan   Plan
	shard  scenario.Shard
	level  *control
	sender *sender
	// These count the requests and the arrivals of all shards.
	requests, arrivals int
	// byClass counts each class's arrivals, which its endpoints take in turn.
	byClass map[int]int
}

// nextForWorker is the source of a closed loop. It returns nil when the level is over.
func (s *jobSource) nextForWorker() generator.Job {
	for {
		j, more := s.next(time.Since(s.level.began))
		// If sending ended meanwhile, the job has no text. In a closed loop it was never due.
		if !more || s.level.sending.Err() != nil {
			return nil
		}
		if j != nil {
			return j
		}
	}
}

// scheduled is the source of an open loop. It yields each job with its offset from the level's start.
func (s *jobSource) scheduled(yield func(time.Duration, generator.Job) bool) {
	arrive := func(offset time.Duration) bool {
		j, more := s.next(offset)
		switch {
		case j == nil:
			return more
		case s.missed(j.offset):
			due := s.level.began.Add(j.offset)
			j.drop(due, due)
			return true
		}
		return yield(j.offset, j)
	}
	switch load := s.plan.Load; {
	case load.Trace != nil:
		for arrive(0) { // each row has its own offset
			continue
		}
	case load.Stages != nil:
		s.plan.Arrivals.Staged(load.Stages, s.plan.Seed)(arrive)
	default:
		s.plan.Arrivals.Schedule(*load.Rate, s.plan.Seed)(arrive)
	}
}

// next takes one arrival. The job is nil if it is another shard's, and more is false if the level is over.
func (s *jobSource) next(offset time.Duration) (_ *job, more bool) {
	if s.atLimit(offset) {
		return nil, false
	}
	item, err := s.plan.Requests.Next()
	if err == io.EOF && s.plan.Load.Trace != nil { //nolint:errorlint // one that is wrapped is a file cut short
		s.level.planNoMore(results.StoppedTraceEnd)
		return nil, false
	} else if err != nil {
		return nil, s.badInput(err)
	}
	if s.plan.Load.Trace != nil {
		offset = item.At
		if s.atLimit(offset) {
			return nil, false
		}
	}
	turns := len(item.Turns)
	if limit := s.plan.Limit.Requests; limit > 0 {
		item.Turns = item.Turns[:min(len(item.Turns), limit-s.requests)]
	}

	var j *job
	if s.plan.owns(s.shard, s.arrivals) {
		class := &s.sender.Classes[item.ClassIndex]
		j = &job{
			sender: s.sender, class: class, to: class.Endpoints[s.byClass[item.ClassIndex]%len(class.Endpoints)],
			item: item, wholeTask: len(item.Turns) == turns, offset: offset, seq: s.requests, stage: s.plan.StageAt(offset),
		}
		// An arrival that can only be dropped needs no text.
		if s.level.sending.Err() == nil && !s.missed(offset) {
			if err := j.prepare(); err != nil {
				return nil, s.badInput(err)
			}
		}
		s.level.addPlanned(len(item.Turns))
	}
	s.requests += len(item.Turns)
	s.arrivals++
	s.byClass[item.ClassIndex]++
	s.atLimit(0) // known now, so that the wait for stragglers starts when the last request does
	return j, true
}

// atLimit reports whether no request may arrive at this offset, and if so tells the level.
func (s *jobSource) atLimit(offset time.Duration) bool {
	reason := s.plan.LimitReached(offset, s.requests)
	if reason != "" {
		s.level.planNoMore(reason)
	}
	return reason != ""
}

// badInput ends the planning at a broken row. What is already in flight may finish.
func (s *jobSource) badInput(err error) (more bool) {
	s.level.fail(results.StoppedInput, err)
	s.level.planNoMore(results.StoppedInput)
	return false
}

// missed reports whether an arrival came before a late start. Sent now, all those would be one burst.
func (s *jobSource) missed(offset time.Duration) bool {
	return s.plan.Load.Mode == results.Open && offset < s.plan.Late
}
