package capacity

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/results"
)

// This file finds the load to start from. It uses brief closed loops, which cannot
// flood a server and show its throughput after a few requests' time.

const (
	// usualShareOfPeak is about where a capacity lies, as a share of the server's throughput.
	// firstShareOfPeak is under that, since a load that is too low costs less time than one that is too high.
	usualShareOfPeak, firstShareOfPeak = 0.7, 0.6
	// shortestE2E, in seconds, keeps a rate that is worked out from an E2E finite.
	shortestE2E = 1e-4
)

// explore returns 0 if there is no load to start from.
func (s *search) explore() (load float64, err error) {
	budget := s.Left()
	if ok, err := s.exploreAlone(budget); !ok {
		return 0, err
	}
	s.result.PeakRate = 1 / s.loneE2E
	// Throughput shows nothing of how many sessions the cache holds.
	if s.By == results.SearchSessions {
		if load, err = s.firstSessions(); load > 0 || err != nil {
			return load, err
		}
	}
	const (
		// More users that gain less throughput than this have met the server's limit.
		worthwhileGain = 1.3
		// Requests that take so much longer than alone have begun to slow each other, so the limit is near.
		slowed = 1.25
	)
	users, best := 1, 1/s.loneE2E
	for step := 4; users < s.MostUsers && s.Left() > budget/2; {
		n := min(users*step, s.MostUsers)
		p, err := s.run(s.exploringTrial(n), 0, func(point) bool { return false })
		if err != nil || p.level == nil {
			return 0, err
		}
		s.result.Trials[p.index].Verdict = results.TrialExploring
		l := p.level
		if p.Missed && p.Tightest == results.TrialRateLimit && !s.byUsers() {
			return 0, s.exploreQuota(float64(n) / s.loneE2E)
		}
		if l.E2E.Mean == nil || l.Requests.Cancelled > 0 || l.BadReplies() {
			break
		}
		// Little's law gives the rate that so many users would keep up.
		e2e := *l.E2E.Mean / 1000
		rate := float64(n) / e2e * float64(l.Requests.OK) / float64(l.Requests.Sent)
		s.result.PeakRate = max(s.result.PeakRate, rate)
		if rate < worthwhileGain*best || p.Excess > clearlyMissed {
			best = max(best, min(rate, 2*best))
			break
		}
		users, best = n, rate
		if e2e > slowed*s.loneE2E {
			step = 2
		}
	}
	if s.byUsers() { // those who pause between turns keep fewer requests in flight
		withPauses := float64(users) * s.conversation.Seconds(s.loneE2E) / (s.conversation.Turns * s.loneE2E)
		return s.withinCache(min(math.Round(withPauses), float64(s.MostUsers))), nil
	}
	return rounded(firstShareOfPeak * best / s.conversation.Turns), nil
}

// exploreAlone times one request at a time, and reports whether higher loads are worth exploring.
func (s *search) exploreAlone(budget time.Duration) (ok bool, err error) {
	// A few clean requests are enough to go on. With a miss among them, it takes more to tell.
	const fewest, enoughUnknown, most = 3, 40, 200
	alone, err := s.run(Trial{Users: 1, Requests: most, Exploring: true}, 0, func(p point) bool {
		outOfTime := s.Left() < budget*3/4
		return p.Missed || p.Unknown && p.Requests >= enoughUnknown || p.Requests >= fewest && (p.agrees() || outOfTime)
	})
	s.loneE2E = (budget - s.Left()).Seconds() // all that is known if no request ended
	if err != nil || alone.level == nil {
		return false, err
	}
	mean := alone.level.E2E.Mean
	switch {
	case alone.Missed && alone.Tightest == results.TrialRateLimit && !s.byUsers():
		s.loneE2E = 0 // not known yet
		return false, s.exploreQuota(0)
	case alone.Missed:
		s.result.Outcome, s.result.Binding = results.MissedAlone, alone.Tightest
		return false, nil
	case mean == nil || alone.Tightest == "" || alone.Unknown:
		if s.Left() > 0 {
			s.result.Outcome = results.NothingJudged
		}
		return false, nil
	}
	s.loneE2E = max(*mean/1000, shortestE2E)
	s.result.Trials[0].Verdict = results.TrialExploring
	return true, nil
}

// exploringTrial has each user send two requests or a long conversation. A quick server gets a few more.
func (s *search) exploringTrial(users int) Trial {
	const mostWhenQuick, withinSeconds = 40, 2
	whenQuick := min(mostWhenQuick, int(withinSeconds*float64(users)/s.loneE2E))
	requests := max(2*users, whenQuick)
	if !s.conversation.Recorded { // a trace's sessions are joined partway, and need not be seen to their end
		requests = max(requests, int(float64(users)*s.conversation.LongTurns))
	}
	return Trial{Users: users, Requests: requests, Stagger: seconds(s.loneE2E), Exploring: true}
}
