package fleet

import (
	"math"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file steps the sessions of a load through their graphs.

// TimeOf converts the milliseconds of a simulation.
func TimeOf(millis float64) stats.Time { return stats.Time(math.Round(millis * 1e6)) }

// begin starts the arrival whose first request this is.
func (s *simulation) begin(first int32) {
	session := s.load.Requests[first].Session
	if session == nil {
		s.schedule(first, s.now)
		return
	}
	if s.walks == nil {
		s.walks, s.laterParts = map[int32]*level.Walk{}, map[int32]int32{}
		s.result.Places = map[int32]level.Place{}
	}
	earlier := first - int32(session.Resumes)
	if _, goesOn := s.walks[earlier]; goesOn && session.Resumes > 0 {
		s.walks[first], s.laterParts[earlier] = nil, first
		return
	}
	walk, ready := session.Start()
	s.walks[first] = walk
	s.pause(first, ready)
}

// pause lets these turns of an arrival fall due, each after its own pause.
func (s *simulation) pause(first int32, turns []int) {
	for _, turn := range turns {
		i := first + int32(turn)
		s.events.push(event{at: s.now + s.load.Requests[i].Pause, kind: pauseEnds, index: i})
	}
}

// walkOf is nil for a lone request.
func (s *simulation) walkOf(i int32) *level.Walk { return s.walks[i-int32(s.load.Requests[i].Turn)] }

// endTurn lets those go on that waited for a request, and reports whether its arrival is over.
func (s *simulation) endTurn(i int32, status Status) (isOver bool) {
	walk := s.walkOf(i)
	if walk == nil {
		return true
	}
	turn := s.load.Requests[i].Turn
	first := i - int32(turn)
	place, ready := walk.End(turn, TimeOf(s.now), status == Done)
	s.result.Places[i] = place
	s.pause(first, ready)
	if !walk.Over() {
		return false
	}
	delete(s.walks, first)
	if later, waits := s.laterParts[first]; waits {
		delete(s.laterParts, first)
		s.begin(later)
	}
	return true
}
