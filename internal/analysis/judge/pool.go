package judge

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// pooled is all that was measured at one load, over several blocks or runs.
type pooled struct {
	// Level has their counts and verdicts added up. Its other figures are those of the one that missed most.
	*results.Level
	// stalled says that in one of them the users were stuck.
	stalled bool
}

// pool adds up the levels that have the same place in their runs.
func pool(runs ...*results.Run) (loads []pooled) {
	var places [][]*results.Level
	for _, run := range runs {
		place := -1
		for _, l := range run.Levels {
			if l.Block <= 1 || place < 0 {
				place++
			}
			if place == len(places) {
				places = append(places, nil)
			}
			places[place] = append(places[place], l)
		}
	}
	for _, levels := range places {
		loads = append(loads, pooled{sum(levels), slices.ContainsFunc(levels, (*results.Level).UsersStalled)})
	}
	return loads
}

// Loads lists a run's levels, with the blocks of each load as one. A block alone is too short to be judged.
func Loads(run *results.Run) (levels []*results.Level) {
	for _, p := range pool(run) {
		levels = append(levels, p.Level)
	}
	return levels
}

func sum(levels []*results.Level) *results.Level {
	if len(levels) == 1 {
		return levels[0]
	}
	misses := func(l *results.Level) (n int) {
		for _, v := range l.Verdicts() {
			n += v.Judged - v.Within()
		}
		return n + l.Requests.Failed
	}
	worst := slices.MaxFunc(levels, func(a, b *results.Level) int { return cmp.Compare(misses(a), misses(b)) })
	all := *worst
	all.Classes, all.Stages = slices.Clone(worst.Classes), slices.Clone(worst.Stages)
	overloaded := 0
	for _, l := range levels {
		if Overloaded(l) {
			overloaded++
		}
		if l == worst {
			continue
		}
		all.Group = addGroups(all.Group, l.Group)
		all.Quality = addQuality(all.Quality, l.Quality)
		all.Diagnosis.Pause = max(all.Diagnosis.Pause, l.Diagnosis.Pause)
		for i := range min(len(all.Classes), len(l.Classes)) {
			all.Classes[i].Group = addGroups(all.Classes[i].Group, l.Classes[i].Group)
		}
		for i := range min(len(all.Stages), len(l.Stages)) {
			all.Stages[i].Group = addGroups(all.Stages[i].Group, l.Stages[i].Group)
		}
	}
	all.Little.Verdict = stats.Holds
	if 2*overloaded > len(levels) {
		all.Little.Verdict = stats.Violated
	}
	return &all
}

// addQuality keeps the first one's verdict, which the blocks of a load share.
func addQuality(a, b *results.Quality) *results.Quality {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	both := *a
	both.Replies = a.Plus(&b.Replies)
	if b.Corrupted != nil {
		both.Corrupted = new(*b.Corrupted + *cmp.Or(a.Corrupted, new(0)))
	}
	return &both
}

func addGroups(a, b results.Group) results.Group {
	a.Duration += b.Duration
	a.Requests.Sent += b.Requests.Sent
	a.Requests.Unsent += b.Requests.Unsent
	a.Requests.OK += b.Requests.OK
	a.Requests.Empty += b.Requests.Empty
	a.Requests.Failed += b.Requests.Failed
	a.SLOs = slices.Clone(a.SLOs)
	for i := range min(len(a.SLOs), len(b.SLOs)) {
		a.SLOs[i] = addResults(a.SLOs[i], b.SLOs[i])
	}
	if a.Assumed != nil && b.Assumed != nil {
		a.Assumed = new(addResults(*a.Assumed, *b.Assumed))
	}
	a.Assumed = cmp.Or(a.Assumed, b.Assumed)
	return a
}

func addResults(a, b slo.Result) slo.Result {
	within := a.Within() + b.Within()
	agree := a.Met != nil && b.Met != nil && *a.Met == *b.Met
	a.Judged += b.Judged
	a.Unjudged += b.Unjudged
	a.Unknown += b.Unknown
	a.Effective += b.Effective
	a.Conclusive, a.Needed = agree && (a.Conclusive || b.Conclusive), nil
	if a.Judged > 0 {
		a.Attainment = new(float64(within) / float64(a.Judged))
	}
	return a
}
