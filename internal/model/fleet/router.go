package fleet

import "github.com/loadtest/loadtest/internal/results"

// This file chooses the replica for each request.

// router is what a simulation's router remembers.
type router struct {
	// serving lists the replicas that take requests, the oldest first.
	serving []int32
	// turn is a place in that list.
	turn int
	// homes has the replica of each session, by its number.
	homes map[int]int32
}

func (s *simulation) route(r *Request) int32 {
	s.turn = (s.turn + 1) % len(s.serving)
	switch {
	case s.Router == results.RoundRobin:
		return s.serving[s.turn]
	case s.Router == results.BySession && r.Turn == 0 && r.Session == nil: // there is nothing to remember
		return s.serving[r.Number%len(s.serving)]
	case s.Router == results.BySession:
		return s.homeOf(r.Number)
	case s.Router == results.ByPrefix && r.Blocks != nil:
		return s.longestPrefix(r)
	}
	return s.leastBusy()
}

// leastBusy has the fewest requests in flight. Of equals, each takes its turn.
func (s *simulation) leastBusy() int32 {
	best := s.serving[s.turn]
	for _, i := range s.serving {
		if s.inFlight[i] < s.inFlight[best] {
			best = i
		}
	}
	return best
}

// homeOf deals the sessions out in turn, as --urls does. One moves only if its replica is taken away.
func (s *simulation) homeOf(session int) int32 {
	home, known := s.homes[session]
	if !known || s.replicas[home].draining {
		if s.homes == nil {
			s.homes = map[int]int32{}
		}
		home = s.serving[session%len(s.serving)]
		s.homes[session] = home
	}
	return home
}

// longestPrefix has the most of the prompt in its cache, among those that are not overloaded.
// Of equals, it is the least busy.
func (s *simulation) longestPrefix(r *Request) int32 {
	// A replica is overloaded beyond so many times the mean in flight, and one request more.
	const overloaded = 1.25
	most := int(overloaded*float64(s.total)/float64(len(s.serving))) + 1
	best := s.leastBusy()
	longest := s.replicas[best].CachedPrefix(r.Blocks)
	for _, i := range s.serving {
		if s.inFlight[i] > most {
			continue
		}
		cached := s.replicas[i].CachedPrefix(r.Blocks)
		if cached > longest || cached == longest && s.inFlight[i] < s.inFlight[best] {
			best, longest = i, cached
		}
	}
	return best
}
