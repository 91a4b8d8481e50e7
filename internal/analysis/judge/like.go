package judge

import (
	"fmt"
	"maps"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file says whether two runs did the same work.

// Differences names what makes two runs unlike, other than the server and the replies that it gave.
func Differences(a, b *results.Run) []string {
	ours, theirs := setupOf(a, b), setupOf(b, a)
	x, y := &a.Method, &b.Method
	if x.Predicted || y.Predicted { // a prediction sends nothing, so only its load and its lengths can differ
		for _, key := range []string{"extra-body", "warmup", "grace", "session-header", "check"} {
			delete(ours, key)
			delete(theirs, key)
		}
		return ours.Differences(theirs)
	}
	ours["sim"], theirs["sim"] = fmt.Sprint(x.Simulated), fmt.Sprint(y.Simulated)
	// By default, replies are forced only on engines that are known to obey, which is no choice of the user's.
	if x.Server.Kind == y.Server.Kind || x.NaturalLength || y.NaturalLength {
		ours["ignore-eos"], theirs["ignore-eos"] = fmt.Sprint(x.IgnoreEOS), fmt.Sprint(y.IgnoreEOS)
	}
	return ours.Differences(theirs)
}

// DifferencesInWorkload leaves out the amount of load, for a chart that has it on an axis.
func DifferencesInWorkload(a, b *results.Run) []string {
	withoutLoad := func(run *results.Run) *results.Run {
		bare := &results.Run{Method: run.Method}
		bare.Method.Setup = maps.Clone(run.Method.Setup)
		delete(bare.Method.Setup, "load")
		return bare
	}
	return Differences(withoutLoad(a), withoutLoad(b))
}

// setupOf is as much of a run's setup as the other run has too.
func setupOf(run, other *results.Run) results.Setup {
	if run.Method.Setup == nil || other.Method.Setup == nil {
		return run.SetupFromFields()
	}
	return maps.Clone(run.Method.Setup)
}

// DifferencesFromPlan holds a run against the method of one that has met no server yet.
func DifferencesFromPlan(run *results.Run, plan *results.Method) []string {
	if run.Method.Setup != nil {
		return run.Method.Setup.Differences(plan.Setup)
	}
	planned := &results.Run{Method: *plan, Levels: run.Levels, Capacity: run.Capacity}
	return run.SetupFromFields().Differences(planned.SetupFromFields())
}

// DifferencesAmong names what makes any of the runs unlike the first. Their levels must pair up too.
func DifferencesAmong(runs []*results.Run) (found []string) {
	loads := func(run *results.Run) results.Setup {
		var all []results.Load
		for _, l := range run.Levels {
			all = append(all, l.Load)
		}
		return results.Setup{"load": results.NewSetup(&run.Method, all)["load"]}
	}
	for _, run := range runs[1:] {
		for _, difference := range append(Differences(runs[0], run), loads(runs[0]).Differences(loads(run))...) {
			if !slices.Contains(found, difference) {
				found = append(found, difference)
			}
		}
	}
	return found
}

// replies is the mean length of some runs' successful replies, in tokens. Both are 0 if it is not known.
type replies struct{ asked, got float64 }

func repliesOf(runs []*results.Run) (r replies) {
	var count float64
	for _, run := range runs {
		for _, l := range run.Levels {
			length, n := l.Lengths.Output, float64(l.Requests.OK)
			// Only usage counts, since a chunk may hold several tokens.
			if length.Mean == nil || length.Asked == nil || l.Tokens.Source != "usage" {
				continue
			}
			answered := n - float64(l.Requests.Empty) // an empty reply is a fault, and not a length
			r.asked += answered * *length.Asked
			r.got += n * *length.Mean
			count += answered
		}
	}
	if count == 0 {
		return replies{}
	}
	return replies{r.asked / count, r.got / count}
}

// share is how much of what was asked for they have. It takes out the chance of which lengths were drawn.
func (r replies) share() float64 { return max(r.got, 1) / max(r.asked, 1) }

// unlike reports whether one set is so much shorter that its speed says nothing of the other's.
func (r replies) unlike(other replies) bool {
	// Two sound models, left to end their replies by themselves, often differ by a quarter.
	const ratio = 1.5
	known := r != replies{} && other != replies{}
	return known && max(r.share()/other.share(), other.share()/r.share()) > ratio
}

// UnlikeReplies names a difference in the length of two sides' replies; empty if there is none that matters.
func UnlikeReplies(base, next []*results.Run) string {
	a, b := repliesOf(base), repliesOf(next)
	if !a.unlike(b) {
		return ""
	}
	return fmt.Sprintf("the length of their replies (%s against %s tokens)", human.Number(a.got), human.Number(b.got))
}

// UnlikeRepliesAlone is the same, but empty if the new side fails where the base passes.
// That is a regression either way.
func UnlikeRepliesAlone(base, next []*results.Run) string {
	f, _ := ownRuns(base, next)
	if f.Outcome != results.Passed || worseReplies(base, next) != "" {
		return ""
	}
	return UnlikeReplies(base, next)
}
