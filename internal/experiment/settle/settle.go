// Package settle watches a level as it runs, and says when its SLOs are decided.
package settle

import (
	"math"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Judge takes a level's records in due order. Its conclusions stay valid however often it is asked.
type Judge struct {
	goals    []goal
	open     bool
	risk     float64
	n, next  int
	origin   stats.Time
	batches  []batch
	perBatch int
}

type goal struct {
	slo.Objective
	class   string
	tracker *slo.Tracker
}

// A batch is neighbouring requests. A stay is a request's seconds in the system.
type batch struct {
	n                  int
	stay, squares, due float64 // sums
}

// New starts judging a level against all of a run's objectives, at the given risk of a wrong conclusion.
func New(m *results.Method, open bool, risk float64) (*Judge, error) {
	j := &Judge{open: open, risk: risk, perBatch: 1}
	for _, class := range append([]results.Class{{SLOs: m.SLOs}}, m.Workload...) {
		for _, text := range class.SLOs {
			o, err := slo.Parse(text)
			if err != nil {
				return nil, err
			}
			j.goals = append(j.goals, goal{Objective: o, class: class.Name})
		}
	}
	return j, nil
}

// Add judges a record, and reports whether enough is new to be worth another look.
func (j *Judge) Add(r *stats.Record) (look bool) {
	if j.n == 0 {
		j.origin = r.Due
	}
	for i := range j.goals {
		g := &j.goals[i]
		if g.tracker == nil {
			g.tracker = slo.NewTracker(g.Objective, j.origin)
			g.tracker.RepeatedRisk = j.risk
		}
		if g.class == "" || g.class == r.Class {
			g.tracker.Add(r)
		}
	}
	j.addStay(r)
	if j.n++; j.n < j.next {
		return false
	}
	j.next = j.n + 1 + j.n/16
	return true
}

const fewestBatches = 8

// addStay keeps between 8 and 16 batches.
func (j *Judge) addStay(r *stats.Record) {
	if j.n%j.perBatch == 0 {
		if len(j.batches) == 2*fewestBatches {
			for i := range fewestBatches {
				a, b := j.batches[2*i], j.batches[2*i+1]
				j.batches[i] = batch{a.n + b.n, a.stay + b.stay, a.squares + b.squares, a.due + b.due}
			}
			j.batches, j.perBatch = j.batches[:fewestBatches], 2*j.perBatch
		}
		j.batches = append(j.batches, batch{})
	}
	b, stay := &j.batches[len(j.batches)-1], (r.End - r.Due).Seconds()
	b.n, b.stay, b.squares, b.due = b.n+1, b.stay+stay, b.squares+stay*stay, b.due+(r.Due-j.origin).Seconds()
}

// Backlog is what is known of the queue.
type Backlog int

// The states of the backlog.
const (
	Unsure Backlog = iota
	Steady
	Growing
)

// backlog looks at how the time in the system moves. In overload it rises by
// (load / capacity − 1) seconds each second, however generous the SLO is.
func (j *Judge) backlog() Backlog {
	if j.n < 4*fewestBatches {
		return Unsure
	}
	mean := func(b batch) (stay, due float64) { return b.stay / float64(b.n), b.due / float64(b.n) }
	whole := j.batches[:j.n/j.perBatch]
	// The first quarter is the ramp-up, in which a batching server slows down without any backlog.
	early, from := mean(whole[len(whole)/4])
	late, to := mean(whole[len(whole)-1])
	low, high, scatter := early, early, 0.0
	for _, b := range whole[len(whole)/4:] {
		stay, _ := mean(b)
		low, high = min(low, stay), max(high, stay)
		scatter += max(0, b.squares/float64(b.n)-stay*stay) / float64(len(whole)-len(whole)/4)
	}
	const (
		drift = 0.02 // a steady queue stays within this share of the time watched
		stays = 4    // the watch must last this many requests' time
	)
	// A queue exactly at capacity wanders like a random walk, by about √(2n) requests.
	// Replies of varied length move a batch's mean without any queue, and far, being skewed.
	n := float64(j.n) * 3 / 4
	noise := math.Hypot(2.5*math.Sqrt(2*n)*(to-from)/n, 5*math.Sqrt(2*scatter/float64(j.perBatch-1)))
	first, _ := mean(whole[0])
	switch {
	case !j.open && to >= 2*late, j.open && to >= stays*late && high-low <= drift*(to-from):
		return Steady
	case j.open && to >= stays*first && late-early > noise:
		return Growing
	}
	return Unsure
}

// State is the judgement so far.
type State struct {
	Requests int
	Backlog  Backlog
	// Missed says that some objective is conclusively missed, Met that all are conclusively met, and Settled that each is one or the other.
	Missed, Met, Settled bool
	// Binding is the objective that is nearest to being missed, or furthest past it.
	Binding string
	// Excess is the log odds of a miss of that objective, less those that it allows. Above zero it is missed.
	Excess float64
}

// State looks at the records so far.
func (j *Judge) State() State {
	s := State{Requests: j.n, Backlog: j.backlog(), Met: j.n > 0, Settled: j.n > 0, Excess: math.Inf(-1)}
	logOdds := func(p float64) float64 { return math.Log(p / (1 - p)) }
	for _, g := range j.goals {
		var r slo.Result
		if g.tracker != nil {
			r = g.tracker.Result(j.open && s.Backlog != Steady)
		}
		decided := r.Conclusive && (!*r.Met || s.Backlog == Steady)
		s.Settled, s.Met, s.Missed = s.Settled && decided, s.Met && decided && *r.Met, s.Missed || decided && !*r.Met
		if r.Met == nil {
			continue
		}
		n := float64(r.Judged)
		excess := logOdds(((1-*r.Attainment)*n+0.1)/(n+0.2)) - logOdds(min(max(1-g.Target, 1e-6), 0.999))
		if excess > s.Excess {
			if s.Excess, s.Binding = excess, r.Objective; g.class != "" {
				s.Binding = g.class + ": " + r.Objective
			}
		}
	}
	return s
}
