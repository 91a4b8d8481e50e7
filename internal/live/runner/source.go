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
	// unfinished has the sessions of which another part is to come.
	unfinished map[int]*session
}

// nextForWorker is the source of a closed loop. It returns nil when the level is over.
func (s *jobSource) nextForWorker() generator.Job {
	defer s.noteEnd()
	for {
		arrival, more := s.arrivals.Take(time.Since(s.control.began))
		if !more {
			return nil
		}
		var j generator.Job
		if s.owns(&arrival) {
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
		if !s.owns(&arrival) {
			continue
		}
		j, ok := s.build(arrival)
		if !ok {
			return
		}
		s.noteEnd()
		if s.missed(arrival) {
			j.Drop(s.control.began.Add(arrival.Offset))
		} else if !yield(arrival.Offset, j) {
			return
		}
	}
}

// owns reports whether an arrival is this shard's to send.
func (s *sender) owns(arrival *level.Arrival) bool {
	number := arrival.Number
	// A closed loop's are dealt to the workers of all shards in turn, so that all shards end together.
	if s.plan.Load.Mode == results.Closed {
		number %= *s.plan.Load.Concurrency
	}
	return number%s.Shard.Count == s.Shard.Index
}

// build reports false if the arrival cannot be encoded, which ends the planning.
func (s *jobSource) build(arrival level.Arrival) (generator.Job, bool) {
	own := s.newSession(arrival)
	own.missed = s.missed(arrival)
	fork := own.start()
	for _, branch := range fork {
		// An arrival that can only be dropped needs no text.
		if branch.Pause > 0 || s.control.sending.Err() != nil || own.missed {
			continue
		}
		if err := branch.Job.(*job).prepare(); err != nil {
			s.arrivals.Stopped, s.arrivals.Err = results.StoppedInput, err
			return nil, false
		}
	}
	s.control.addPlanned(len(arrival.Turns))

	earlier := s.unfinished[arrival.Session]
	delete(s.unfinished, arrival.Session)
	if arrival.Continues {
		s.unfinished[arrival.Session] = own
	}
	switch {
	case earlier != nil:
		return resumption{earlier, fork}, true
	case len(fork) == 1 && fork[0].Pause == 0:
		return fork[0].Job, true
	}
	return fork, true
}

func (s *sender) newSession(arrival level.Arrival) *session {
	endpoints := s.Endpoints[arrival.ClassIndex]
	return &session{
		sender: s, arrival: arrival,
		class: &s.Classes[arrival.ClassIndex], to: endpoints[arrival.NumberInClass%len(endpoints)],
	}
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
