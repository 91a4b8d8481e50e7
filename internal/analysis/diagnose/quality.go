package diagnose

import (
	"cmp"
	"fmt"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file has the diagnosis and the warnings that follow from the replies' text.

func badReplies(q *results.Quality) string {
	found := human.Join(", ", judge.Flaws(q.Replies),
		human.When(q.Corrupted != nil && *q.Corrupted > 0, "by the server's own count the model gave NaN"))
	return fmt.Sprintf("Under this load, %s. The speed of such replies means nothing. Try the server without "+
		"speculation, prefix caching or cache offloading, and see the replies with --save-text.",
		cmp.Or(found, "replies went bad")) // one block of it may have had none
}

// garbledReplies is for those that were not shown to come from the load.
// It passes over loops, since a reply that is forced past its end has those by itself,
// unless nearly every reply has one under load, and none of the few in the baseline does.
func garbledReplies(m *results.Method, l level) results.Warning {
	const fewest, enough, nearlyAll = 3, 20, 0.9
	q := l.Quality
	if q == nil || l.BadReplies() {
		return none
	}
	base := cmp.Or(q.Baseline, new(results.Baseline))
	mayBeTheLoad := !l.Load.Alone() && base.Ordinary < enough && base.Garbled == 0
	odd := q.Garbled
	loops := q.Flaws[results.FlawLoop]
	if !mayBeTheLoad || base.Ordinary == 0 || loops < enough || share(loops, q.Ordinary) < nearlyAll {
		odd -= loops
	}
	if !m.HasFile() { // generated sound holds no words
		odd -= q.Flaws[results.FlawNoWords]
	}
	if odd < fewest || share(odd, q.Ordinary) < recurringShare {
		return none
	}
	if !m.Check && mayBeTheLoad && !m.HasAudio() {
		return results.Warningf(results.WarningGarbled, "%s replies were garbled. In all, %s. "+
			"A level of one user also shows whether the load is the cause. Add --check to see why.",
			human.Count(q.Garbled), judge.Flaws(q.Replies))
	}
	return results.Warningf(results.WarningGarbled,
		"%s replies were garbled. In all, %s. The load was not shown to be the cause.%s See them with --save-text.",
		human.Count(q.Garbled), judge.Flaws(q.Replies),
		human.When(!m.Check && mayBeTheLoad, " To learn whether it is, add a level of one user."))
}

func cannotRepeat(m *results.Method, _ level) results.Warning {
	switch {
	case m.Check && m.Questions == nil:
		return results.Warningf(results.WarningCannotRepeat,
			"--check had no baseline. The idle server was asked no question: either --start-at left no time, "+
				"or the trace's prompts leave no room for one in the context. Start later, or add --shrink.")
	case !m.CannotRepeat():
		return none
	case m.Questions.Checked == 0:
		return results.Warningf(results.WarningCannotRepeat,
			"The idle server failed every question. So nothing is judged by them. See its log.")
	case m.Questions.CodeWords.Asked == 0:
		return results.Warningf(results.WarningCannotRepeat,
			"--check got no whole answer. The idle server finished no answer to a question, as when a model "+
				"reasons first, so nothing is judged by them. Raise --output-tokens.")
	}
	return results.Warningf(results.WarningCannotRepeat,
		"--check is too hard for this model. It cannot repeat a code word: it got none of %d right on the idle "+
			"server. So nothing is judged by the questions, but a data set's answers may do. Try --map expect.",
		m.Questions.CodeWords.Asked)
}
