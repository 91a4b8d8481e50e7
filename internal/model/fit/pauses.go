package fit

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
)

// unexplainedPause is the longest time, in ms, for which requests stood still where the model has none do so.
// Waiting for a slot, for another's prompt or for the KV cache is in the model, and so does not count.
func unexplainedPause(observations []*Observation, m *servermodel.Model) (longest float64) {
	// A busy machine stumbles for a moment now and then, so a short pause counts only if it comes again.
	const short, long, slack = 400, 1500, 2
	pauses := 0
	for _, o := range observations {
		if o.actual == nil {
			continue
		}
		gap, wait := longestStandstills(o.actual)
		modelGap, modelWait := longestStandstills(o.play(m).Outcomes)
		if gap > slack*modelGap+short {
			pauses, longest = pauses+1, max(longest, gap-modelGap)
		} else if wait > slack*modelWait+short {
			pauses, longest = pauses+1, max(longest, wait-modelWait)
		}
	}
	if pauses < 2 && longest < long {
		return 0
	}
	return human.Round(longest, 3)
}

// longestStandstills gives the longest gap within a reply, and the longest wait for a first token in which
// no other request got its own. A queue that moves is no standstill.
func longestStandstills(outcomes []fleet.Outcome) (gap, wait float64) {
	unanswered := func(o fleet.Outcome) bool { return o.Status != fleet.Done || o.First == 0 }
	started := slices.DeleteFunc(slices.Clone(outcomes), unanswered)
	slices.SortFunc(started, func(a, b fleet.Outcome) int { return cmp.Compare(a.First, b.First) })
	var before float64
	for _, o := range started {
		gap, wait = max(gap, o.LongestGap), max(wait, o.First-max(o.Sent, before))
		before = o.First
	}
	return gap, wait
}
