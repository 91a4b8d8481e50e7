// Package fit makes a model of a server from measurements: live probes, saved runs, or a table of levels.
//
// All three become observations. The fit plays each against a model, and moves the model's terms until the simulated
// figures match the measured ones. A limit that no load reached is reported as unknown, never as absent.
package fit

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// Fitter fits a model to a growing list of observations. Each fit starts from the one before.
type Fitter struct {
	Observations []*Observation
	// Told are the limits that the server told, which have a basis.
	Told results.Limits
	// Faults counts the failures of every load, also of those that were too spoiled to become observations.
	Faults results.Faults

	model *servermodel.Model
}

// Restart makes the next fit start from a first guess.
func (f *Fitter) Restart() { f.model = nil }

func (f *Fitter) problem(ctx context.Context) *problem {
	// A long table would take minutes, and its other levels still count towards the errors.
	const mostRequests = 10_000
	observations := slices.Clone(f.Observations)
	total := 0
	for _, o := range observations {
		total += len(o.traffic.Requests)
	}
	if total > mostRequests {
		// The golden ratio picks evenly, and falls in step with no pattern of the rows.
		share, i := float64(mostRequests)/float64(total), 0
		observations = slices.DeleteFunc(observations, func(o *Observation) bool {
			_, place := math.Modf(float64(i) * math.Phi)
			i++
			return place >= share && o.Load != nil
		})
	}
	return &problem{ctx: ctx, observations: observations, guess: firstGuess(observations)}
}

// Model fits one to the observations so far, of which there must be some. If ctx ends, it gives the best so far.
func (f *Fitter) Model(ctx context.Context) servermodel.Model {
	p := f.problem(ctx)
	m := *cmp.Or(f.model, &p.guess)
	m.TokensPerStep = p.guess.TokensPerStep
	told := p.trust(&m, f.Told)
	if f.model == nil {
		// The factors come later, since they could mimic a limit.
		p.setScales(&m)
		p.chooseLimits(&m, told)
		m = p.improve(m, 6)
	} else {
		m = p.improve(m, 2)
	}
	if p.chooseLimits(&m, told) {
		m = p.improve(m, 3)
	}
	m = p.improve(withFactors(m, p.seen(&m)), 8)

	other := m
	other.PrefillFirst = !m.PrefillFirst
	other = p.improve(other, 3)
	if p.setScales(&m); p.loss(&other) < p.loss(&m)-evidence {
		m = p.improve(other, 4)
	}
	if p.chooseLimits(&m, told) {
		m = p.improve(m, 4)
	}
	f.model = &m
	return m
}

// Rough is a fit without ranges, which is enough to choose a load by.
func (f *Fitter) Rough(ctx context.Context) *results.Fit {
	m := f.Model(ctx)
	p := &problem{ctx: ctx, observations: f.Observations}
	told := p.trust(&m, f.Told)
	doc := &results.Fit{Kind: "fit", Format: results.Format, Seen: p.seen(&m), Unseen: []string{}, Warnings: []results.Warning{}}
	doc.Limits = p.describeLimits(&m, told, doc.Seen)
	for _, o := range f.Observations {
		doc.Levels = append(doc.Levels, o.beside(&m))
	}
	doc.Errors = usualErrors(doc.Levels, nil)
	doc.Model = p.finished(m)
	return doc
}

// Fit is the whole document, but for its method. check may be nil.
func (f *Fitter) Fit(ctx context.Context, check *Check) *results.Fit {
	doc := f.Rough(ctx)
	p := f.problem(ctx)
	var alternatives []servermodel.Model
	if alternatives, doc.Unseen = p.alternatives(f.model); doc.Unseen == nil {
		doc.Unseen = []string{}
	}
	for _, m := range alternatives {
		m.Jitter, m.Drift, m.CacheTokens = doc.Model.Jitter, doc.Model.Drift, doc.Model.CacheTokens
		doc.Alternatives = append(doc.Alternatives, m)
	}
	if check != nil {
		doc.Check = &check.FitLevel
	}
	doc.Errors = usualErrors(doc.Levels, doc.Check)
	doc.Faults = f.Faults
	doc.Faults.Pause = unexplainedPause(f.Observations, f.model)
	if fault := poorFit(doc, check); fault != "" {
		doc.Warnings = append(doc.Warnings, results.Warning{Code: results.WarningPoorFit, Message: fault})
	}
	return doc
}

// finished adds what is not fitted: the noise, and the size of the prefix cache, which lives in the KV cache.
func (p *problem) finished(m servermodel.Model) servermodel.Model {
	m.Jitter, m.Drift = p.noise(&m)
	if m.CacheTokens > 0 && m.KVTokens > 0 {
		m.CacheTokens = m.KVTokens
	}
	return m
}

// beside sets the model's figures against the measured ones.
func (o *Observation) beside(m *servermodel.Model) results.FitLevel {
	l := results.FitLevel{Name: o.Name, Load: o.Load, Measured: results.Figures{}, Predicted: results.Figures{}}
	l.PromptTokens, l.OutputTokens = o.Lengths()
	l.PromptTokens, l.OutputTokens = human.Round(l.PromptTokens, 4), human.Round(l.OutputTokens, 4)
	predicted := o.predicted(m)
	for _, key := range slices.Concat(fleet.Ranged, o.keys) {
		if o.Measured[key] > 0 {
			l.Measured[key] = human.Round(o.Measured[key], 5)
		}
		if predicted[key] > 0 {
			l.Predicted[key] = human.Round(predicted[key], 5)
		}
	}
	return l
}
