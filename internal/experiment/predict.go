package experiment

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/experiment/fit"
	"github.com/loadtest/loadtest/internal/experiment/predict"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Model stands in for the server in a predicted run.
type Model struct {
	Fit *results.Fit
	// Name is that of its file.
	Name     string
	Replicas int
}

// Target is the rate that a fleet must serve, and the share by which the load may exceed it.
type Target struct{ Rate, Headroom float64 }

// Start is like the package's, but contacts no server. The levels then come from [Experiment.Predict] or [Experiment.PredictCapacity].
func (m *Model) Start(ctx context.Context, s *scenario.Scenario, env Env) (*Experiment, error) {
	// Whatever a scenario's file or the environment says of a server has no bearing.
	own := *s
	own.Target, own.URLs, own.Sim, own.Model, own.MetricsURLs, own.Settle = target.Options{}, nil, "", "", nil, false
	own.Context = cmp.Or(s.Context, m.Fit.Method.Server.Context)
	if own.API = cmp.Or(s.API, client.API(m.Fit.Method.API)); own.API.Generates() {
		own.API = client.Chat
	}
	env.Getenv = func(string) string { return "" }
	return (&Experiment{scenario: &own, env: env, offline: true, model: m}).open(ctx)
}

// markPredicted makes the method that of a prediction. It returns an error for requests that the model says nothing of.
func (e *Experiment) markPredicted() error {
	m, fitted := &e.Run.Method, e.model.Fit.Method
	switch {
	case !fit.OneServer(m):
		return errors.New("a fit is of one model on one server, and some classes go to others; predict each from its own fit")
	case slices.ContainsFunc(e.classes, func(c *class) bool { return c.Images > 0 }):
		return errors.New("a fit does not know what images cost; measure this load, or add their tokens to --prompt-tokens for a rough idea")
	case slices.ContainsFunc(e.classes, func(c *class) bool { return c.api.Generates() != client.API(fitted.API).Generates() }):
		return errors.New("a fit of generated text says nothing of an API that generates none, nor the reverse; fit on saved runs of this --api")
	}
	m.URL, m.API, m.Model, m.Server, m.Simulated = fitted.URL, cmp.Or(fitted.API, m.API), fitted.Model, fitted.Server, fitted.Simulated
	m.Predicted, m.Calibrated, m.IgnoreEOS = true, true, !m.NaturalLength
	m.Prediction = &results.Prediction{Fit: e.model.Name, Replicas: e.model.Replicas, Measured: []results.FitLevel{}}
	m.Prediction.Warnings = judge.Doubts(e.model.Fit)
	const mostShown = 200
	for _, l := range e.model.Fit.Levels {
		if l.Load != nil && len(m.Prediction.Measured) < mostShown {
			m.Prediction.Measured = append(m.Prediction.Measured, l)
		}
	}
	if slices.ContainsFunc(e.sampleSizes(), func(s workload.Size) bool { return s.Guessed }) {
		m.Prediction.Warnings = append(m.Prediction.Warnings, results.Warning{
			Code: results.WarningEstimatedLengths, Message: "With no server to count them, the file's prompts are taken to have a token for every four bytes. For exact lengths, measure a few and predict with --trace on the run's requests.jsonl.",
		})
	}
	return nil
}

func (e *Experiment) newPredictor(f *results.Fit, w *workload.Workload, replicas int) *predict.Predictor {
	p := &predict.Predictor{Fit: f, Method: &e.Run.Method, Replicas: replicas, Timeout: e.endpoints[0].timeout, Plan: e.NewPlan(results.Load{}).Plan}
	source := w.Source(e.scenario.Seed, w.Trace != nil)
	e.closers = append(e.closers, source.Close)
	p.Use(source)
	return p
}

// Predict predicts each of the scenario's loads.
func (e *Experiment) Predict(ctx context.Context) error {
	p := e.newPredictor(e.model.Fit, e.Workload, e.model.Replicas)
	for _, load := range e.scenario.Loads() {
		if err := e.predictLevel(ctx, p, e.NewPlan(load)); err != nil {
			return err
		}
	}
	return nil
}

// predictLevel adds a level to the run, by the same counting and saving as a measured one.
func (e *Experiment) predictLevel(ctx context.Context, p *predict.Predictor, plan Plan) error {
	plan.Index = len(e.Run.Levels)
	plan.MaxInFlight *= p.Replicas
	simulated, err := p.Level(ctx, plan.Plan)
	if err != nil {
		return err
	}
	if plan.Index == 0 && e.Run.Method.Streams() {
		// A measured run has this from its warm-up, and the diagnosis needs it.
		if e.Run.Method.WarmITL, err = simulated.LoneITL(ctx); err != nil {
			return err
		}
	}
	level := &results.Level{Load: plan.Load, Warnings: []results.Warning{}, Extrapolated: simulated.Extrapolated}
	if plan.Index > 0 {
		before := e.Run.Levels[plan.Index-1]
		level.Start = before.Start + stats.Time(math.Ceil(before.Duration+1)*1e9)
	}
	level.Stagger, level.Stopped, level.PeakInFlight, level.Skipped = stats.Time(plan.Stagger), simulated.Stopped, simulated.PeakInFlight, p.Skipped()
	counts := tally.New(&e.Run.Method, level)
	e.Run.Levels = append(e.Run.Levels, level)
	simulated.Records(level.Start, func(r *stats.Record) {
		counts.Add(r)
		e.writer.Add(r)
		if e.OnRecord != nil {
			e.OnRecord(r)
		}
	})
	if e.Run.Method.Streams() {
		counts.AddGaps(&simulated.Gaps)
	}
	e.analyser.Conclude(counts)
	level.Ranges, err = simulated.Ranges(ctx, level)
	return err
}

// PredictCapacity finds the highest load that meets the SLOs, and the replicas for a target. Its levels are a curve up to that load.
func (e *Experiment) PredictCapacity(ctx context.Context, byUsers bool, target Target) error {
	p := e.newPredictor(e.model.Fit, e.Workload, e.model.Replicas)
	found, err := p.Capacity(ctx, byUsers, true)
	if err != nil {
		return err
	}
	c := &results.Capacity{By: "rate", Basis: results.Predicted, RateUnit: "requests", Outcome: found.Outcome, Binding: found.Binding, Trials: []results.Trial{}}
	if byUsers {
		c.By = "concurrency"
	} else if e.Run.Method.Conversation != nil {
		c.RateUnit = "conversations"
	}
	e.Run.Capacity = c
	// Each level is listed with its own verdict, whatever the search expected of it.
	trial := func(load float64) (index int, passed bool, err error) {
		index = len(e.Run.Levels)
		if err = e.predictLevel(ctx, p, e.NewPlan(p.SteadyLoad(load, byUsers))); len(e.Run.Levels) == index {
			return index, false, err
		}
		listed, level := results.Trial{Level: index, Verdict: results.TrialMet}, e.Run.Levels[index]
		if !byUsers {
			listed.Rate = &load
		}
		switch outcome := judge.Level(e.Run, level).Outcome; {
		case outcome >= results.Missed:
			listed.Verdict = results.TrialMissed
		case load > found.Low && found.Binding == results.TrialBacklog:
			listed.Verdict = results.TrialBacklog
		case load > found.Low || outcome == results.Undecided:
			listed.Verdict = results.TrialUndecided
		}
		c.Trials = append(c.Trials, listed)
		return index, listed.Verdict == results.TrialMet, err
	}
	if found.Outcome != results.Found {
		plan := e.NewPlan(e.scenario.ClosedLoad(1))
		return e.predictLevel(ctx, p, plan)
	}

	// The two levels beside the capacity keep a little away from it, so that chance does not put them on the wrong side.
	const aside = 1.06
	low, high := human.Round(found.Low/aside, 3), human.Round(found.High*aside, 3)
	if byUsers {
		low, high = found.Low, found.High
	}
	var last float64
	for _, share := range []float64{0.25, 0.5, 0.75, 1} {
		load := human.Round(share*low, 3)
		if byUsers {
			load = math.Ceil(share * low)
		}
		if load == last {
			continue
		}
		index, passed, err := trial(load)
		if err != nil {
			return err
		} else if passed {
			c.Low, c.LowLevel = &load, &index
		}
		last = load
	}
	index, _, err := trial(high)
	c.High, c.HighLevel = &high, &index
	return cmp.Or(err, setPredicted(ctx, c, p, found, target))
}

// setPredicted writes a model's answer into a search's result.
func setPredicted(ctx context.Context, c *results.Capacity, p *predict.Predictor, found *predict.Capacity, target Target) (err error) {
	m := p.Method
	c.Basis, c.Range, c.Binding = results.Predicted, &found.Range, cmp.Or(c.Binding, found.Binding)
	c.Rate, c.RequestRate, c.OutputTokens = &found.Low, &found.Requests, &found.OutputTokens
	arrivals := found.Low
	if c.By != "rate" {
		c.Concurrency, c.Rate = new(int(found.Low)), &found.Requests
		arrivals = found.Requests / m.Arrival().Turns
	}
	if m.Conversation != nil {
		c.ConversationRate = &arrivals
	}
	if batch := m.Workload[0].BatchSize; batch > 0 {
		c.Inputs, c.OutputTokens = new(found.Requests*float64(batch)), new(0.0)
	}
	if found.Extrapolated != "" {
		c.Warnings = append(c.Warnings, results.Warning{Code: results.WarningExtrapolated, Message: found.Extrapolated})
	}
	if target.Rate == 0 {
		return nil
	}
	c.TargetRate, c.Replicas = target.Rate, new(int(math.Ceil(target.Rate*(1+target.Headroom)/arrivals)))
	if c.By != "rate" {
		return nil
	}
	if c.Fleet, err = p.Size(ctx, found, target.Rate, target.Headroom); err == nil {
		c.Replicas = &c.Fleet.AtTarget.Replicas
	}
	return err
}
