package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/results"
)

// This file has what is particular to a search for the sessions that a server holds.
//
// Agents pause for so long that a trial near the answer would take hours to be conclusive. So where requests are few,
// a model finds the answer, and one trial well to each side must bear it out.

const (
	// sessionsAside is how far to the side of the model's answer those trials lie.
	sessionsAside = 1.3
	// widestBracket is the high / low within which they count as bearing it out.
	widestBracket = 2.5
	// sessionPrecision is the high / low at which trials need no model.
	sessionPrecision = 1.16
	// sessionTrials is how many trials the budget must have room for.
	sessionTrials = 4
)

// firstSessions gives the model's answer, or 0 if it has none.
func (s *search) firstSessions() (float64, error) {
	if s.Aim == nil {
		return 0, nil
	}
	err := s.probe()
	s.modelSays = s.Aim()
	return s.modelSays, err
}

// withinCache lowers a guess that was made from throughput alone.
func (s *search) withinCache(sessions float64) float64 {
	if s.FillCache == nil || s.FillCache() == 0 {
		return sessions
	}
	// What ended sessions left behind takes space too, and those that pause longest are evicted well before it is full.
	const usable = 0.6
	return min(sessions, math.Ceil(usable*s.FillCache()))
}

// aimedAtSessions tries a load above the model's answer first, since a miss is soon conclusive.
func (s *search) aimedAtSessions(planned float64) float64 {
	if s.low != nil && s.high != nil || len(s.points) >= sessionTrials {
		return planned
	}
	if len(s.points) == 0 {
		return s.wholeUsers(cmp.Or(math.Ceil(s.modelSays*sessionsAside), planned))
	}
	lowest, highest := slices.MinFunc(s.points, byLoad), slices.MaxFunc(s.points, byLoad)
	switch {
	case s.high == nil && s.requestsAreFew && highest.missedSoFar:
		return s.wholeUsers(math.Ceil(highest.load * sessionsAside))
	case s.high == nil && s.requestsAreFew: // there is time for only a few trials, so steps must be long
		const step, longestStep = 2, 8
		inCache := s.withinCache(longestStep * highest.load)
		if s.FillCache() == 0 {
			inCache = step * highest.load
		}
		return s.wholeUsers(max(inCache, math.Ceil(highest.load*sessionsAside)))
	case s.high != nil && s.modelSays > 0 && lowest.load > s.modelSays:
		return s.wholeUsers(math.Floor(s.modelSays / sessionsAside))
	case s.high != nil && lowest.Excess < wellMissed:
		return s.wholeUsers(math.Floor(lowest.load / sessionsAside))
	}
	return planned
}

// trySessions runs a trial that is cut off in time for others to follow.
func (s *search) trySessions(load float64) error {
	const fewest = 60 // requests, of which a p95 allows three to miss
	least := s.least()
	t, _ := s.trialAt(load, least)
	t.Duration = s.sessionTrialTime()
	p, err := s.run(t, 0, func(p point) bool {
		return p.failed() && p.Requests >= fewestRequests || p.Met && s.holds(p) && p.lasted >= least
	})
	if p.level == nil {
		return err
	}
	if p.level.Stopped == results.StoppedDuration {
		p.lasted, s.requestsAreFew = t.Duration, true
	}
	// A verdict that is not conclusive counts if it is clear, or if the model is a second witness.
	if p.lasted == t.Duration && p.Requests >= fewest {
		p.Met = p.Met || load < s.modelSays || p.Excess < halfAllowed
		p.Missed = p.Missed || p.missedSoFar && (s.modelSays > 0 && load > s.modelSays || p.Excess > nearlyMet)
		p.Met = p.Met && !p.Missed
		s.result.Trials[p.index].Verdict = p.conclude()
	}
	s.setMet(&p, p.Met && s.holds(p))
	isTooHigh := p.failed() && load <= s.modelSays/sessionsAside
	isTooLow := !p.failed() && !p.missedSoFar && load >= s.modelSays*sessionsAside
	if isTooHigh || isTooLow {
		s.modelSays = 0 // it has been shown wrong
	}
	return s.note(p, err)
}

func (s *search) sessionTrialTime() time.Duration {
	return max(s.budget/(sessionTrials+1), s.least()+s.least()/10+time.Second)
}

// leftToModel reports whether trials have done what they can.
func (s *search) leftToModel() bool {
	if s.requestsAreFew && s.Left() < s.sessionTrialTime()/2 {
		return true
	}
	isBetween := s.low != nil && s.high != nil && s.low.load <= s.modelSays && s.modelSays < s.high.load
	if !s.requestsAreFew || !isBetween || s.high.load > widestBracket*s.low.load {
		return false
	}
	if s.Trusts(s.result) {
		return true
	}
	s.modelSays = 0 // trials go on in its place
	return false
}

// isBorneOut reports whether a model's number of sessions lies between two trials that are near enough.
func isBorneOut(c *results.Capacity) bool {
	return c.By == results.SearchSessions && c.Basis == results.Predicted &&
		c.Low != nil && c.High != nil && *c.High <= widestBracket**c.Low
}
