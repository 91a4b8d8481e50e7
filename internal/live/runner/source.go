package runner

import (
	"time"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/generator"
)

// jobSource builds a level's jobs from its arrivals.
//
// Every shard walks the whole schedule, so that all count the arrivals alike, and builds only its own.
type jobSource struct {
	*sender
	arrivals *level.Arrivals
	// late is how long ago the level should have begun.
	late time.Duration
}

// nextForWorker is the source of a closed loop. It returns nil when the level is over.
func (s *jobSource) nextForWorker() generator.Job {
	defer s.noteEnd()
	for {
		arrival, more := s.arrivals.Take(time.Since(s.control.began))
		if !more {
			return nil
		}
		// The arrivals are dealt to the workers of all shards in turn, so that all shards end together.
		var j *job
		if s.owns(arrival.Number % *s.plan.Load.Concurrency) {
			j, more = s.build(arrival)
		}
		// If sending ended meanwhile, the job has no text. In a closed loop it was never due.
		if !more || s.control.sending.Err() != nil {
			return nil
		}
		if j != nil {
			return j
		}
	}
}

// scheduled is the source of an open loop. It yields each job with its offset from the level's start.
func (s *jobSource) scheduled(yield func(time.Duration, generator.Job) bool) {
	defer s.noteEnd()
	for arrival := range s.arrivals.Scheduled {
		if !s.owns(arrival.Number) {
			continue
		}
		j, ok := s.build(arrival)
		if !ok {
			return
		}
		s.noteEnd()
		if s.missed(arrival) {
			due := s.control.began.Add(arrival.Offset)
			j.drop(due, due)
		} else if !yield(arrival.Offset, j) {
			return
		}
	}
}

func (s *jobSource) owns(number int) bool { return number%s.Shard.Count == s.Shard.Index }

// build reports false if the arrival cannot be encoded, which ends the planning.
func (s *jobSource) build(arrival level.Arrival) (*job, bool) {
	endpoints := s.Endpoints[arrival.ClassIndex]
	j := &job{
		sender: s.sender, arrival: arrival,
		class: &s.Classes[arrival.ClassIndex], to: endpoints[arrival.NumberInClass%len(endpoints)],
	}
	// An arrival that can only be dropped needs no text.
	if s.control.sending.Err() == nil && !s.missed(arrival) {
		if err := j.prepare(); err != nil {
			s.arrivals.Stopped, s.arrivals.Err = results.StoppedInput, err
			return nil, false
		}
	}
	s.control.addPlanned(len(arrival.Turns))
	return j, true
}

// noteEnd tells the level as soon as no more will come, so that the wait for stragglers starts when the last
// request does. After a broken row, what is already in flight may finish.
func (s *jobSource) noteEnd() {
	if s.arrivals.Err != nil {
		s.control.fail(s.arrivals.Stopped, s.arrivals.Err)
	}
	if s.arrivals.Stopped != "" {
		s.control.planNoMore(s.arrivals.Stopped)
	}
}

// missed reports whether an arrival came before a late start. Sent now, all those would be one burst.
func (s *jobSource) missed(arrival level.Arrival) bool {
	return s.plan.Load.Mode == results.Open && arrival.Offset < s.late
}

// workers is a shard's part of a closed loop, and when its first worker starts.
// Together the shards start theirs just as one process would.
func workers(plan level.Plan, shard scenario.Shard) (generator.Closed, time.Duration) {
	all := *plan.Load.Concurrency
	own := shard.Of(all)
	step := plan.StaggerOverAll() / time.Duration(all)
	return generator.Closed{
		Workers: own,
		Stagger: step * time.Duration(own*shard.Count),
		MaxRate: plan.Load.MaxRate * float64(own) / float64(all),
	}, step * time.Duration(shard.Index)
}
