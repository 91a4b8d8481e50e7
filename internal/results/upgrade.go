package results

import (
	"slices"

	"github.com/loadtest/loadtest/pkg/slo"
)

// Upgrade adds to a run of the first release the counts that the judge needs. It changes nothing that was saved.
func (r *Run) Upgrade() {
	if r.Method.Setup != nil {
		return
	}
	goals := r.Method.Goals()
	// That release did not say why a request went unjudged. These are the reasons for which it could not have missed.
	exempt := slices.ContainsFunc(r.Method.Workload, func(c Class) bool {
		return c.Abandon != "" || c.NoStream || c.OutputTokens == "1" || c.Turns != ""
	})
	for _, l := range r.Levels {
		var assumed []Group
		for _, class := range l.Classes {
			if goals.Assumes(class.Name) {
				assumed = append(assumed, class.Group)
			}
		}
		if l.Classes == nil && goals.Assumes("") {
			assumed = []Group{l.Group}
		}
		l.Assumed = assumedFromCounts(assumed...)
		for i := range l.Stages {
			if len(assumed) >= max(1, len(l.Classes)) { // a stage's counts are of all classes together
				l.Stages[i].Assumed = assumedFromCounts(l.Stages[i].Group)
			}
		}
		for _, part := range slices.Concat([]Part{{Group: l.Group}}, l.Classes, l.Stages) {
			for i := range part.SLOs {
				if !exempt {
					part.SLOs[i].Unknown = max(part.SLOs[i].Unjudged, part.Requests.CutByLimit)
				}
			}
		}
	}
}

func assumedFromCounts(groups ...Group) *slo.Result {
	var within, all int
	for _, g := range groups {
		n := g.Requests
		within += n.OK + n.Abandoned
		all += n.OK + n.Abandoned + n.Failed + n.Unsent
	}
	if all == 0 {
		return nil
	}
	return &slo.Result{
		Objective: AssumedSLO.String(), Attainment: new(float64(within) / float64(all)), Judged: all,
		Met: AssumedSLO.Verdict(within, all, 0), Effective: float64(all),
	}
}
