// Package settle watches a level as it runs, and says when its SLOs are decided.
//
// Stopping at the first conclusion would defeat a fixed confidence bound, so it uses the sequential
// test of slo.Tracker, which holds however often it is asked. It sends nothing and reads no clock.
package settle

import (
	"math"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Judge takes a level's records in due order.
type Judge struct {
	goals    results.Goals
	trackers []*slo.Tracker // one for each goal, from the first record on
	// assumed judges the errors that no goal limits.
	assumed *slo.Tracker
	open    bool
	risk    float64
	trend   trend
	// nextLook is the number of requests at which the state is next worth working out.
	nextLook int
}

// New starts judging a level against all of a run's objectives, at the given risk of a wrong conclusion.
func New(m *results.Method, open bool, risk float64) *Judge {
	return &Judge{goals: m.Goals(), open: open, risk: risk}
}

// Add judges a record, and reports whether enough is new to be worth another look.
func (j *Judge) Add(r *stats.Record) (look bool) {
	if j.assumed == nil {
		for _, goal := range j.goals {
			tracker := slo.NewTracker(goal.Objective, r.Due)
			tracker.RepeatedRisk = j.risk
			j.trackers = append(j.trackers, tracker)
		}
		j.assumed = slo.NewTracker(results.AssumedSLO, r.Due)
		j.assumed.RepeatedRisk = j.risk
	}
	if j.goals.Assumes(r.Class) {
		j.assumed.Add(r)
	}
	for i, goal := range j.goals {
		if goal.Covers(r) {
			j.trackers[i].Add(r)
		}
	}
	j.trend.add(r)
	n := j.trend.requests
	if n < j.nextLook {
		return false
	}
	const newShare = 16 // one part in so many must be new, since a look costs far more than a record
	j.nextLook = n + 1 + n/newShare
	return true
}

// State is the judgement so far.
type State struct {
	Requests int
	Backlog  Backlog
	// Missed says that some objective is conclusively missed, Met that all are
	// conclusively met, and Settled that each is one or the other.
	Missed, Met, Settled bool
	// Unknown says that requests which could not be judged leave some objective open.
	Unknown bool
	// Tightest is the objective that is nearest to being missed, or furthest past it; empty if none could be judged.
	Tightest string
	// Excess is the log odds of a miss of that objective, less those that it allows. Above zero it is missed.
	Excess float64
}

// State looks at the records so far.
func (j *Judge) State() State {
	n := j.trend.requests
	s := State{Requests: n, Backlog: j.trend.backlog(j.open), Met: n > 0, Settled: n > 0, Excess: math.Inf(-1)}
	for i, tracker := range j.trackers {
		r := tracker.Result(j.open && s.Backlog != Steady)
		// A miss stands whatever the queue does next. A pass holds only if the queue is steady.
		missed := r.Conclusive && !*r.Met
		met := r.Conclusive && *r.Met && s.Backlog == Steady
		s.Missed = s.Missed || missed
		s.Met = s.Met && met
		s.Settled = s.Settled && (met || missed)
		s.Unknown = s.Unknown || r.Met == nil && r.Unknown > 0
		if r.Judged == 0 {
			continue
		}
		excess := excessOfMisses(r, j.goals[i].Target)
		if excess > s.Excess {
			s.Excess, s.Tightest = excess, j.goals[i].String()
		}
	}
	// The user did not ask for proof of the assumed SLO, so it counts only against a pass.
	const fewest = 20 // so that the other classes have had their turn
	if n < fewest {
		return s
	}
	r := j.assumed.Result(false)
	if r.Met != nil && !*r.Met {
		s.Met = false
		s.Missed = s.Missed || r.Conclusive
		s.Settled = s.Missed
		excess := excessOfMisses(r, results.AssumedSLO.Target)
		if excess > s.Excess {
			s.Excess, s.Tightest = excess, r.Objective
		}
	}
	return s
}

func excessOfMisses(r slo.Result, target float64) float64 {
	logOdds := func(p float64) float64 { return math.Log(p / (1 - p)) }
	// A tenth of a request on each side keeps the odds finite when all or none missed.
	// Those that could not be judged count as misses, since no pass may rest on them.
	n := float64(r.Judged + r.Unknown)
	const prior = 0.1
	missed := (n - float64(r.Within()) + prior) / (n + 2*prior)
	const fewestAllowed, mostAllowed = 1e-6, 0.999 // for the same reason, at p100 and p0
	allowed := min(max(1-target, fewestAllowed), mostAllowed)
	return logOdds(missed) - logOdds(allowed)
}
