// Package capacity finds the highest load that meets the SLOs.
//
// Each trial stops as soon as it is conclusive, which is quick far from the
// boundary and takes forever on it. So the search estimates where the boundary
// is from all trials so far, and then proves a load on each side of it.
package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/base/human"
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
	// Scouting trials look for throughput, and so leave out the pauses of conversations.
	Scouting bool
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
	result    *results.Capacity
	points    []point
	low, high *point
	talk      results.Conversation
	stay      float64 // seconds that a lone request takes
	patience  int     // requests after which a trial is left undecided
	precision float64 // the high / low that is aimed at
}

// The high / low that a search first aims at.
const (
	ratePrecision = 1.22
	userPrecision = 1.05
)

// stubborn is the patience beyond which a search settles for a wider bracket.
const stubborn = 4000

// Find runs the search. With an error, it still returns the bracket so far.
func (s Search) Find() (*results.Capacity, error) {
	f := &search{Search: s, talk: s.Method.Arrival(), patience: 1500, precision: ratePrecision, result: &results.Capacity{By: "rate", Outcome: results.OutOfTime, Trials: []results.Trial{}}}
	if s.ByUsers {
		f.result.By = "concurrency"
	}
	load, err := f.scout()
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
	judge, err := settle.New(s.Method, t.Rate > 0, risk)
	if err != nil {
		return point{}, err
	}
	p, stopped := point{load: t.Rate + float64(t.Users)}, false
	t.Within = s.Left()
	full := settle.FullLoad{Conversation: s.talk}
	t.Watch = func(r *stats.Record) bool {
		ready := []*stats.Record{r}
		if !t.Scouting {
			ready = full.Take(r)
		}
		for _, r := range ready {
			if skip--; !stopped && skip < 0 && r.Outcome != stats.Cancelled && judge.Add(r) {
				stopped = enough(judge.State())
			}
		}
		return stopped
	}
	if p.level, err = s.Run(t); p.level == nil {
		return p, err
	}
	switch p.State = judge.State(); p.level.Stopped {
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
		trial.Verdict, p.Binding = results.TrialBacklog, results.TrialBacklog
	case p.Met:
		trial.Verdict = results.TrialMet
	}
	s.result.Trials = append(s.result.Trials, trial)
	return p, err
}

func (p point) failed() bool { return p.Missed || p.Backlog == settle.Growing }

// try runs a trial that counts towards the bracket.
func (s *search) try(load float64) error {
	// A conversation is in flight while it pauses too, and those of the ramp-up and the drain are not judged.
	turns, unjudged := load*s.talk.Turns, 2*s.talk.RampUp(s.stay)
	t, skip := Trial{Rate: load, Requests: s.patience + int(turns*(20*s.stay+unjudged)), InFlight: 200 + int(8*turns*s.stay+2*load*s.talk.Pause.Seconds())}, 0
	if s.ByUsers {
		// Users who all start at once are not the load that is asked about.
		skip = int(load)
		round := s.talk.Seconds(s.stay)
		t = Trial{Users: skip, Requests: s.patience + 10*skip + int(turns/round*unjudged), Stagger: time.Duration(round * float64(time.Second))}
	}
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
		s.high, p.Excess = &p, max(p.Excess, 0.1)
		if !p.Missed {
			p.Excess = max(p.Excess, 2)
		}
	case p.Met:
		s.low = &p
	case p.Binding == "" && s.Left() > 0:
		s.result.Outcome = results.NothingJudged
	default:
		// Where misses rise slowly with the load, a narrow bracket would take hours to prove.
		if s.patience += s.patience / 2; s.patience > stubborn {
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
	const aloneBelow, queuedFrom = 0.05, 20
	switch {
	case s.low != nil && s.high != nil && s.narrow():
		s.result.Outcome = results.Found
	case p.failed() && (s.ByUsers && p.load == 1 || !s.ByUsers && p.load*s.talk.Turns*s.stay < aloneBelow):
		s.result.Outcome = results.MissedAlone
	case p.Met && s.ByUsers && s.high == nil && (int(p.load) >= s.MostUsers || *p.level.E2E.Mean > queuedFrom*1000*s.stay):
		s.result.Outcome = results.Unbounded
	}
}

func (s *search) narrow() bool {
	ratio := s.high.load / s.low.load
	if !s.ByUsers {
		return ratio <= s.precision*1.02 // loads are rounded
	}
	// A whole number of users may sit exactly on the boundary, where no sample decides.
	return s.high.load-s.low.load <= 1 || ratio <= userPrecision || s.patience > stubborn && (ratio <= ratePrecision || s.high.load-s.low.load <= 2)
}

// boundary estimates the load at which the excess of misses crosses zero.
// It is 0 if no trial lies on one of the sides.
func (s *search) boundary() (load float64, lowest, highest float64) {
	type block struct{ x, y, weight float64 }
	var blocks []block
	sorted := slices.SortedFunc(slices.Values(s.points), func(a, b point) int { return cmp.Compare(a.load, b.load) })
	// Misses can only rise with the load, so neighbours that say otherwise are pooled.
	for _, p := range sorted {
		b := block{math.Log(p.load), max(p.Excess, -3), float64(p.Requests + 1)}
		for n := len(blocks) - 1; n >= 0 && (blocks[n].y > b.y || blocks[n].x == b.x); n-- {
			a, total := blocks[n], blocks[n].weight+b.weight
			b, blocks = block{(a.x*a.weight + b.x*b.weight) / total, (a.y*a.weight + b.y*b.weight) / total, total}, blocks[:n]
		}
		blocks = append(blocks, b)
	}
	if i := slices.IndexFunc(blocks, func(b block) bool { return b.y >= 0 }); i > 0 {
		a, b := blocks[i-1], blocks[i]
		load = math.Exp(a.x + (b.x-a.x)*a.y/(a.y-b.y))
	}
	return load, sorted[0].load, sorted[len(sorted)-1].load
}

// next chooses the load to try.
func (s *search) next() float64 {
	if len(s.points) == 0 {
		return 0 // the search has ended
	}
	low, high := 0.0, math.Inf(1)
	if s.low != nil {
		low = s.low.load
	}
	if s.high != nil {
		high = s.high.load
	}
	precision, step := s.precision, 1.4
	if s.ByUsers {
		precision, step = userPrecision, 2
	}
	load, lowest, highest := s.boundary()
	switch last := s.points[len(s.points)-1]; {
	case load == 0 && (last.Excess >= 0 || s.high != nil) && s.low == nil:
		load = lowest / 2
	case load == 0 && s.high == nil:
		// A load that already shows misses is near the boundary, and a full step would overshoot.
		if load = highest * step; last.Excess > -1.5 && !s.ByUsers {
			load = highest * precision
		}
	case load <= low && s.high == nil:
		load = low * precision
	case load <= low || load >= high:
		load = math.Sqrt(max(low, high/4) * min(high, 4*low+load))
	case load/low > high/load: // the lower side is the less sure
		load = min(load/math.Sqrt(precision), max(high/precision, load/precision))
	default:
		load = max(load*math.Sqrt(precision), min(low*precision, load*precision))
	}
	if load = min(load, highest*step); s.ByUsers {
		return min(max(math.Round(load), low+1), high-1, float64(s.MostUsers))
	}
	return rounded(load)
}

// rounded keeps three digits, so that a rate can be typed again.
func rounded(rate float64) float64 { return human.Round(rate, 3) }

func (s *search) conclude() {
	r := s.result
	if s.high != nil {
		r.High, r.Binding = &s.high.load, s.high.Binding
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
	if load, _, _ := s.boundary(); s.ByUsers {
		r.Concurrency, r.Rate, r.OutputTokens = new(int(s.low.load)), rates.Requests, rates.OutputTokens
	} else {
		if s.high != nil && load > 0 {
			r.Rate = new(min(max(load, s.low.load), s.high.load))
		}
		// A short trial's own rate is noisy, so tokens are scaled from those of an arrival.
		l := s.low.level
		r.OutputTokens = new(*r.Rate * s.talk.Turns * float64(l.Tokens.Output) / float64(max(1, l.Requests.OK)))
	}
	if s.TargetRate > 0 && r.Rate != nil {
		r.TargetRate, r.Replicas = s.TargetRate, new(int(math.Ceil(s.TargetRate / *r.Rate)))
	}
}

// timeNeeded guesses the seconds that the rest of the search would take.
func (s *search) timeNeeded() float64 {
	rate, trials := s.result.PeakRate*0.7, 5.0
	if len(s.points) > 0 && !s.ByUsers {
		rate = s.points[len(s.points)-1].load * s.talk.Turns
	}
	if s.low != nil && s.high != nil {
		trials = 1 + max(0, math.Log2(math.Log(s.high.load/s.low.load)/math.Log(ratePrecision)))
	}
	// A request that has not ended yet took at least the time so far.
	stay := max(s.stay, 1e-3)
	return math.Ceil(trials * (float64(s.patience)/cmp.Or(rate, 1/stay) + 10*stay + s.talk.RampUp(stay)))
}
