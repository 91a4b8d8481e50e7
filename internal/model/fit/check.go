package fit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file decides whether a fit is poor.

// Check is a load that a model is held against.
type Check struct {
	results.FitLevel
	// Failed says why the load gave no figures, if it did not.
	Failed string
	// slowest and quickest are its figures on a server that is a little slower or quicker than the model.
	slowest, quickest results.Figures
	// scatter is the median miss of one request's E2E, as a log ratio.
	scatter float64
}

// Check tries the latest model on a load.
func (f *Fitter) Check(o *Observation) *Check { return o.check(f.model) }

func (o *Observation) check(m *servermodel.Model) *Check {
	const slack = 1.1
	outcomes := o.play(m).Outcomes
	c := &Check{
		FitLevel: o.beside(o.figuresOf(outcomes)),
		slowest:  o.predicted(new(m.Slowed(slack))), quickest: o.predicted(new(m.Slowed(1 / slack))),
	}
	// Users who start together are served in an order that chance decides.
	if o.actual == nil || o.Load == nil || o.Load.Mode != results.Open {
		return c
	}
	var misses []float64
	for i, model := range outcomes {
		if o.weights[i] > 0 {
			misses = append(misses, math.Abs(math.Log((model.End-model.Due)/(o.actual[i].End-o.actual[i].Due))))
		}
	}
	c.scatter = median(misses)
	return c
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// misses reports whether a figure was measured, and is off by more than the factor allowed.
func (c *Check) misses(key results.Figure, allowed float64) bool {
	noise := 2.0 // a millisecond or two is within the noise of any machine
	switch {
	case key.Metric() == slo.ITL:
		noise = 0.3
	case key.IsThroughput():
		noise = 0
	}
	measured := c.Measured[key]
	low := min(c.quickest[key], c.Predicted[key], c.slowest[key])
	high := max(c.quickest[key], c.Predicted[key], c.slowest[key])
	if measured == 0 || measured <= allowed*high+noise && measured >= low/allowed-noise {
		return false
	}
	// A median can jump between two groups of requests, so it is a fault only if the mean is off too.
	mean := results.LatencyAt(key.Metric(), results.Mean)
	return key.Percentile() != 50 || c.Measured[mean] == 0 || c.misses(mean, allowed)
}

func (c *Check) describeMiss(key results.Figure) string {
	return fmt.Sprintf("%s was %s, not the %s predicted",
		key.Name(), key.Format(c.Measured[key]), key.Format(c.Predicted[key]))
}

// allowedMiss is the factor by which the check may miss a figure.
func allowedMiss(key results.Figure) float64 {
	allowed := cmp.Or(map[slo.Metric]float64{slo.TTFT: 1.3, slo.ITL: 1.15}[key.Metric()], 1.2)
	if key.Percentile() >= 90 { // a tail rests on few requests
		allowed *= allowed
	}
	return allowed
}

// markIfPoor says what is wrong with a model, if anything is. check is a load that it was not fitted on, or nil.
func (f *Fitter) markIfPoor(doc *results.Fit, check *Check) {
	if check != nil && check.Failed != "" {
		doc.Warnings = append(doc.Warnings, results.Warningf(results.WarningPoorFit,
			"The model could not be checked. The reason: %s. Do not size a fleet by it.", check.Failed))
		return
	}
	faults := slices.Concat(f.unreproduced(), check.faults(), f.largeErrors(doc))
	const mostScatter = 0.3
	if check != nil && faults == nil && check.scatter > mostScatter {
		faults = []string{"single requests were mostly off by " + human.Percent(math.Expm1(check.scatter)) + " or more"}
	}
	if faults != nil {
		doc.Warnings = append(doc.Warnings, results.Warningf(results.WarningPoorFit,
			"The server does not behave as the model says. Here, %s. "+
				"Other people's load does that, as on a shared hosted API; so do several servers behind one address, "+
				"or separate workers for prefill. Do not size a fleet by it.", strings.Join(faults, ". Also, ")))
	}
}

// faults has at most one for each metric.
func (c *Check) faults() (faults []string) {
	if c == nil {
		return nil
	}
	for _, key := range []results.Figure{results.TTFTP50, results.ITLP50, results.E2EP50} {
		if c.misses(key, allowedMiss(key)) {
			faults = append(faults, c.describeMiss(key))
		}
	}
	return faults
}

// largeErrors names the figures that are far off in most levels.
func (f *Fitter) largeErrors(doc *results.Fit) (faults []string) {
	named := map[slo.Metric]bool{}
	for _, key := range fleet.Ranged {
		var misses []float64
		for i, l := range doc.Levels {
			predicted := cmp.Or(l.LeftOut[key], l.Predicted[key])
			if predicted > 0 && l.Measured[key] > 0 && !f.Observations[i].repeatsRate(key) {
				misses = append(misses, math.Abs(math.Log(predicted/l.Measured[key])))
			}
		}
		usual := min(doc.Errors[key], median(misses)/medianOfNormal)
		if usual > 2*math.Log(allowedMiss(key)) && !named[key.Metric()] {
			named[key.Metric()] = true
			faults = append(faults, fmt.Sprintf("%s is often off by %s", key.Name(), human.Percent(math.Expm1(usual))))
		}
	}
	return faults
}

// medianOfNormal is the median size of a normal value, in standard deviations.
const medianOfNormal = 0.6745

// unreproduced names the steady levels that the model misses by far, though it was fitted on them. The worst is first.
func (f *Fitter) unreproduced() (faults []string) {
	sizes := map[string]float64{}
	for _, o := range f.Observations {
		if o.Load == nil {
			continue
		}
		if fault, size := f.worstMiss(o); fault != "" {
			sizes["at "+o.Name+", "+fault] = size
		}
	}
	faults = slices.Sorted(maps.Keys(sizes))
	slices.SortStableFunc(faults, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	const mostNamed = 3
	if more := len(faults) - mostNamed; more > 0 {
		faults = append(faults[:mostNamed], human.Counted(more, "more level")+" missed too")
	}
	return faults
}

func (f *Fitter) worstMiss(o *Observation) (fault string, size float64) {
	const farOff, farOffInATail, lostShare = 1.5, 2.5, 0.1
	predicted := o.predicted(f.model)
	var c *Check
	for _, key := range o.keys {
		allowed := farOff
		if key.Percentile() >= 90 {
			allowed = farOffInATail
		}
		miss := math.Abs(o.miss(predicted, key))
		switch {
		case key == results.LongestGapP50 || miss < max(size, math.Log(allowed)):
		case key == results.FailedShare:
			if math.Abs(o.Measured[key]-predicted[key]) > lostShare {
				size, fault = miss, fmt.Sprintf("%s of the requests failed, not the %s predicted",
					human.Percent(o.Measured[key]), human.Percent(predicted[key]))
			}
		default:
			if c == nil {
				c = f.Check(o)
			}
			if c.misses(key, allowed) {
				size, fault = miss, c.describeMiss(key)
			}
		}
	}
	return fault, size
}
