package judge

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file judges each side of a comparison by its own run, and holds the two verdicts against each other.

// ownRuns finds what the base passes and the new side does not. It also lists the objectives that both miss.
func ownRuns(base, next []*results.Run) (f Finding, shared []string) {
	before, after := pool(base...), pool(next...)
	for i := range min(len(before), len(after)) {
		a, b := before[i], after[i]
		if b.stalled && !a.stalled {
			f.worsen(results.Missed, "the new side's users were stuck on requests that had stalled, %s", at(b.Load))
		}
		ofBase := checksOf(a.Level)
		for _, c := range byWeight(checksOf(b.Level)) {
			same := slices.IndexFunc(ofBase, func(own Check) bool {
				return own.Objective == c.Objective && own.stage == c.stage
			})
			if same < 0 || c.Outcome == results.Passed {
				continue
			}
			switch was := &ofBase[same]; {
			case was.Outcome == results.Missed && c.Outcome == results.Missed:
				shared = append(shared, c.Objective+" "+c.place(b.Level))
			case was.Outcome != results.Passed:
			case c.Outcome != results.Missed:
				f.worsen(results.Undecided, "the base meets %s, but on the new side %s", c.Objective, c.Reason)
			case missesBeyondChance(was, &c):
				f.worsen(results.Missed, "%s", newMiss(&c, b.Level))
			default:
				f.worsen(results.Undecided, "%s, but chance could explain that", newMiss(&c, b.Level))
			}
		}
		if Overloaded(b.Level) && !Overloaded(a.Level) {
			f.worsen(results.Undecided, "the new side's backlog was growing %s, and the base's was not", at(b.Load))
		}
	}
	return f, shared
}

// longPause is in ms. Anything shorter may be the machine's own noise.
const longPause = 1000

// newPause describes a long pause that only the new side had; empty if there was none.
// How many requests it hits depends on the luck of the turns, and so a pass beside it is no proof.
func newPause(base, next []*results.Run) string {
	before, after := pool(base...), pool(next...)
	for i := range min(len(before), len(after)) {
		pause := after[i].Diagnosis.Pause
		matters := !next[0].HasSLOs() || PauseMatters(&next[0].Method, after[i].Level)
		if pause > longPause && matters && before[i].Diagnosis.Pause < pause/2 {
			return fmt.Sprintf("the new side stood still for %s %s, and the base never did",
				human.Ms(pause), at(after[i].Load))
		}
	}
	return ""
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
	paused := slices.ContainsFunc(next.Levels, func(l *results.Level) bool {
		return l.Load.Same(load) && (PauseMatters(&next.Method, l) || !next.HasSLOs() && l.Diagnosis.Pause > longPause)
	})
	f, _ := ownRuns([]*results.Run{base}, []*results.Run{next})
	return paused && f.Outcome != results.Missed
}
