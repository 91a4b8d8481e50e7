package fit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Check is a load that a model predicted without having been fitted on it.
type Check struct {
	results.FitLevel
	// Failed says why the load gave no figures, if it did not.
	Failed string
	// slowest and quickest are its figures on a server that is a little slower or quicker than the model.
	slowest, quickest results.Figures
	measured          results.Figures
	// scatter is the median miss of one request's E2E, as a log ratio.
	scatter float64
}

// Check tries the latest model on a load that it was not fitted on.
func (f *Fitter) Check(o *Observation) *Check {
	m := f.model
	const slack = 1.1
	c := &Check{FitLevel: o.beside(m), measured: o.Measured, slowest: o.predicted(new(m.Slowed(slack))), quickest: o.predicted(new(m.Slowed(1 / slack)))}
	var misses []float64
	for i, model := range o.play(m).Outcomes {
		// Users who start together are served in an order that chance decides.
		if o.actual != nil && o.counted[i] && o.Load != nil && o.Load.Mode == results.Open {
			misses = append(misses, math.Abs(math.Log((model.End-model.Due)/(o.actual[i].End-o.actual[i].Due))))
		}
	}
	if slices.Sort(misses); misses != nil {
		c.scatter = misses[len(misses)/2]
	}
	return c
}

// misses reports whether a figure was measured, and is further off than allowed.
func (c *Check) misses(key results.Figure, allowed float64) bool {
	// A millisecond or two is within the noise of any machine.
	measured, noise := c.measured[key], 2.0
	if key.Metric() == slo.ITL {
		noise = 0.3
	}
	return measured > 0 && (measured > allowed*c.slowest[key]+noise || measured < c.quickest[key]/allowed-noise)
}

// FitAndCheck holds one level back to check the model with, and then fits on all. With under three levels there is no check.
func (f *Fitter) FitAndCheck(ctx context.Context) *results.Fit {
	all := f.Observations
	if len(all) < 3 {
		return f.Fit(ctx, nil)
	}
	// The level of middling speed lies among the others, so a miss there is the model's fault.
	slowness := func(o *Observation) float64 {
		return cmp.Or(o.Measured[results.ITLP50], o.Measured[results.E2EP50], o.Measured[results.TTFTP50])
	}
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b *Observation) int { return cmp.Compare(slowness(a), slowness(b)) })
	heldBack := sorted[len(sorted)/2]
	f.Observations = slices.DeleteFunc(slices.Clone(all), func(o *Observation) bool { return o == heldBack })
	f.Model(ctx)
	check := f.Check(heldBack)
	f.Observations = all
	return f.Fit(ctx, check)
}

// poorFit says what is wrong with a model; empty if nothing is.
func poorFit(doc *results.Fit, check *Check) string {
	const causes = " Other people's load, as on a shared hosted API, does that; so do several unlike servers behind one address. Do not size a fleet by this model."
	if check != nil && check.Failed != "" {
		return "The model could not be checked: " + check.Failed + ". Do not size a fleet by it."
	}
	var faults []string
	for _, f := range []struct {
		key     results.Figure
		allowed float64
	}{{results.TTFTP50, 1.3}, {results.ITLP50, 1.15}, {results.E2EP50, 1.2}} {
		mean := results.LatencyAt(f.key.Metric(), results.Mean)
		// A median can jump between two groups of requests, so it is a fault only if the mean is off too.
		if check != nil && check.misses(f.key, f.allowed) && (check.measured[mean] == 0 || check.misses(mean, f.allowed)) {
			faults = append(faults, fmt.Sprintf("%s was %s, not the %s predicted", f.key.Name(), human.Ms(check.Measured[f.key]), human.Ms(check.Predicted[f.key])))
			continue
		}
		if usual := doc.Errors[f.key]; usual > 2*math.Log(f.allowed) {
			faults = append(faults, fmt.Sprintf("%s is often off by %s", f.key.Name(), human.Percent(math.Expm1(usual))))
		}
	}
	const mostScatter = 0.3
	if check != nil && faults == nil && check.scatter > mostScatter {
		faults = append(faults, fmt.Sprintf("single requests were mostly off by %s or more", human.Percent(math.Expm1(check.scatter))))
	}
	if faults == nil {
		return ""
	}
	return "The server does not behave as the model says: " + strings.Join(faults, "; ") + "." + causes
}

// unexplainedPause is the longest time, in ms, for which requests stood still where the model has none do so; 0 if they
// never did. Waiting for a slot, for another's prompt or for the KV cache is in the model, and so does not count.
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
	started := slices.DeleteFunc(slices.Clone(outcomes), func(o fleet.Outcome) bool { return o.Status != fleet.Done || o.First == 0 })
	slices.SortFunc(started, func(a, b fleet.Outcome) int { return cmp.Compare(a.First, b.First) })
	var before float64
	for _, o := range started {
		gap, wait = max(gap, o.LongestGap), max(wait, o.First-max(o.Sent, before))
		before = o.First
	}
	return gap, wait
}
