package capacity

import (
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
)

// This file keeps the bracket: the highest load that was met, and the lowest that failed.

// Landmarks of a trial's excess of misses, in log odds. At 0 it has just as many as its SLO allows.
// The shares are those of a p95, which allows 5%.
const (
	noMisses      = -3   // 0.3%; anything lower only shows how long the trial was
	fewMisses     = -1.5 // 1.2%
	halfAllowed   = -0.7 // 2.5%
	barelyMissed  = 0.1  // 5.5%
	nearlyMet     = 1    // 13%
	wellMissed    = 2    // 28%
	clearlyMissed = 2.5  // 39%
)

// A point is a trial's load and what came of it.
type point struct {
	// load is the users, or the rate that arrived.
	load float64
	settle.State
	level *results.Level
	index int
	// lasted is the time over which its judged requests were due.
	lasted time.Duration
	// missedSoFar says that an SLO was missed at face value, whether or not that was conclusive.
	missedSoFar bool
	// quota says that the load is the rate that a rate limit let in.
	quota bool
}

func (p point) failed() bool { return p.Missed || p.Backlog == settle.Growing }

// agrees reports whether the SLOs hold at face value. That is enough for a longer look at a load that has been proved.
func (p point) agrees() bool {
	return !p.failed() && !p.starved() && !p.missedSoFar && !p.Unknown && p.Excess < 0 && p.Tightest != ""
}

// starved reports whether some request waited for much of the trial. Where the newest go first,
// that is all that a slight overload shows, since the others are served at once.
func (p point) starved() bool {
	l := p.level
	if l == nil || l.Load.Mode != results.Open || l.TTFT.Max == nil {
		return false
	}
	aThirdOfTheTrial := 1000 * l.Duration / 3
	return *l.TTFT.Max > max(aThirdOfTheTrial, *l.E2E.P50*queuedFrom)
}

// setMet has the last word on whether a trial that did not fail is a pass.
func (s *search) setMet(p *point, met bool) {
	if p.failed() {
		return
	}
	p.Met = met
	s.result.Trials[p.index].Verdict = results.TrialUndecided
	if met {
		s.result.Trials[p.index].Verdict = results.TrialMet
	}
}

// note takes a trial into the bracket. err is what the trial ended with.
func (s *search) note(p point, err error) error {
	failedByUs := p.level.Warned(results.WarningClientLimited) && p.failed() && p.Tightest != results.TrialRateLimit
	switch {
	case failedByUs || p.level.Stopped == results.StoppedResources:
		s.result.Outcome = results.ClientGaveOut
		return nil
	case err != nil:
		return err
	case p.failed():
		// The fit must see this load as too high, and clearly so if it was the backlog that failed it.
		p.Excess = max(p.Excess, barelyMissed)
		if !p.Missed {
			p.Excess = max(p.Excess, wellMissed)
		}
	case p.Met:
	case p.Tightest == "" && s.Left() > 0:
		s.result.Outcome = results.NothingJudged
	default:
		// Where misses rise slowly with the load, a narrow bracket would take hours to prove.
		const widening = 1.04
		s.trialRequests += s.trialRequests / 2
		if s.trialRequests > longTrial {
			s.precision *= widening
		}
		if !s.byUsers() && p.Backlog != settle.Steady {
			p.Excess = max(p.Excess, 0) // about at the server's limit, whatever the SLOs say
		}
	}
	s.points = append(s.points, p)
	if p.failed() && p.Tightest == results.TrialRateLimit && !s.quotaMeasured && !s.byUsers() {
		err = s.measureQuota(p.load * s.conversation.Turns)
		p = s.points[len(s.points)-1]
	}
	s.setBracket()
	s.checkEnd(p)
	return err
}

// setBracket finds the highest load that was met and the lowest that failed.
// A pass gives way to a miss at a lower load: it may have been luck, and a miss is something that users would have met.
func (s *search) setBracket() {
	for {
		s.low, s.high = nil, nil
		for i := range s.points {
			switch p := &s.points[i]; {
			case p.failed() && (s.high == nil || p.load < s.high.load):
				s.high = p
			case p.Met && !p.failed() && (s.low == nil || p.load >= s.low.load):
				s.low = p
			}
		}
		if s.low == nil {
			return
		}
		missedForLonger := func(p point) bool {
			return p.missedSoFar && p.load <= s.low.load && p.lasted >= s.low.lasted
		}
		switch {
		case slices.ContainsFunc(s.points, missedForLonger):
			s.low.Met = false
		case s.high == nil || s.low.load < s.high.load:
			return
		case !s.high.Missed && !s.high.missedSoFar && s.high.Requests < s.low.Requests:
			// Only a backlog failed it, and a short trial can take a burst for one.
			s.high.Backlog = settle.Unsure
			s.setMet(s.high, false)
		default:
			s.low.Met = false
		}
	}
}

// checkEnd sets the outcome, if the latest trial leaves nothing to search for.
func (s *search) checkEnd(p point) {
	switch {
	case s.low != nil && s.high != nil && s.narrow():
		s.result.Outcome = results.Found
	case p.failed() && !p.quota && s.low == nil && (s.isAlone(p.load) || s.playedOneSession(p.level)):
		s.result.Outcome = results.MissedAlone
	case p.Met && s.byUsers() && s.high == nil:
		if int(p.load) >= s.MostUsers || *p.level.E2E.Mean > queuedFrom*1000*s.loneE2E {
			s.result.Outcome = results.Unbounded
		}
	}
}

// isAlone reports whether a load is so light that its requests hardly ever meet.
func (s *search) isAlone(load float64) bool {
	if s.byUsers() {
		return load == 1
	}
	const mostInFlight = 0.05 // on average, by Little's law
	each := s.loneE2E
	if c := s.Method.Arrival(); c.Recorded { // sessions meet in the cache while they pause, too
		each = c.Seconds(s.loneE2E) / c.Turns
	}
	return load*s.conversation.Turns*each < mostInFlight
}

func (s *search) narrow() bool {
	ratio, apart := s.high.load/s.low.load, s.high.load-s.low.load
	switch {
	case !s.byUsers():
		return ratio <= s.precision*arrivalSlack
	case s.By == results.SearchSessions:
		return apart <= 1 || ratio <= sessionPrecision
	case s.trialRequests > longTrial: // a whole number of users may sit on the boundary, where no sample decides
		return apart <= 2 || ratio <= ratePrecision
	}
	return apart <= 1 || ratio <= userPrecision
}
