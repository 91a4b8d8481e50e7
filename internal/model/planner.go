package model

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file makes a plan, and prices its choices.

// PlanOptions say what a plan is to hold to.
type PlanOptions struct {
	// SLOWindow cuts up the day. ByStage says that the SLOs hold in each stage, and not in each of those.
	SLOWindow time.Duration
	ByStage   bool
	// StartTime is what a new replica takes.
	StartTime time.Duration
	// Duration is that of a day of sessions.
	Duration time.Duration
}

// Planner finds the fleets for a day, by simulating the parts of it that decide them.
type Planner struct {
	*Predictor
	PlanOptions
	day         *day
	latencySLOs results.Goals
	// shown is the one whose latency the plan gives for each window.
	shown results.Goal

	// parts has the sessions of each stretch of a trace that has been read.
	parts map[workload.Stretch]*workload.Workload
	// These are of the latest simulation.
	playing excerpt
	traffic *traffic
	played  prediction

	// unjudged says why an SLO could not be judged in some period.
	unjudged  string
	judgedAny bool
}

// NewPlanner describes the day of a spec that the server has opened. The caller must call Close.
func NewPlanner(ctx context.Context, server *Server, spec *level.Spec, o PlanOptions) (_ *Planner, err error) {
	load := spec.Scenario.Loads()[0]
	if load.Trace != nil && load.Mode == results.Open && !spec.Workload.Files[0].HasStarts {
		return nil, exit.Errorf(exit.Usage,
			"the trace does not say when its sessions start, so it is no day; "+
				"add --sessions 50, or as many as are alive")
	}
	p := &Planner{
		Predictor: NewPredictor(server.Fit, spec, 1), PlanOptions: o,
		latencySLOs: latencySLOs(spec.Method, load.Stages), parts: map[workload.Stretch]*workload.Workload{},
	}
	if p.day, err = p.newDay(ctx, load, o.Duration, o.SLOWindow, o.ByStage); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Plan gives all the choices. Its label and its answer are left to the caller.
func (p *Planner) Plan(ctx context.Context) (*results.Plan, error) {
	d := p.day
	plan := &results.Plan{
		Kind: "plan", Format: results.Format, Method: *p.spec.Method, Load: d.load, Rates: d.rates(),
		Duration: stats.Time(d.length), Requests: int(math.Round(d.requests)), Whole: p.wholeDraws() != nil,
		StartTime: stats.Time(p.StartTime), Attainment: []results.Attained{},
	}
	warnings := slices.Concat(p.spec.Method.Prediction.Warnings, p.spec.Method.FileWarnings)
	plan.Warnings = append([]results.Warning{}, warnings...) // a list even if it is empty
	if !p.ByStage && d.load.Mode == results.Open {
		plan.SLOWindow = stats.Time(p.SLOWindow)
	}
	for i, w := range d.windows {
		plan.Windows = append(plan.Windows, named(w.Stretch, d.stageOf(i)))
	}

	p.spec.Say("sizing a fixed fleet under each router")
	fleets, err := p.fixedFleets(ctx, results.Routers...)
	if err != nil {
		return nil, err
	}
	if plan.Unjudged = p.unjudged; !p.judgedAny && p.unjudged == "" {
		plan.Unjudged = "no window has enough requests to judge against the SLOs"
	}
	for i, router := range results.Routers {
		if plan.Unjudged != "" { // any number would seem to hold
			fleets[i].replicas = 0
		}
		plan.Routers = append(plan.Routers, p.fixedChoice(router, &fleets[i]))
	}
	chosen := slices.Index(results.Routers, p.router)
	own := &fleets[chosen]
	plan.Fixed = new(plan.Routers[chosen])
	if message := own.beyond.message(); message != "" {
		plan.Warnings = append(plan.Warnings, results.Warning{Code: results.WarningExtrapolated, Message: message})
	}
	if own.replicas == 0 {
		return plan, nil
	}
	return plan, p.addChoices(ctx, plan, own)
}

// addChoices adds all that rests on the chosen router's fixed fleet.
func (p *Planner) addChoices(ctx context.Context, plan *results.Plan, own *fixed) error {
	if len(p.latencySLOs) > 0 {
		p.shown = p.latencySLOs[max(0, slices.Index(p.latencySLOs, cmp.Or(own.missed, own.binding).worst.goal))]
		plan.Objective = &results.SLO{Objective: p.shown.Objective}
	}
	curve, err := p.learnCurve(ctx, own, plan)
	if err != nil {
		return err
	}
	likely, err := p.rangeOf(ctx, own, plan)
	if err != nil {
		return err
	}
	if plan.Divided, err = p.divide(ctx, own); err != nil {
		return err
	}
	plan.Fixed.Steps = []results.Step{{Replicas: own.replicas}}
	plan.Fixed.Latencies = p.latencies(curve, own.attempts, func(int) float64 { return float64(own.replicas) })

	p.spec.Say("sizing each window")
	needs, attempts, err := p.schedule(ctx, own, curve)
	if err != nil {
		return err
	}
	plan.Scheduled = p.varyingChoice(p.stepsOf(needs), attempts)
	plan.Scheduled.Latencies = p.latencies(curve, attempts, func(bin int) float64 {
		return float64(needs[p.day.windowAt(time.Duration(bin)*p.day.tick+p.day.tick/2)])
	})
	p.spec.Say("trying autoscalers")
	if plan.Autoscaled, err = p.autoscale(ctx, own, needs, curve); err != nil {
		return err
	}
	// An autoscaler can change within a window. If that makes it the cheaper, a schedule can take the same steps.
	if a := plan.Autoscaled; *a.ReplicaHours < *plan.Scheduled.ReplicaHours {
		plan.Scheduled = p.varyingChoice(a.Steps, attempts)
		plan.Scheduled.Worst, plan.Scheduled.Latencies = a.Worst, a.Latencies
	}

	choices := []*results.Choice{plan.Fixed, plan.Scheduled, plan.Autoscaled}
	for i := range plan.Routers {
		choices = append(choices, &plan.Routers[i])
	}
	for _, c := range choices {
		if c.Replicas != nil { // the others are taken to be as unsure as the fixed fleet
			for side, replicas := range likely {
				c.Range[side] = max(1, int(math.Round(float64(*c.Replicas*replicas)/float64(own.replicas))))
			}
		}
	}
	return nil
}

var errTooMany = exit.Errorf(exit.Usage,
	"that load needs more than the limit of %s replicas; plan a tenth of it, and multiply", human.Count(MostReplicas))

func worstOf(attempts []*attempt) results.Attained {
	worst := attempts[0].worst
	for _, a := range attempts {
		if a.worst.worseThan(worst) {
			worst = a.worst
		}
	}
	return worst.Attained
}

func (p *Planner) fixedChoice(router string, f *fixed) results.Choice {
	c := results.Choice{Router: router, Worst: worstOf(f.attempts)}
	if f.replicas > 0 {
		c.Replicas, c.IfOneLost = &f.replicas, f.replicas+1
		p.price(&c, []results.Step{{Replicas: f.replicas}})
	}
	return c
}

func (p *Planner) replicaHours(steps []results.Step) (hours float64) {
	end := p.day.length
	for _, step := range slices.Backward(steps) {
		at := min(end, time.Duration(step.At))
		hours, end = hours+float64(step.Replicas)*(end-at).Hours(), at
	}
	return hours
}

func (p *Planner) price(c *results.Choice, steps []results.Step) {
	const digits = 6
	hours := p.replicaHours(steps)
	c.ReplicaHours = new(human.Round(hours, digits))
	if price := p.spec.Method.CostPerHour; price > 0 {
		c.Cost = new(human.Round(price*hours, digits))
	}
}
