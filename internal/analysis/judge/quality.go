package judge

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file chooses the baseline of each level's replies, and gives the level its verdict.

// Quality writes the baseline and the verdict of every level that has counts. The blocks of a load share theirs.
func Quality(run *results.Run) {
	loads, risk := Loads(run), riskAtEachLoad(run)
	place := -1
	for _, l := range run.Levels {
		if l.Block <= 1 || place < 0 {
			place++
		}
		if l.Quality != nil {
			whole := assess(loads[place], baselineOf(run, loads[place], risk), risk)
			if whole.Verdict != results.Worse {
				if since := assess(loads[place], beforeAnyLoad(run, l), sideRisk*risk); since.Verdict == results.Worse {
					whole = since
				}
			}
			l.Quality.Baseline, l.Quality.Verdict, l.Quality.Reason = whole.Baseline, whole.Verdict, whole.Reason
		}
	}
}

func riskAtEachLoad(run *results.Run) float64 {
	const trials = 10 // of a search, whose verdicts must not change as it goes on
	if run.Method.Setup.Searches() {
		return qualityRisk / trials
	}
	return qualityRisk / float64(max(1, len(Loads(run))-1))
}

func assess(l *results.Level, baseline *results.Baseline, risk float64) results.Quality {
	q, base := *l.Quality, cmp.Or(baseline, new(results.Baseline))
	q.Baseline, q.Verdict, q.Reason = baseline, results.Unclear, ""
	own := q.Replies
	if base.From == results.FromWarmUp { // a longer reply has more room to go wrong
		own = results.Replies{Garbled: own.Early, Ordinary: own.Ordinary, CodeWords: own.CodeWords}
	}
	was, is, rose := firstRise(base.Replies, own, risk)
	if !rose {
		was, is = endedAtOnce(base.Replies), endedAtOnce(own)
		rose = chanceOfSplit(was, is) < sideRisk*risk
	}
	switch {
	case provenBad(&q) != "":
		q.Verdict, q.Reason = results.Worse, provenBad(&q)+" "+withLoad(l.Load)
	case rose:
		if base.From == results.FromWarmUp && is.noun == questions {
			q.Baseline = &results.Baseline{Replies: base.Replies, From: results.FromIdle}
		} else if base.From == results.FromWarmUp {
			is.bad = q.Garbled
		}
		place := BaselinePlace(q.Baseline)
		if base.Load != nil && base.Load.Mode == results.Closed && l.Load.Mode == results.Closed {
			place = "with " + human.Count(users(*base.Load)) // the users have just been named
		}
		q.Verdict, q.Reason = results.Worse, wordRise(was, is, place, withLoad(l.Load))
	case noRise(base.Replies, q.Replies):
		q.Verdict = results.Same
	}
	return q
}

// baselineOf is nil if the level has none.
func baselineOf(run *results.Run, l *results.Level, risk float64) *results.Baseline {
	m := &run.Method
	idle := firstIdleReplies(m)
	// Each level gets other rows of a file, which may be harder ones. So nothing beats its own, sent again.
	if l.Recheck != nil && l.Recheck.Ordinary > 0 && m.HasFile() {
		own := results.Replies{CodeWords: idle.CodeWords}.Plus(l.Recheck)
		return &results.Baseline{Replies: own, From: results.FromIdle}
	}
	for _, other := range run.Levels {
		idle = idle.Plus(other.Recheck)
	}
	light := lightest(run)
	if !light.Load.Same(l.Load) && light.Quality != nil &&
		assess(light, idleBaseline(m, idle, light.Load), risk).Verdict != results.Worse {
		both := idle.Plus(&light.Quality.Replies)
		return &results.Baseline{Replies: both, From: results.FromLightest, Load: &light.Load}
	}
	return idleBaseline(m, idle, l.Load)
}

// firstIdleReplies are those that the idle server gave before the first level.
func firstIdleReplies(m *results.Method) results.Replies {
	idle := new(results.Replies).Plus(m.IdleReplies)
	if m.CannotRepeat() {
		return idle
	}
	return idle.Plus(m.Questions)
}

// beforeAnyLoad is a second baseline. A load can do damage that lasts, as to a cache, and the idle server's later
// replies are then as bad as the load's. It is nil for a file, whose first rows may just be easier.
func beforeAnyLoad(run *results.Run, l *results.Level) *results.Baseline {
	m, first := &run.Method, run.Levels[0]
	switch {
	case m.HasFile() || l.Load.Alone():
		return nil
	case first.Load.Alone() && first.Quality != nil:
		both := firstIdleReplies(m).Plus(&first.Quality.Replies)
		return &results.Baseline{Replies: both, From: results.FromLightest, Load: &first.Load}
	}
	return idleBaseline(m, firstIdleReplies(m), l.Load)
}

// idleBaseline falls back on the brief warm-up, for a load at which requests can meet.
func idleBaseline(m *results.Method, idle results.Replies, load results.Load) *results.Baseline {
	switch {
	case idle.Ordinary == 0 && m.WarmReplies != nil && !load.Alone():
		return &results.Baseline{Replies: idle.Plus(m.WarmReplies), From: results.FromWarmUp}
	case idle.Checked > 0:
		return &results.Baseline{Replies: idle, From: results.FromIdle}
	}
	return nil
}

// lightest adds up the levels of the lightest load.
func lightest(run *results.Run) *results.Level {
	load := slices.MinFunc(run.Levels, func(a, b *results.Level) int { return compareLoads(a.Load, b.Load) }).Load
	return sum(slices.DeleteFunc(slices.Clone(run.Levels), func(l *results.Level) bool { return !l.Load.Same(load) }))
}

func withLoad(load results.Load) string {
	if load.Mode == results.Closed {
		return "with " + load.AmountName()
	}
	return at(load)
}

// BaselinePlace says where a baseline is from.
func BaselinePlace(b *results.Baseline) string {
	switch {
	case b.From == results.FromWarmUp:
		return "in the warm-up"
	case b.Load == nil:
		return "on the idle server"
	}
	return withLoad(*b.Load)
}

// NeedsRecheck reports whether so many more requests to the idle server could show that a level's replies are worse.
// They are questions, or else the level's own. It is asked after each one, and so wants more proof than a verdict.
func NeedsRecheck(run *results.Run, l *results.Level, asks bool, more int) bool {
	const (
		risk   = qualityRisk / 20
		fewest = 10 // replies, before their share is taken to last
	)
	if l.Quality == nil || l.Load.Alone() || provenBad(l.Quality) != "" {
		return false
	}
	base := cmp.Or(baselineOf(run, l, riskAtEachLoad(run)), new(results.Baseline))
	if base.From == results.FromWarmUp {
		base = &results.Baseline{Replies: results.Replies{CodeWords: base.CodeWords}}
	}
	otherRows := run.Method.HasFile() && !asks && cmp.Or(l.Recheck, new(results.Replies)).Ordinary == 0
	before, could := rates(base.Replies), false
	for i, is := range rates(l.Quality.Replies) {
		was := before[i]
		if chanceOfSplit(was, is) < risk {
			return otherRows && is.noun != questions
		} else if (is.noun == questions) != asks {
			continue
		}
		later := rate{bad: was.bad, of: was.of + more}
		if was.of >= fewest {
			later.bad += int(was.share() * float64(more))
		}
		could = could || chanceOfSplit(later, is) < qualityRisk/2
	}
	return could && more > 0
}

// Flaws counts the ways in which some replies were bad, in words.
func Flaws(r results.Replies) string {
	var parts []string
	for _, way := range rates(r)[1:] {
		parts = append(parts, human.When(way.bad > 0 && way.ofWords == nil, "%s of %s %s %s",
			human.Count(way.bad), human.Count(way.of), way.noun, way.verb))
	}
	if brief := endedAtOnce(r); brief.bad > r.Bad { // beside worse flaws, it is likely the model's way
		parts = append(parts,
			fmt.Sprintf("%s of %s replies %s", human.Count(brief.bad), human.Count(brief.of), brief.verb))
	}
	parts = append(parts, human.IfKnown(r.WordErrorRate, human.Percent, "the word error rate was %s"),
		human.When(r.Crossed > 0, "%s showed one user's text to another", human.Count(r.Crossed)))
	return human.Join(", ", parts...)
}

// repliesCertainty is for a level whose replies are worse.
func repliesCertainty(m *results.Method, l *results.Level) string {
	q := l.Quality
	if provenBad(q) != "" {
		return "yes: that does not happen by chance"
	}
	if m.HasFile() && l.Load.Trace == nil && q.Baseline.From == results.FromLightest {
		return "not fully: each level got other rows of the file; with --check, the same ones are tried again"
	}
	return fmt.Sprintf("yes, on %s replies against %s", human.Count(q.Checked), human.Count(q.Baseline.Checked))
}

// whyNoAnswers says why an SLO on wrong answers had none to judge; empty if that is not what happened.
func whyNoAnswers(m *results.Method, l *results.Level, checks []Check) string {
	unjudged := func(c Check) bool { return c.objective.Metric == slo.Wrong && c.Judged == 0 }
	switch {
	case l.Requests.OK == 0 || !slices.ContainsFunc(checks, unjudged):
		return ""
	case m.CannotRepeat():
		return "even the idle server repeated no code word, so the questions say nothing of the load"
	}
	return "no question was answered, and only one request in 20 is one; raise --requests"
}

// crossing is the first level in which one user was shown another's text, if any.
func crossing(runs ...*results.Run) *results.Level {
	for _, run := range runs {
		for _, l := range run.Levels {
			if l.Quality != nil && l.Quality.Crossed > 0 {
				return l
			}
		}
	}
	return nil
}

// markBadReplies takes the rank from each variant whose replies are worse than another's, or under its own load.
func markBadReplies(group []*entry) {
	soundest := soundestOf(group)
	for _, e := range group {
		reason := badAlone(e)
		for _, other := range soundest {
			if other != e && reason == "" {
				reason = badBeside(e, other, len(group)*(len(group)-1))
			}
		}
		if reason != "" {
			e.outcome, e.Verdict, e.Reason, e.badReplies = results.Missed, new(results.Missed), reason, true
			e.Fault = faultBadReplies
		}
	}
}

// soundestOf lists the few variants that have the least of each kind of bad reply at each load, in their order.
// One that is worse than any other is worse than those, and there are far fewer of them than of all the pairs.
func soundestOf(group []*entry) []*entry {
	const few = 3 // the very soundest may have replies too short to loop
	type kind struct{ load, way int }
	type scored struct {
		*entry
		share float64
	}
	byKind := map[kind][]scored{}
	for _, e := range group {
		runs := atCapacity(e.runs)
		for load, l := range pool(runs...) {
			if q := countsOf(l.Level, runs); q != nil {
				for way, r := range rates(q.Replies) {
					// Laplace's rule prefers the larger of two samples that have none.
					share := float64(r.bad+1) / float64(r.of+2)
					byKind[kind{load, way}] = append(byKind[kind{load, way}], scored{e, share})
				}
			}
		}
	}
	chosen := map[*entry]bool{}
	for _, all := range byKind {
		slices.SortStableFunc(all, func(a, b scored) int { return cmp.Compare(a.share, b.share) })
		for _, s := range all[:min(few, len(all))] {
			chosen[s.entry] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(group), func(e *entry) bool { return !chosen[e] })
}

// badAlone lets a search's trials go bad, since its capacity is below them.
func badAlone(e *entry) string {
	if l := crossing(e.runs...); l != nil {
		return l.Quality.Reason
	}
	for _, run := range e.runs {
		if i := slices.IndexFunc(run.Levels, (*results.Level).BadReplies); i >= 0 && run.Capacity == nil {
			return run.Levels[i].Quality.Reason
		}
	}
	return ""
}

// atCapacity leaves each search only the level that decides it.
func atCapacity(runs []*results.Run) (cut []*results.Run) {
	for _, run := range runs {
		if run.Capacity != nil && len(run.Levels) > 0 {
			run = &results.Run{Method: run.Method, Levels: []*results.Level{Deciding(run)}}
		}
		cut = append(cut, run)
	}
	return cut
}

func badBeside(e, other *entry, pairs int) string {
	own := atCapacity(e.runs)
	for i, s := range CompareReplies(atCapacity(other.runs), own, pairs) {
		if s != nil && s.Verdict == results.Worse {
			return s.reason("on "+other.Name, withLoad(pool(own...)[i].Load))
		}
	}
	return ""
}

// worseReplies says at which load the new side's replies are worse than the base's; empty if at none.
func worseReplies(base, next []*results.Run) string {
	for i, s := range CompareReplies(base, next, 1) {
		if s != nil && s.Verdict == results.Worse {
			return s.reason("on the base", "on the new side "+withLoad(pool(next...)[i].Load))
		}
	}
	return ""
}
