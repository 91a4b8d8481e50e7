// Package capacity finds the highest load that meets the SLOs.
//
// Each trial stops as soon as it is conclusive, which is quick far from the
// boundary and takes forever on it. So the search estimates where the boundary
// is from all trials so far, and then proves a load on each side of it.
// It assumes that a heavier load never does better. It sends nothing itself, and so can be tried on a model of a queue.
package capacity

import (
	"cmp"
	"math"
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
}

// Search describes a search.
type Search struct {
	Method *results.Method
	// Run runs a level, and returns when the server has drained.
	Run func(Trial) (*results.Level, error)
	// Left is the time left in the budget.
	Left       func() time.Duration
	ByUsers    bool
	MostUsers  int
	TargetRate float64
}

// A point is a trial's load and what came of it.
type point struct {
	load float64
	settle.State
	level *results.Level
}

type search struct {
	Search
	result        *results.Capacity
	points        []point
	low, high     *point
	conversation  results.Conversation
	loneE2E       float64 // seconds that a lone request takes
	trialRequests int     // requests after which a trial is left undecided
	precision     float64 // the high / low that is aimed at
}

// The high / low that a search first aims at.
const (
	ratePrecision = 1.22
	userPrecision = 1.05
)

// longTrial is the number of requests a trial beyond which a search settles for a wider bracket.
const longTrial = 4000

// Find runs the search. With an error, it still returns the bracket so far.
func (s Search) Find() (*results.Capacity, error) {
	f := &search{Search: s, conversation: s.Method.Arrival(), trialRequests: 1500, precision: ratePrecision}
	f.result = &results.Capacity{By: "rate", Outcome: results.OutOfTime, Trials: []results.Trial{}}
	if s.ByUsers {
		f.result.By = "concurrency"
	}
	load, err := f.explore()
	for ; err == nil && f.result.Outcome == results.OutOfTime && s.Left() > 0; load = f.next() {
		err = f.try(load)
	}
	f.conclude()
	return f.result, err
}

// run runs one trial under a judge, ignoring its first skip records, and notes it.
func (s *search) run(t Trial, skip int, enough func(settle.State) bool) (point, error) {
	// The risk holds for a trial right on the boundary. Most lie well to one side, and err far less.
	const risk = 0.14
	judge := settle.New(s.Method, t.Rate > 0, risk)
	p, stopped := point{load: t.Rate + float64(t.Users)}, false
	t.Within = s.Left()
	full := settle.FullLoad{Conversation: s.conversation}
	t.Watch = func(r *stats.Record) bool {
		ready := []*stats.Record{r}
		if !t.Exploring {
			ready = full.Take(r)
		}
		for _, r := range ready {
			skip--
			if stopped || skip >= 0 || r.Outcome == stats.Cancelled {
				continue
			}
			if worthALook := judge.Add(r); worthALook {
				stopped = enough(judge.State())
			}
		}
		return stopped
	}
	level, err := s.Run(t)
	if level == nil {
		return p, err
	}
	p.level, p.State = level, judge.State()
	switch level.Stopped {
	case results.StoppedInFlight:
		p.Met, p.Backlog = false, settle.Growing
	case results.StoppedFailing:
		p.Met, p.Missed = false, true
	}
	trial := results.Trial{Level: len(s.result.Trials), Verdict: results.TrialUndecided}
	switch {
	case p.Missed:
		trial.Verdict = results.TrialMissed
	case p.Backlog == settle.Growing:
		trial.Verdict, p.Tightest = results.TrialBacklog, results.TrialBacklog
	case p.Met:
		trial.Verdict = results.TrialMet
	}
	s.result.Trials = append(s.result.Trials, trial)
	return p, err
}

func (p point) failed() bool { return p.Missed || p.Backlog == settle.Growing }

// trialAt sizes a trial. Its first skip records are not judged.
func (s *search) trialAt(load float64) (_ Trial, skip int) {
	// The requests of conversations' ramp-up and drain are not judged either, so more are sent.
	unjudgedTime := 2 * s.conversation.RampUp(s.loneE2E)
	if s.ByUsers {
		users, cycle := int(load), s.conversation.Seconds(s.loneE2E)
		requestRate := load * s.conversation.Turns / cycle
		// Users who all start at once are not the load that is asked about.
		return Trial{
			Users: users, Requests: s.trialRequests + 10*users + int(requestRate*unjudgedTime), Stagger: time.Duration(cycle * float64(time.Second)),
		}, users
	}
	requestRate := load * s.conversation.Turns
	// By Little's law so many would be in flight without any queue. A conversation is in flight while it pauses too.
	inService, pausing := requestRate*s.loneE2E, load*s.conversation.Pause.Seconds()
	return Trial{
		Rate: load, Requests: s.trialRequests + int(requestRate*(20*s.loneE2E+unjudgedTime)), InFlight: 200 + int(8*inService+2*pausing),
	}, 0
}

// try runs a trial that counts towards the bracket.
func (s *search) try(load float64) error {
	t, skip := s.trialAt(load)
	p, err := s.run(t, skip, func(state settle.State) bool { return state.Met || point{State: state}.failed() })
	if p.level == nil {
		return err
	}
	limited := p.level.Warned(diagnose.ClientLimited)
	switch {
	case limited && p.failed() || p.level.Stopped == results.StoppedResources:
		s.result.Outcome = results.ClientGaveOut
		return nil
	case err != nil:
		return err
	case p.failed():
		// The fit must see this load as too high, and clearly so if it was the backlog that failed it.
		p.Excess = max(p.Excess, 0.1)
		s.high = &p
		if !p.Missed {
			p.Excess = max(p.Excess, 2)
		}
	case p.Met:
		s.low = &p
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
	s.checkEnd(p)
	return nil
}

func (s *search) checkEnd(p point) {
	const (
		aloneBelow = 0.05 // requests in flight: with fewer, they hardly ever meet
		queuedFrom = 20   // times a lone request's E2E
	)
	switch {
	case s.low != nil && s.high != nil && s.narrow():
		s.result.Outcome = results.Found
	case p.failed() && (s.ByUsers && p.load == 1 || !s.ByUsers && p.load*s.conversation.Turns*s.loneE2E < aloneBelow):
		s.result.Outcome = results.MissedAlone
	case p.Met && s.ByUsers && s.high == nil && (int(p.load) >= s.MostUsers || *p.level.E2E.Mean > queuedFrom*1000*s.loneE2E):
		s.result.Outcome = results.Unbounded
	}
}

func (s *search) narrow() bool {
	ratio := s.high.load / s.low.load
	if !s.ByUsers {
		return ratio <= s.precision*1.02 // loads are rounded
	}
	// A whole number of users may sit exactly on the boundary, where no sample decides.
	return s.high.load-s.low.load <= 1 || ratio <= userPrecision || s.trialRequests > longTrial && (ratio <= ratePrecision || s.high.load-s.low.load <= 2)
}

func (s *search) conclude() {
	r := s.result
	if s.high != nil {
		r.High, r.Binding = &s.high.load, s.high.Tightest
	}
	if r.Outcome == results.OutOfTime {
		r.Needed = new(s.timeNeeded())
	}
	if s.low == nil {
		return
	}
	r.Low, r.Rate = &s.low.load, &s.low.load
	rates := s.low.level.Steady.Throughput
	if rates.Requests == nil {
		rates = s.low.level.Throughput
	}
	if s.ByUsers {
		r.Concurrency = new(int(s.low.load))
		r.Rate = rates.Requests
		r.OutputTokens = rates.OutputTokens
	} else {
		if load := s.boundary(); s.high != nil && load > 0 {
			r.Rate = new(min(max(load, s.low.load), s.high.load))
		}
		// A short trial's own rate is noisy, so tokens are scaled from those of an arrival.
		l := s.low.level
		r.OutputTokens = new(*r.Rate * s.conversation.Turns * float64(l.Tokens.Output) / float64(max(1, l.Requests.OK)))
	}
	if s.TargetRate > 0 && r.Rate != nil {
		r.TargetRate, r.Replicas = s.TargetRate, new(int(math.Ceil(s.TargetRate / *r.Rate)))
	}
}

// timeNeeded guesses the seconds that the rest of the search would take.
func (s *search) timeNeeded() float64 {
	rate, trials := s.result.PeakRate*0.7, 5.0
	if len(s.points) > 0 && !s.ByUsers {
		rate = s.points[len(s.points)-1].load * s.conversation.Turns
	}
	if s.low != nil && s.high != nil {
		trials = 1 + max(0, math.Log2(math.Log(s.high.load/s.low.load)/math.Log(ratePrecision)))
	}
	// A request that has not ended yet took at least the time so far.
	e2e := max(s.loneE2E, 1e-3)
	return math.Ceil(trials * (float64(s.trialRequests)/cmp.Or(rate, 1/e2e) + 10*e2e + s.conversation.RampUp(e2e)))
}
