// Package capacity finds the highest load that meets the SLOs.
//
// Each trial stops as soon as it is conclusive, which is quick far from the
// boundary and takes forever on it. So the search estimates where the boundary
// is from all trials so far, and then proves a load on each side of it.
// It assumes that a heavier load never does better. It sends nothing itself, and so can be tried on a model of a queue.
package capacity

import (
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Trial is one level to run: an open loop at Rate, or a closed one of Users.
type Trial struct {
	Rate  float64
	Users int
	// It ends after so many requests, with so many in flight, or when Watch returns true.
	Requests, InFlight int
	Watch              func(*stats.Record) bool
	// Within is the time after which all must be cancelled.
	Within  time.Duration
	Stagger time.Duration
	// Exploring trials look for throughput, and so leave out the pauses of conversations.
	Exploring bool
	// Rest is the time to wait before it. ExpectFailures keeps it going even while every request fails.
	Rest           time.Duration
	ExpectFailures bool
}

// Search describes a search.
type Search struct {
	Method *results.Method
	// Run runs a level, and returns when the server has drained.
	Run func(Trial) (*results.Level, error)
	// Left is the time left in the budget.
	Left func() time.Duration
	// Aim, if set, gives the capacity by a model of all that was measured so far, or 0 if it has none.
	Aim func() float64
	// Probe, if set, measures the server's steps for that model, and takes no longer than it is allowed.
	Probe func(allowed time.Duration) error
	// Typical is about how long a request takes alone; 0 if unknown.
	Typical time.Duration
	// BudgetWins lets an answer stand that the budget left no time to confirm.
	BudgetWins bool
	ByUsers    bool
	MostUsers  int
	TargetRate float64
}

// A point is a trial's load and what came of it.
type point struct {
	// load is the users, or the rate that arrived.
	load float64
	settle.State
	level *results.Level
	index int
	// lasted is the time over which its judged requests were due.
	lasted time.Duration
	// quota says that the load is the rate that a rate limit let in.
	quota bool
}

func (p point) failed() bool { return p.Missed || p.Backlog == settle.Growing }

// agrees reports whether the SLOs hold at face value. That is enough for a longer look at a load that has been proved.
func (p point) agrees() bool { return !p.failed() && !p.starved() && p.Excess < 0 && p.Tightest != "" }

// starved reports whether some request waited for most of the trial. Where the newest go first,
// that is all that a slight overload shows, since the others are served at once.
func (p point) starved() bool {
	l := p.level
	return l != nil && l.Load.Mode == results.Open && l.TTFT.Max != nil && *l.TTFT.Max > max(1000*l.Duration/3, 20**l.E2E.P50)
}

type search struct {
	Search
	result        *results.Capacity
	points        []point
	low, high     *point
	conversation  results.Conversation
	loneE2E       float64 // seconds that a lone request takes
	trialRequests int     // requests after which a trial is left undecided
	// misled counts the brief passes that a longer trial did not bear out.
	misled int
	// quotaMeasured says that a rate limit has been met, and looked into.
	quotaMeasured bool
	probed        bool
	rest          time.Duration // before each trial, so that it can recover
	precision     float64       // the high / low that is aimed at
}

// The high / low that a search first aims at.
const (
	ratePrecision = 1.22
	userPrecision = 1.05
)

// arrivalSlack allows for a rate that arrives a little off the one that was aimed at.
const arrivalSlack = 1.035

// longTrial is the number of requests a trial beyond which a search settles for a wider bracket.
const longTrial = 4000

// Find runs the search. With an error, it still returns the bracket so far.
func (s Search) Find() (*results.Capacity, error) {
	f := &search{Search: s, conversation: s.Method.Arrival(), trialRequests: 1500, precision: ratePrecision}
	f.result = &results.Capacity{By: "rate", Outcome: results.OutOfTime, Trials: []results.Trial{}}
	if s.ByUsers {
		f.result.By = "concurrency"
	}
	load, err := f.firstLoad()
	if len(f.points) > 0 { // it met a rate limit
		load = f.next()
	}
	for ; err == nil && f.result.Outcome == results.OutOfTime && s.Left() > 0; load = f.next() {
		err = f.try(f.aimed(load))
		// A load that fails its longer trial leaves a lower one as the answer, and that must be confirmed in turn.
		for misled := -1; err == nil && f.result.Outcome == results.Found && f.misled > misled; {
			misled = f.misled
			err = f.confirm()
		}
	}
	f.conclude()
	return f.result, err
}

// thorough reports whether every trial must now last the least time.
func (s *search) thorough() bool { return s.misled >= 2 }

// try runs a trial that counts towards the bracket.
func (s *search) try(load float64) error {
	least := s.Method.LeastTime()
	// A pass that is likely to be the answer goes on for the least time, which saves confirming it.
	longEnough := func(p point) bool {
		closesBracket := s.high != nil && s.high.load/load <= s.precision*arrivalSlack
		return p.lasted >= least || !s.thorough() && !closesBracket && p.lasted < least/2
	}
	t, skip := s.trialAt(load, least)
	brief, _ := s.trialAt(load, 0)
	undecidedAfter, passed := brief.Requests, false
	p, err := s.run(t, skip, func(p point) bool {
		passed = passed || p.Met
		switch {
		case p.failed():
			return p.Requests >= fewestRequests
		case passed:
			return p.agrees() && longEnough(p)
		}
		return p.Requests >= undecidedAfter && !s.thorough()
	})
	if passed && p.level != nil && p.agrees() {
		p.Met, s.result.Trials[p.index].Verdict = true, results.TrialMet
	}
	if p.level == nil {
		return err
	}
	return s.note(p, err)
}

// note takes a trial into the bracket. err is what the trial ended with.
func (s *search) note(p point, err error) error {
	limited := p.level.Warned(diagnose.ClientLimited)
	switch {
	case limited && p.failed() && p.Tightest != results.TrialRateLimit || p.level.Stopped == results.StoppedResources:
		s.result.Outcome = results.ClientGaveOut
		return nil
	case err != nil:
		return err
	case p.failed():
		// The fit must see this load as too high, and clearly so if it was the backlog that failed it.
		p.Excess = max(p.Excess, 0.1)
		if !p.Missed {
			p.Excess = max(p.Excess, 2)
		}
	case p.Met:
	case p.Tightest == "" && s.Left() > 0:
		s.result.Outcome = results.NothingJudged
	default:
		// Where misses rise slowly with the load, a narrow bracket would take hours to prove.
		s.trialRequests += s.trialRequests / 2
		if s.trialRequests > longTrial {
			s.precision *= 1.04
		}
		if !s.ByUsers && p.Backlog != settle.Steady {
			p.Excess = max(p.Excess, 0) // about at the server's limit, whatever the SLOs say
		}
	}
	s.points = append(s.points, p)
	if p.failed() && p.Tightest == results.TrialRateLimit && !s.quotaMeasured && !s.ByUsers {
		err = s.measureQuota(p.load * s.conversation.Turns)
		p = s.points[len(s.points)-1]
	}
	s.setBracket()
	s.checkEnd(p)
	return err
}

// setBracket finds the highest load that was met and the lowest that failed.
// Where two trials contradict each other, the one with fewer requests gives way.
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
		if s.low == nil || s.high == nil || s.low.load < s.high.load {
			return
		}
		if s.high.quota || s.high.Requests >= s.low.Requests {
			s.low.Met = false
		} else {
			s.high.Missed, s.high.Backlog = false, settle.Unsure
		}
	}
}

// confirm runs the highest load that was met for the least time, if its trial was briefer.
// A few hundred requests can prove a percentile within a second, and yet miss a pause that comes every ten.
func (s *search) confirm() error {
	least := s.Method.LeastTime()
	brief := *s.low
	if brief.lasted >= least {
		return nil
	}
	unconfirmed := func() {
		if !s.BudgetWins {
			s.result.Outcome = results.OutOfTime
		}
	}
	if s.Left() <= brief.lasted {
		unconfirmed()
		return nil
	}
	t, skip := s.trialAt(brief.load, least)
	p, err := s.run(t, skip, func(p point) bool {
		return p.failed() && p.Requests >= fewestRequests || p.lasted >= least && p.Requests >= brief.Requests/2 && p.agrees()
	})
	if p.level == nil || err != nil {
		s.result.Outcome = results.OutOfTime
		return err
	}
	if p.agrees() {
		s.result.Trials[p.index].Verdict = results.TrialMet
		// It is credited with no more than was proved.
		p.load, p.Met = min(p.load, brief.load), true
		if p.lasted > brief.lasted {
			*s.low = p
		}
		if p.lasted < least {
			unconfirmed()
		}
		return nil
	}
	if !p.failed() && s.Left() <= 0 {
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
	return s.note(p, nil)
}

func (s *search) checkEnd(p point) {
	const (
		aloneBelow = 0.05 // requests in flight: with fewer, they hardly ever meet
		queuedFrom = 20   // times a lone request's E2E
	)
	switch {
	case s.low != nil && s.high != nil && s.narrow():
		s.result.Outcome = results.Found
	case p.failed() && !p.quota && s.low == nil && (s.ByUsers && p.load == 1 || !s.ByUsers && p.load*s.conversation.Turns*s.loneE2E < aloneBelow):
		s.result.Outcome = results.MissedAlone
	case p.Met && s.ByUsers && s.high == nil && (int(p.load) >= s.MostUsers || *p.level.E2E.Mean > queuedFrom*1000*s.loneE2E):
		s.result.Outcome = results.Unbounded
	}
}

func (s *search) narrow() bool {
	ratio := s.high.load / s.low.load
	if !s.ByUsers {
		return ratio <= s.precision*arrivalSlack
	}
	// A whole number of users may sit exactly on the boundary, where no sample decides.
	return s.high.load-s.low.load <= 1 || ratio <= userPrecision || s.trialRequests > longTrial && (ratio <= ratePrecision || s.high.load-s.low.load <= 2)
}
