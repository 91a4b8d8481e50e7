package capacity

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/results"
)

// explore finds the load to start from. It uses brief closed loops, which cannot
// flood a server and show its throughput after a few requests' time.
func (s *search) explore() (load float64, err error) {
	budget := s.Left()
	// A few clean requests are enough to go on. With a miss among them, it takes more to tell.
	alone, err := s.run(Trial{Users: 1, Requests: 200, Exploring: true}, 0, func(state point) bool {
		const enough = 40
		return state.Missed || state.Unknown && state.Requests >= enough || state.Requests >= 3 && (state.agrees() || s.Left() < budget*3/4)
	})
	s.loneE2E = (budget - s.Left()).Seconds() // all that is known if no request ended
	if err != nil || alone.level == nil {
		return 0, err
	}
	switch mean := alone.level.E2E.Mean; {
	case alone.Missed && alone.Tightest == results.TrialRateLimit && !s.ByUsers:
		s.loneE2E = 0 // not known yet
		return 0, s.exploreQuota(0)
	case alone.Missed:
		s.result.Outcome, s.result.Binding = results.MissedAlone, alone.Tightest
		return 0, nil
	case mean == nil || alone.Tightest == "" || alone.Unknown:
		if s.Left() > 0 {
			s.result.Outcome = results.NothingJudged
		}
		return 0, nil
	default:
		s.loneE2E = max(*mean/1000, 1e-4)
		s.result.Trials[0].Verdict = results.TrialExploring
	}

	users, best := 1, 1/s.loneE2E
	s.result.PeakRate = best
	for step := 4; users < s.MostUsers && s.Left() > budget/2; {
		n := min(users*step, s.MostUsers)
		// Each user sends two requests or a long conversation. A quick server gets a few more, for up to two seconds.
		requests := max(2*n, int(float64(n)*s.conversation.LongTurns), min(40, int(2*float64(n)/s.loneE2E)))
		trial := Trial{Users: n, Requests: requests, Stagger: time.Duration(s.loneE2E * float64(time.Second)), Exploring: true}
		p, err := s.run(trial, 0, func(point) bool { return false })
		if err != nil || p.level == nil {
			return 0, err
		}
		s.result.Trials[len(s.result.Trials)-1].Verdict = results.TrialExploring
		l := p.level
		if p.Missed && p.Tightest == results.TrialRateLimit && !s.ByUsers {
			return 0, s.exploreQuota(float64(n) / s.loneE2E)
		}
		if l.E2E.Mean == nil || l.Requests.Cancelled > 0 {
			break
		}
		// Little's law gives the rate that so many users would keep up.
		e2e := *l.E2E.Mean / 1000
		rate := float64(n) / e2e * float64(l.Requests.OK) / float64(l.Requests.Sent)
		s.result.PeakRate = max(s.result.PeakRate, rate)
		const clearlyMissed = 2.5 // log odds: about two in five at p95
		if rate < 1.3*best || p.Excess > clearlyMissed {
			best = max(best, min(rate, 2*best))
			break
		}
		users, best = n, rate
		if e2e > 1.25*s.loneE2E {
			step = 2 // requests have begun to slow each other, so the limit is near
		}
	}
	if s.ByUsers {
		return min(math.Round(float64(users)*s.conversation.Seconds(s.loneE2E)/(s.conversation.Turns*s.loneE2E)), float64(s.MostUsers)), nil
	}
	return rounded(0.6 * best / s.conversation.Turns), nil
}
