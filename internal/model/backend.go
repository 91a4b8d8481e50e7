package model

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Server stands in for the real one.
type Server struct {
	Fit *results.Fit
	// Name is that of the fit's file.
	Name     string
	Replicas int
	Router   string
}

// Read opens the fit's file.
func (m *Server) Read(path string) (err error) {
	m.Name = filepath.Base(path)
	m.Fit, err = store.ReadFit(path)
	return err
}

// Adapt takes out of a scenario whatever it says of a real server or of measuring it, which has no bearing.
func (m *Server) Adapt(s *scenario.Scenario) {
	s.Target, s.URLs, s.Sim, s.Model, s.MetricsURLs = target.Options{}, nil, "", "", nil
	s.Repeat, s.Settle, s.Check, s.ServerProfile = 0, false, false, 0
	// The APIs that generate text differ only on the wire, and chat can carry whatever the others can.
	s.API = cmp.Or(s.API, client.API(m.Fit.Method.API))
	if s.API.Generates() {
		s.API = client.Chat
	}
}

// Open is a [level.Open], for a scenario that has been adapted.
func (m *Server) Open(_ context.Context, spec *level.Spec) (level.Backend, error) {
	if err := m.checkClasses(spec.Classes); err != nil {
		return nil, exit.With(exit.Usage, err)
	}
	if spec.Scenario.Checks() {
		return nil, exit.Errorf(exit.Usage,
			"a model of a server writes no replies, so none can be wrong; leave out the SLO on wrong, or measure")
	}
	if err := disk.CheckReserved(); err != nil { // all the inputs are known by now
		return nil, err
	}
	var servers []workload.Server
	for _, c := range spec.Classes {
		server := workload.Server{Scale: workload.Guess, Context: m.Fit.Method.Server.Context, API: c.API}
		servers = append(servers, server)
	}
	if err := spec.SetServers(servers); err != nil {
		return nil, err
	}
	m.describe(spec)
	return &backend{Predictor: NewPredictor(m.Fit, spec, m.Replicas)}, nil
}

// checkClasses returns an error for requests that the model says nothing of.
func (m *Server) checkClasses(classes []level.Class) error {
	first := classes[0].Where
	for _, c := range classes {
		elsewhere := !slices.Equal(c.Where.URLs, first.URLs[:1]) || c.Where.Model != first.Model || c.File.RowModels
		switch {
		case elsewhere:
			return errors.New("a fit is of one model on one server, and some classes go to others; " +
				"predict each from its own fit")
		case c.API.Kind().HasAudio():
			return results.ErrAudioModel
		case c.HasImages():
			return errors.New("a fit does not know what images cost; " +
				"measure this load, or add their tokens to --prompt-tokens for a rough idea")
		case c.API.Generates() != client.API(m.Fit.Method.API).Generates():
			return errors.New("a fit of generated text says nothing of an API that generates none, nor the reverse; " +
				"fit on saved runs of this --api")
		}
	}
	return nil
}

// describe makes the method that of a prediction.
func (m *Server) describe(spec *level.Spec) {
	method, fitted := spec.Method, m.Fit.Method
	method.URL, method.Model = fitted.URL, fitted.Model
	method.Server, method.Simulated = fitted.Server, fitted.Simulated
	method.API = cmp.Or(fitted.API, string(spec.Classes[0].API))
	for i, c := range spec.Classes {
		if c.API != spec.Classes[0].API {
			method.Workload[i].API = string(c.API)
		}
	}
	method.PrefixCache = m.Fit.Model.CacheTokens > 0
	method.StartedAt = time.Now().UTC()
	method.Predicted, method.Calibrated, method.IgnoreEOS = true, true, !method.NaturalLength

	p := &results.Prediction{
		Fit: m.Name, Replicas: m.Replicas, Router: m.Router, Measured: []results.FitLevel{},
		Unknown: m.Fit.Unknown(), Warnings: judge.Doubts(m.Fit),
	}
	if lacking := judge.NotMeasured(m.Fit); lacking != "" && method.Streams() {
		p.Warnings = append(p.Warnings, results.Warningf(results.WarningNotMeasured,
			"The fit was given %s. So none is predicted. Fit again with those figures.", lacking))
	}
	const mostShown = 200
	for _, l := range m.Fit.Levels {
		if l.Load != nil && len(p.Measured) < mostShown {
			l.LeftOut, l.Conditions, l.Simulated, l.Unexplained = nil, nil, nil, nil
			p.Measured = append(p.Measured, l)
		}
	}
	if slices.ContainsFunc(spec.SampleSizes(), func(s workload.Size) bool { return s.Guessed }) {
		p.Warnings = append(p.Warnings, results.Warningf(results.WarningEstimatedLengths,
			"The prompts' tokens are guessed. With no server to count them, the file's prompts are taken to have "+
				"a token for every four bytes. A run's requests.jsonl has exact lengths. "+
				"Use a measured run as --trace."))
	}
	if len(spec.Scenario.Replicas) > 1 {
		p.Replicas = 0
	}
	method.Prediction = p
}

// backend implements [level.Backend].
type backend struct {
	*Predictor
	now stats.Time
	// traced is the whole of a trace, if only its busiest stretch is played.
	traced *workload.Survey
}

func (b *backend) Now() stats.Time                         { return b.now }
func (b *backend) Rest(_ context.Context, d time.Duration) { b.now += stats.Time(d) }

// Limits leaves out those that the fit never reached.
func (b *backend) Limits(context.Context) results.Limits {
	limits := b.Fit.Limits
	for _, l := range []*results.Limit{&limits.Slots, &limits.KVTokens, &limits.TokenBudget, &limits.PrefixCache} {
		if l.Basis == results.Unreached {
			*l = results.Limit{}
		}
	}
	return limits
}

// WarmUp notes how quick the server is with nothing else to do, which the diagnosis needs.
func (b *backend) WarmUp(ctx context.Context, _ results.Load) (typical time.Duration, err error) {
	lone, err := b.lone(ctx)
	if b.spec.Method.Streams() && !b.unknown.ITL {
		b.spec.Method.WarmITL = lone.itl
	}
	return time.Duration(timeOf(lone.e2e)), cmp.Or(err, b.narrowTrace())
}

// Run gives a plan without a limit enough requests that chance hardly moves its figures.
func (b *backend) Run(ctx context.Context, plan level.Plan, observer level.Observer) (level.Outcome, error) {
	replicas := cmp.Or(plan.Load.Replicas, b.Replicas)
	plan.MaxInFlight *= replicas
	sampled, err := b.shorten(ctx, &plan, replicas)
	if err != nil {
		return level.Outcome{}, err
	}
	if plan.HasDefaultLimit() {
		enough := 3000
		if plan.Load.Mode == results.Open { // near its limit, a queue swings over thousands of requests
			enough = 20_000
		}
		requests, err := b.steadyRequests(ctx, plan.Load, enough)
		if err != nil {
			return level.Outcome{}, err
		}
		plan.Limit.Requests = requests
	}
	t := newTraffic(ctx, plan, b.spec.Classes)
	outcome := level.Outcome{Gaps: new(stats.Histogram)}
	servers := fleet.Fleet{Model: b.Fit.Model, Replicas: replicas, Router: b.router, Seed: plan.Seed}
	result := b.predict(t, servers, outcome.Gaps)
	stopped := t.stopped(&result.Result)
	if plan.Watch != nil && t.err == nil {
		if at, settled := t.watch(&result.Result, plan.Watch, b.now); settled {
			t.Until = min(at, cmp.Or(t.Until, at))
			result, stopped = b.predict(t, servers, outcome.Gaps), results.StoppedSettled
		}
	}
	if err := cmp.Or(ctx.Err(), t.err); err != nil {
		return level.Outcome{}, err
	}

	l := plan.Begin(b.now, observer)
	beyond := beyondFit(b.Fit, t, &result.Result)
	l.Stopped, l.PeakInFlight, l.Extrapolated = stopped, result.PeakInFlight, beyond.message()
	l.Engine, l.Sampled = engineView(&result.Result, b.Fit.Model.KVTokens), sampled
	end, streamed := b.now, false
	for _, i := range inOrder(result.Outcomes, func(o *fleet.Outcome) float64 { return o.End }) {
		rec := t.record(new(recordStore), &result.Result, i, b.now)
		end, rec.Unknown = rec.End, b.unknown
		streamed = streamed || rec.Outcome == stats.OK && !rec.NoStream
		observer.Record(rec, nil)
	}
	// The engine counts the gaps of all requests, but a client sees those of whole streams.
	if !streamed || b.unknown.ITL {
		outcome.Gaps = nil
	}
	// The next level starts on a whole second, at least one later.
	b.now = stats.Time(time.Duration(math.Ceil(end.Seconds()+1)) * time.Second)

	outcome.Level = l
	outcome.Uncertainty = b.uncertainty(ctx, t, &result, beyond, servers)
	if result.Swamped {
		return outcome, plan.InFlightError()
	}
	return outcome, ctx.Err()
}
