package capacity

import (
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/results"
)

// This file sees to it that a pass has lasted long enough to be believed.

// thorough reports whether every trial must now last the least time.
func (s *search) thorough() bool { return s.misled >= 2 || s.paused > 0 }

// least is how long a pass must last. Once the server has stood still, that must be long enough for it to do so again.
func (s *search) least() time.Duration {
	if s.By == results.SearchScale { // each trial plays all that there is
		return 0
	}
	least := s.Method.LeastTime()
	if s.paused == 0 {
		return least
	}
	const pauses, mostTimes = 3, 4
	return min(max(pauses*s.elapsed/time.Duration(s.paused), least), mostTimes*least)
}

// briefPassStands reports whether the user's budget is too short for a search and the least time too.
func (s *search) briefPassStands() bool {
	return s.Budget > 0 && s.Budget < 2*s.Method.LeastTime() && s.misled == 0 && s.paused == 0
}

// timeToConfirm is the part of the budget that is kept for running the highest pass for the least time; 0 if
// it has been.
func (s *search) timeToConfirm() time.Duration {
	if s.low == nil || s.low.lasted >= s.least() || s.briefPassStands() || s.Left() < s.least() {
		return 0
	}
	const (
		spare = 1.1 // times the least time
		drain = 5   // lone requests' times
	)
	return seconds(spare*s.least().Seconds() + drain*s.loneE2E + s.conversation.RampUp(s.loneE2E))
}

// holds is agrees for a whole trial. Pauses bring misses in bursts, so after one, a pass must not be a near thing.
func (s *search) holds(p point) bool {
	return p.agrees() && (s.paused == 0 || p.Excess < halfAllowed)
}

// confirm runs the highest load that was met for the least time, if its trial was briefer.
// A few hundred requests can prove a percentile within a second, and yet miss a pause that comes every ten.
func (s *search) confirm() error {
	least := s.least()
	brief := *s.low
	if brief.lasted >= least {
		return nil
	}
	unconfirmed := func() {
		if !s.briefPassStands() {
			s.result.Outcome = results.OutOfTime
		}
	}
	if s.Left() <= brief.lasted {
		unconfirmed()
		return nil
	}
	t, skip := s.trialAt(brief.load, least)
	p, err := s.run(t, skip, func(p point) bool {
		if p.failed() {
			return p.Requests >= fewestRequests
		}
		return p.lasted >= least && p.Requests >= brief.Requests/2 && s.holds(p)
	})
	if p.level == nil || err != nil {
		s.result.Outcome = results.OutOfTime
		return err
	}
	s.setMet(&p, s.holds(p))
	if p.Met {
		p.load = min(p.load, brief.load) // it is credited with no more than was proved
		if p.lasted > brief.lasted {
			*s.low = p
		}
		if p.lasted < s.least() {
			unconfirmed()
		}
		return nil
	}
	if !p.failed() && !p.missedSoFar && s.Left() <= 0 {
		unconfirmed()
		return nil
	}
	s.result.Outcome = results.OutOfTime
	s.low.Met = false
	// Once may be chance, near the boundary. After twice, no brief pass is trusted on this server.
	s.misled++
	if s.thorough() {
		s.points = slices.DeleteFunc(s.points, func(p point) bool { return !p.failed() && p.lasted < least })
	}
	s.setBracket()
	return s.note(p, nil)
}
