package runner

import (
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/pkg/generator"
)

// session is what the turns of one arrival share. They all go to one replica.
type session struct {
	sender  *sender
	arrival level.Arrival
	class   *level.Class
	to      *Endpoint
	// chat is used by a conversation, whose turns never overlap.
	chat chat
	// missed says that it came before a late start.
	missed bool

	mu sync.Mutex
	// walk is nil for a lone request.
	walk *level.Walk
	// laterPart is set if the session's next part fell due before this one was over.
	laterPart generator.Fork
	isOver    bool
}

// start gives the turns that wait for no other.
func (s *session) start() generator.Fork {
	first := []int{0}
	if graph := s.arrival.Graph(); graph != nil {
		s.walk, first = graph.Start()
	}
	return s.fork(first)
}

func (s *session) fork(turns []int) (fork generator.Fork) {
	for _, turn := range turns {
		fork = append(fork, generator.Branch{Job: &job{session: s, turn: turn}, Pause: s.arrival.Turns[turn].Pause})
	}
	return fork
}

// asJob spares a chain of turns the goroutines of a fork.
func asJob(fork generator.Fork) (generator.Job, time.Duration) {
	switch len(fork) {
	case 0:
		return nil, 0
	case 1:
		return fork[0].Job, fork[0].Pause
	}
	return fork, 0
}

func (s *session) fallsDue(due time.Time) {
	if s.walk != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.walk.FallsDue(s.sender.recorder.at(due))
	}
}

// stop lets no further turn go.
func (s *session) stop() {
	if s.walk != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.walk.Stop()
	}
}

// end notes that a turn has ended, and returns those that may go on now.
func (s *session) end(turn int, at time.Time, succeeded bool) (level.Place, generator.Fork) {
	if s.walk == nil {
		return level.Place{}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	place, ready := s.walk.End(turn, s.sender.recorder.at(at), succeeded)
	if forgone := s.walk.TakeForgone(); forgone > 0 {
		s.sender.control.addPlanned(-forgone)
	}
	s.isOver = s.walk.Over()
	if s.isOver {
		return place, s.laterPart
	}
	return place, s.fork(ready)
}

// resumption is a later part of a session. It starts at its own time, or else as soon as the part before is over.
type resumption struct {
	earlier *session
	generator.Fork
}

// Send implements [generator.Job].
func (r resumption) Send(time.Time, time.Duration) (generator.Job, time.Duration) {
	r.earlier.mu.Lock()
	defer r.earlier.mu.Unlock()
	if r.earlier.isOver {
		return asJob(r.Fork)
	}
	r.earlier.laterPart = r.Fork
	return nil, 0
}
