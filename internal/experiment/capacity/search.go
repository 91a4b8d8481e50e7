// Package capacity finds the highest load that meets the SLOs.
//
// Each trial stops as soon as it is conclusive, which is quick far from the
// boundary and takes forever on it. So the search estimates where the boundary
// is from all trials so far, and then proves a load on each side of it.
// It assumes that a heavier load never does better. [Search] runs nothing itself, and so can be tried on a model of
// a queue.
package capacity

import (
	"slices"
	"time"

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
	Options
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
	Typical   time.Duration
	MostUsers int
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
	// paused counts the trials in which the server stood still, and elapsed is the time of all.
	paused  int
	elapsed time.Duration
	// triedAlone says that one request at a time has been tried at length.
	triedAlone bool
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
		if f.timeToConfirm() > 0 && s.Left() <= f.timeToConfirm() {
			err = f.confirm()
			continue
		}
		if err = f.try(f.aimed(load)); err == nil {
			err = f.tryAlone()
		}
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
func (s *search) thorough() bool { return s.misled >= 2 || s.paused > 0 }

// least is how long a pass must last. Once the server has stood still, that must be long enough for it to do so again.
func (s *search) least() time.Duration {
	least := s.Method.LeastTime()
	if s.paused == 0 {
		return least
	}
	const pauses, mostTimes = 3, 4
	return min(max(pauses*s.elapsed/time.Duration(s.paused), least), mostTimes*least)
}

// briefPassStands reports whether the user's budget leaves no room for a search and the least time too.
func (s *search) briefPassStands() bool {
	return s.Budget > 0 && s.Budget < 2*s.Method.LeastTime() && s.misled == 0 && s.paused == 0
}

// timeToConfirm is the part of the budget that is kept for running the highest pass for the least time; 0 if it has been.
func (s *search) timeToConfirm() time.Duration {
	if s.low == nil || s.low.lasted >= s.least() || s.briefPassStands() || s.Left() < s.least() {
		return 0
	}
	const spare, drain = 1.1, 5 // requests' times
	return seconds(spare*s.least().Seconds() + drain*s.loneE2E + s.conversation.RampUp(s.loneE2E))
}

// holds is agrees for a whole trial. Pauses bring misses in bursts, so after one, a pass must not be a near thing.
func (s *search) holds(p point) bool {
	const margin = -0.7 // log odds: half of the misses that are allowed
	return p.agrees() && (s.paused == 0 || p.Excess < margin)
}

// tryAlone asks, once two loads have missed and none has passed, whether the load is to blame at all.
// One user shows errors that come at any load far sooner than ever lower rates would.
func (s *search) tryAlone() error {
	missed := slices.DeleteFunc(slices.Clone(s.points), func(p point) bool { return !p.Missed || p.quota })
	if s.triedAlone || s.low != nil || len(missed) < 2 || s.quotaMeasured || s.result.Outcome != results.OutOfTime {
		return nil
	}
	s.triedAlone = true
	until := s.Left() / 2
	alone, err := s.run(Trial{Users: 1, Requests: longTrial, Exploring: true}, 0, func(p point) bool {
		return p.Missed || p.Met || s.Left() < until
	})
	if alone.level == nil {
		return err
	}
	if alone.Missed && alone.Tightest != results.TrialRateLimit {
		s.result.Outcome, s.result.Binding = results.MissedAlone, alone.Tightest
	} else {
		s.result.Trials[alone.index].Verdict = results.TrialExploring
	}
	return err
}

// try runs a trial that counts towards the bracket.
func (s *search) try(load float64) error {
	least := s.least()
	// A pass that is likely to be the answer goes on for the least time, which saves confirming it.
	longEnough := func(p point) bool {
		closesBracket := s.high != nil && s.high.load/load <= s.precision*arrivalSlack
		return p.lasted >= least || !s.thorough() && !closesBracket && p.lasted < least/2
	}
	t, skip := s.trialAt(load, least)
	t.Within = s.Left() - t.Rest - s.timeToConfirm()
	brief, _ := s.trialAt(load, 0)
	undecidedAfter, passed := brief.Requests, false
	p, err := s.run(t, skip, func(p point) bool {
		passed = passed || p.Met
		switch {
		case p.failed():
			return p.Requests >= fewestRequests
		case passed:
			return s.holds(p) && longEnough(p)
		}
		return p.Requests >= undecidedAfter && !s.thorough()
	})
	if p.level == nil {
		return err
	}
	s.setMet(&p, (passed || p.Met) && s.holds(p))
	return s.note(p, err)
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
	limited := p.level.Warned(results.WarningClientLimited)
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
		missedForLonger := func(p point) bool { return p.missedSoFar && p.load <= s.low.load && p.lasted >= s.low.lasted }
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
		return p.failed() && p.Requests >= fewestRequests || p.lasted >= least && p.Requests >= brief.Requests/2 && s.holds(p)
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
