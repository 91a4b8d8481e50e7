package capacity

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
)

// scout finds the load to start from. It uses brief closed loops, which cannot
// flood a server and show its throughput after a few requests' time.
func (s *search) scout() (load float64, err error) {
	budget := s.Left()
	// A few clean requests are enough to go on. With a miss among them, it takes more to tell.
	alone, err := s.run(Trial{Users: 1, Requests: 200, Scouting: true}, 0, func(state settle.State) bool {
		return state.Missed || state.Requests >= 3 && state.Excess < 0 || state.Requests >= 3 && s.Left() < budget*3/4
	})
	if s.stay = (budget - s.Left()).Seconds(); err != nil || alone.level == nil {
		return 0, err
	}
	switch mean := alone.level.E2E.Mean; {
	case alone.Missed:
		s.result.Outcome, s.result.Binding = results.MissedAlone, alone.Binding
		return 0, nil
	case mean == nil || alone.Binding == "":
		if s.Left() > 0 {
			s.result.Outcome = results.NothingJudged
		}
		return 0, nil
	default:
		s.stay = max(*mean/1000, 1e-4)
		s.result.Trials[0].Verdict = results.TrialScout
	}

	users, best := 1, 1/s.stay
	s.result.PeakRate = best
	for step := 4; users < s.MostUsers && s.Left() > 0; {
		n := min(users*step, s.MostUsers)
		requests := max(2*n, int(float64(n)*s.talk.LongTurns), min(40, int(2*float64(n)/s.stay)))
		p, err := s.run(Trial{Users: n, Requests: requests, Stagger: time.Duration(s.stay * float64(time.Second)), Scouting: true}, 0, func(settle.State) bool { return false })
		if err != nil || p.level == nil {
			return 0, err
		}
		s.result.Trials[len(s.result.Trials)-1].Verdict = results.TrialScout
		l := p.level
		if l.E2E.Mean == nil || l.Requests.Cancelled > 0 {
			break
		}
		// Little's law gives the rate that so many users would keep up.
		stay := *l.E2E.Mean / 1000
		rate := float64(n) / stay * float64(l.Requests.OK) / float64(l.Requests.Sent)
		s.result.PeakRate = max(s.result.PeakRate, rate)
		const clearlyMissed = 2.5 // log odds: about two in five at p95
		if rate < 1.3*best || p.Excess > clearlyMissed {
			best = max(best, min(rate, 2*best))
			break
		}
		if users, best = n, rate; stay > 1.25*s.stay {
			step = 2
		}
	}
	if s.ByUsers {
		return min(math.Round(float64(users)*s.talk.Seconds(s.stay)/(s.talk.Turns*s.stay)), float64(s.MostUsers)), nil
	}
	return rounded(0.6 * best / s.talk.Turns), nil
}
