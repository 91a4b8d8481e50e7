package experiment

import (
	"cmp"
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/experiment/fit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Fit measures the server until the deadline at the latest, and returns a model of it.
// With ownWorkload, the probes reach as far as the scenario's requests do.
// If it breaks off, what was measured comes with the error.
func (e *Experiment) Fit(ctx context.Context, deadline time.Time, ownWorkload bool) (*results.Fit, error) {
	m := &e.Run.Method
	switch {
	case !fit.OneServer(m):
		return nil, exit.Errorf(exit.Usage, "a fit is of one model on one server; name one with --url and --model, and fit each by itself")
	case !e.canProbe():
		return nil, exit.Errorf(exit.Usage, "a live fit times streamed tokens of plain text; for other requests, save runs at several loads, and fit on those")
	}
	warming, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := e.WarmUp(warming, e.scenario.ClosedLoad(1)); err != nil && warming.Err() == nil {
		return nil, err
	}

	// The last fit and its ranges need a little of the budget too.
	reserve := min(time.Until(deadline)/6, 6*time.Second)
	doc, err := e.liveFit(ctx, &fit.Fitter{Told: e.Server.Limits(ctx)}, deadline.Add(-reserve), ownWorkload).Run(ctx)
	if err = cmp.Or(ctx.Err(), err); doc == nil {
		return nil, err
	}
	doc.Method = fit.MethodOf(m, "live")
	doc.Method.Command = m.Command
	doc.Method.Server.Context = cmp.Or(e.scenario.Context, m.Server.Context)
	return doc, err
}

// canProbe reports whether the probes' plain streamed text stands for the first class's requests.
func (e *Experiment) canProbe() bool {
	c := e.classes[0]
	return c.streams() && c.Images == 0 && c.Schema == nil && !c.MustCall
}

func (e *Experiment) liveFit(ctx context.Context, f *fit.Fitter, until time.Time, ownWorkload bool) *fit.Live {
	live := &fit.Live{
		Fitter: f, Context: e.Workload.Servers[0].Context, MostUsers: e.scenario.MaxInFlight,
		Left: func() time.Duration { return time.Until(until) },
	}
	live.Send = func(p fit.Probe) ([]*stats.Record, error) {
		e.Say("fitting, " + human.Ms(float64(live.Left().Round(time.Second).Milliseconds())) + " left: " + p.Name)
		return e.sendProbe(ctx, p)
	}
	if ownWorkload {
		live.Workload = e.sampleSizes()
	}
	return live
}

// sendProbe runs a level that is in no run.
func (e *Experiment) sendProbe(ctx context.Context, probe fit.Probe) (records []*stats.Record, err error) {
	// Without users it is a replay, whose rate only says how many connections to open.
	load := results.Load{Mode: results.Open, Trace: &results.Trace{Speed: 1}}
	if span := probe.Script[len(probe.Script)-1].At; span > 0 {
		load.Rate = new(float64(len(probe.Script)) / span.Seconds())
	}
	if probe.Users > 0 {
		load = results.Load{Mode: results.Closed, Concurrency: &probe.Users}
	}
	p := e.NewPlan(load)
	p.Limit, p.Within, p.Stagger = scenario.Limit{Requests: len(probe.Script)}, probe.Within, time.Microsecond
	p.script, p.warmUp, p.ExpectFailures = probe.Script, true, true
	p.onRecord = func(r *stats.Record) { records = append(records, r) }
	typical := e.typical
	_, err = e.Level(ctx, p)
	e.typical = typical // that is of the workload's requests
	if err != nil && e.reachable(ctx) {
		err = ctx.Err() // a probe that was too much for the server, or for this client, only teaches nothing
	}
	return records, err
}

// sampleSizes looks at the workload's first requests.
func (e *Experiment) sampleSizes() (sizes []workload.Size) {
	const sample = 500
	apart := e.Workload.Apart()
	defer apart.Close()
	source := apart.Source(e.scenario.Seed, apart.Trace != nil)
	defer source.Close()
	for len(sizes) < sample {
		item, err := source.Next()
		if err != nil { // a trace's end, or a row that a run would report
			break
		}
		sizes = append(sizes, source.Sizes(item)...)
	}
	return sizes
}
