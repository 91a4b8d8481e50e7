package experiment

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/experiment/fit"
	"github.com/loadtest/loadtest/internal/experiment/predict"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// searchModel is the model that a capacity search fits as it goes.
type searchModel struct {
	*Experiment
	ctx    context.Context
	search capacity.Search
	// applies is false for a run of several servers or models, which is no one engine.
	applies bool
	fitter  fit.Fitter
	// requests are read apart from those that are sent.
	requests *workload.Workload
}

func (e *Experiment) newSearchModel(ctx context.Context, search capacity.Search) *searchModel {
	m := &searchModel{Experiment: e, ctx: ctx, search: search, applies: fit.OneServer(&e.Run.Method), requests: e.Workload.Apart()}
	if m.applies {
		m.fitter.Told = e.Server.Limits(ctx)
	}
	return m
}

func (m *searchModel) close() { m.requests.Close() }

func (m *searchModel) add(load results.Load, records []*stats.Record) {
	if o := fit.FromRecords(load.String(), load, records, fit.PrefixTokens(&m.Run.Method)); o != nil && m.applies {
		m.fitter.Observations = append(m.fitter.Observations, o)
	}
}

func (m *searchModel) probe(allowed time.Duration) error {
	_ = m.liveFit(m.ctx, &m.fitter, time.Now().Add(allowed), true).Probe(m.ctx, fit.ProbeShare) // the trials will show whatever is wrong
	return m.ctx.Err()
}

func (m *searchModel) predictor(f *results.Fit) *predict.Predictor {
	f.Method = fit.MethodOf(&m.Run.Method, "live")
	return m.newPredictor(f, m.requests, 1)
}

// aim gives 0 unless the model explains what was measured.
func (m *searchModel) aim() float64 {
	if m.fitter.Observations == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(m.ctx, m.search.Left()/20)
	defer cancel()
	const mostError = 0.15
	f := m.fitter.Rough(ctx)
	if f.Errors[results.E2EP50] > mostError {
		return 0
	}
	c, err := m.predictor(f).Capacity(ctx, m.search.ByUsers, false)
	if err != nil {
		return 0
	}
	return c.Low
}

// answer gives a search that ran out of time the model's capacity, unless the trials speak against it.
func (m *searchModel) answer(c *results.Capacity) {
	if m.fitter.Observations == nil || c.Binding == results.TrialRateLimit || m.ctx.Err() != nil {
		return
	}
	m.Say("working out the capacity from a model of the server")
	const most = time.Minute // the budget is used up already
	ctx, cancel := context.WithTimeout(m.ctx, most)
	defer cancel()
	for _, l := range m.Run.Levels {
		m.fitter.Faults.AddLevel(l)
	}
	f := m.fitter.FitAndCheck(ctx)
	p := m.predictor(f)
	found, err := p.Capacity(ctx, m.search.ByUsers, true)
	if err != nil || found.Outcome != results.Found {
		return
	}
	doubts := judge.Doubts(f)
	if objection := judge.Objection(m.Run, found.Range, doubts); objection != "" {
		c.Warnings = []results.Warning{{Code: results.WarningNoEstimate, Message: "A model of the server gives no estimate: " + objection + "."}}
		return
	}
	const justBelow = 0.97
	missed := min(judge.LowestMiss(m.Run), *cmp.Or(c.High, new(math.Inf(1))))
	low, high := *cmp.Or(c.Low, new(0.0)), justBelow*missed
	if m.search.ByUsers {
		high = max(1, missed-1)
	}
	found.Confine(low, max(low, high))
	c.Warnings = doubts
	// A fleet that cannot be simulated leaves the capacity standing.
	_ = setPredicted(ctx, c, p, found, Target{Rate: m.search.TargetRate})
}
