package capacity

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file measures a rate limit. A quota has a memory: it lets a burst through, and then refuses a load
// that it would have taken before. So trials cannot bracket it, and the rate that it lets in is counted.

// quotaMeter counts the requests let in between moments at which the quota had just run out.
// Nothing is saved up at those, so that count is the lasting rate, of a bucket as of a window that resets.
type quotaMeter struct {
	firstDue  *stats.Time
	admitted  int
	admitting bool
	// It has run out so many times, and at most so long apart.
	timesOut int
	period   time.Duration
	// from and to are the first and the latest of those moments that count.
	from, to quotaMoment
}

type quotaMoment struct {
	at       stats.Time
	admitted int
}

// add takes records in due order.
func (m *quotaMeter) add(r *stats.Record) {
	if m.firstDue == nil {
		m.firstDue = new(r.Due)
	}
	switch {
	case r.Outcome == stats.Cancelled:
	case !r.FailedAs(client.KindRateLimited):
		m.admitted++
		m.admitting = true
	case m.admitting || m.timesOut == 0:
		m.admitting = false
		m.timesOut++
		now := quotaMoment{r.Due, m.admitted}
		// The first time may lie anywhere in a window, so counting starts at the second.
		if m.timesOut <= 2 {
			m.from = now
		} else {
			m.period = max(m.period, time.Duration(now.at-m.to.at))
		}
		m.to = now
	}
}

func (m *quotaMeter) counted() (requests int, over time.Duration) {
	return m.to.admitted - m.from.admitted, time.Duration(m.to.at - m.from.at)
}

// exploreQuota is measureQuota for a search that has no other trial yet, and fails if that finds nothing.
func (s *search) exploreQuota(refusedRate float64) error {
	err := s.measureQuota(refusedRate)
	s.setBracket()
	if err == nil && len(s.points) == 0 && s.Left() > 0 {
		s.result.Outcome, s.result.Binding = results.MissedAlone, results.TrialRateLimit
	}
	return err
}

// measureQuota uses closed loops, whose users wait when they are turned away, and no more of them than it
// takes, so that the limiter is not hammered. refusedRate is in requests a second.
func (s *search) measureQuota(refusedRate float64) error {
	s.quotaMeasured = true
	// Users who can barely outrun the quota leave some of it unused while they wait.
	const outrun, firstUsers, step = 2, 4, 4
	mostUsers := min(firstUsers+int(outrun*refusedRate*s.loneE2E), s.MostUsers)
	for users := min(firstUsers, mostUsers); s.Left() > 0; users = min(step*users, mostUsers) {
		meter, level, err := s.press(users)
		if level == nil || err != nil {
			return err
		}
		if s.loneE2E == 0 && level.E2E.P50 != nil {
			s.loneE2E = max(*level.E2E.P50/1000, shortestE2E)
		}
		requests, over := meter.counted()
		measured := requests > 0 && over > 0 && s.loneE2E > 0
		rate := float64(requests) / over.Seconds()
		if measured && (users == mostUsers || float64(users)/s.loneE2E > outrun*rate) {
			s.noteQuota(rate, meter, level)
			return nil
		}
		if users == mostUsers {
			break
		}
	}
	return nil
}

// press runs so many users against the quota, until it has been counted or is seen not to run out.
func (s *search) press(users int) (*quotaMeter, *results.Level, error) {
	const shortest, mostExtra = 10 * time.Second, 3 * time.Minute
	least := max(s.Method.LeastTime(), shortest)
	meter := new(quotaMeter)
	t := Trial{Users: users, Requests: math.MaxInt32, Within: s.Left(), Exploring: true, ExpectFailures: true}
	t.Watch = func(r *stats.Record) bool {
		meter.add(r)
		requests, over := meter.counted()
		elapsed := time.Duration(r.Due - *meter.firstDue)
		const fewest = 10
		counted := over >= least && requests >= fewest
		neverRunsOut := meter.timesOut == 0 && elapsed > shortest
		return counted || neverRunsOut || elapsed > least+mostExtra
	}
	level, err := s.Run(t)
	if level != nil {
		trial := results.Trial{Level: len(s.result.Trials), Verdict: results.TrialExploring}
		s.result.Trials = append(s.result.Trials, trial)
	}
	return meter, level, err
}

// noteQuota makes the last trial the top of the bracket, in place of the trials that the quota explains.
func (s *search) noteQuota(requestRate float64, meter *quotaMeter, level *results.Level) {
	quota := rounded(requestRate / s.conversation.Turns)
	trial := &s.result.Trials[len(s.result.Trials)-1]
	trial.Verdict, trial.Rate = results.TrialRateLimit, &quota
	// A load under the quota would find some allowance saved up, but each trial uses that.
	s.rest = max(meter.period, min(seconds(fewestRequests/requestRate), time.Minute))
	// Those that passed above it lived on what was saved up, and those that were refused below it on too little.
	s.points = slices.DeleteFunc(s.points, func(p point) bool {
		return p.load >= quota || p.Tightest == results.TrialRateLimit
	})
	requests, _ := meter.counted()
	s.points = append(s.points, point{load: quota, level: level, index: trial.Level, quota: true, State: settle.State{
		Requests: requests, Missed: true, Tightest: results.TrialRateLimit, Excess: barelyMissed,
	}})
}
