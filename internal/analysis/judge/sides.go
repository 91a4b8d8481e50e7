package judge

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file judges each side of a comparison by its own run, and holds the two verdicts against each other.

// side is all that one side of a comparison measured at one load, over its runs or blocks.
type side struct {
	level  *results.Level // the first
	checks []Check
	// levels counts the runs or blocks, and overloaded and stalled count those of them that were so.
	levels, overloaded, stalled int
	succeeded                   int
}

// byPlace pools the levels that have the same place in their runs.
func byPlace(runs []*results.Run) (loads []side) {
	for _, run := range runs {
		place := -1
		for _, l := range run.Levels {
			if l.Block <= 1 || place < 0 {
				place++
			}
			if place == len(loads) {
				loads = append(loads, side{level: l})
			}
			loads[place].add(run, l)
		}
	}
	for _, s := range loads {
		for i := range s.checks {
			s.checks[i].Finding = Finding{}
			s.checks[i].decide(s.level)
		}
	}
	return loads
}

func (s *side) add(run *results.Run, l *results.Level) {
	s.levels++
	s.succeeded += l.Requests.OK
	if Overloaded(l) && run.HasSLOs() {
		s.overloaded++
	}
	if l.UsersStalled() {
		s.stalled++
	}
	for _, c := range Checks(run, l) {
		sum := s.find(c)
		if sum == nil {
			s.checks = append(s.checks, c)
			continue
		}
		within := sum.Within() + c.Within()
		sum.Judged += c.Judged
		sum.Unknown += c.Unknown
		sum.Effective += c.Effective
		sum.Attainment = new(float64(within) / float64(max(1, sum.Judged)))
	}
}

func (s *side) find(c Check) *Check {
	i := slices.IndexFunc(s.checks, func(own Check) bool { return own.Objective == c.Objective && own.Stage == c.Stage })
	if i < 0 {
		return nil
	}
	return &s.checks[i]
}

// ownRuns finds what the base passes and the new side does not. It also lists the objectives that both miss.
func ownRuns(base, next []*results.Run) (f Finding, shared []string) {
	before, after := byPlace(base), byPlace(next)
	for i := range min(len(before), len(after)) {
		a, b := &before[i], &after[i]
		if b.stalled > 0 && a.stalled == 0 {
			f.worsen(results.Missed, "the new side's users were stuck on requests that had stalled, at %s", b.level.Load)
		}
		// Failures miss every other SLO too, so they are named first.
		ofErrors := func(c Check) bool { return c.objective.Metric == slo.Errors }
		others := slices.DeleteFunc(slices.Clone(b.checks), ofErrors)
		errors := slices.DeleteFunc(slices.Clone(b.checks), func(c Check) bool { return !ofErrors(c) })
		for _, c := range append(errors, others...) {
			switch was := a.find(c); {
			case was == nil || c.Outcome == results.Passed:
			case was.Outcome == results.Missed && c.Outcome == results.Missed:
				shared = append(shared, c.Objective+" "+c.place(b.level))
			case was.Outcome != results.Passed:
			case c.Outcome != results.Missed:
				f.worsen(results.Undecided, "the base meets %s, but on the new side %s", c.Objective, c.Reason)
			case missesBeyondChance(was, &c):
				f.worsen(results.Missed, "%s", newMiss(&c, b.level))
			default:
				f.worsen(results.Undecided, "%s, but chance could explain that", newMiss(&c, b.level))
			}
		}
		if 2*b.overloaded > b.levels && 2*a.overloaded <= a.levels {
			f.worsen(results.Undecided, "the new side's backlog was growing at %s, and the base's was not", b.level.Load)
		}
	}
	return f, shared
}

func newMiss(c *Check, l *results.Level) string {
	return fmt.Sprintf("the new side misses %s %s, which the base meets: %s", c.Objective, c.place(l), c.missedShare())
}

// missesBeyondChance asks how the misses are split between the sides. Given their total, an unchanged server
// splits them as it does the requests. Requests in a queue miss together, so both count at their effective number.
func missesBeyondChance(base, next *Check) bool {
	// The side that looks worse is the one that is tested, so this is stricter than the usual 5%.
	const risk = 0.01
	misses := func(c *Check) float64 { return float64(c.misses()) * c.Effective / float64(max(1, c.Judged)) }
	if misses(next) == 0 || base.Effective == 0 {
		return false
	}
	share := next.Effective / (base.Effective + next.Effective)
	return mathext.RegIncBeta(misses(next), misses(base)+1, share) < risk
}

// NeedsMoreTurns reports whether two servers that took turns should take some more.
// A side that stood still, and has no more than the luck of its turns to thank for a pass, is not yet known.
func NeedsMoreTurns(base, next *results.Run, load results.Load) bool {
	const long = 1000 // ms; with no SLO to go by, anything shorter may be the machine's own noise
	paused := slices.ContainsFunc(next.Levels, func(l *results.Level) bool {
		return l.Load.Same(load) && (PauseMatters(&next.Method, l) || !next.HasSLOs() && l.Diagnosis.Pause > long)
	})
	f, _ := ownRuns([]*results.Run{base}, []*results.Run{next})
	return paused && f.Outcome != results.Missed
}
