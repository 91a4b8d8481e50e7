package capacity

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/probes"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/model/fit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// estimator fits a model to a search's trials as they come, and says where that model puts the capacity.
// It gets no observation from a run that cannot be modelled.
type estimator struct {
	*experiment.Experiment
	Options
	ctx     context.Context
	left    func() time.Duration
	fitter  fit.Fitter
	checked *results.Fit
}

func newEstimator(ctx context.Context, e *experiment.Experiment, o Options, left func() time.Duration) *estimator {
	m := &estimator{Experiment: e, Options: o, ctx: ctx, left: left}
	if e.Method.CanBeModelled() {
		m.fitter.Told, m.fitter.Engine = e.Backend.Limits(ctx), e.Method.Server.Kind
	}
	return m
}

func (m *estimator) add(l *results.Level, records []*stats.Record) {
	// Without the server's counts it is not known which prompts had to be read again.
	// And requests that were given up in the queue behind those are no fault of the server's.
	cached, reusable := l.Lengths.CachedShare, l.Lengths.ReusableShare
	evicts := l.Diagnosis.Cause == results.CauseEviction || cached != nil && reusable != nil && *cached < *reusable/2
	if evicts && (l.Tokens.Cached == nil || l.Failures(stats.KindStalled) > 0) {
		return
	}
	m.checked = nil
	m.fitter.CountLevel(l, records)
	o := fit.FromRecords(l.Load.String(), l.Load, records, fit.PrefixTokens(m.Method))
	if o != nil && m.Method.CanBeModelled() {
		m.fitter.Observations = append(m.fitter.Observations, o)
	}
}

func (m *estimator) probe(allowed time.Duration) error {
	probes.Observe(m.ctx, m.Experiment, &m.fitter, allowed)
	return m.ctx.Err()
}

func (m *estimator) predictor(f *results.Fit) *model.Predictor {
	f.Method = fit.MethodOf(m.Method, "live")
	return model.NewPredictor(f, m.Spec, 1)
}

func (m *estimator) fillCache() float64 {
	sizes := m.SampleSizes()
	var tokens int
	for _, size := range sizes {
		tokens += size.Prompt + size.Output
	}
	cache := cmp.Or(m.fitter.CacheSize, m.fitter.Told.KVTokens.Value)
	return float64(cache) * float64(len(sizes)) / float64(max(1, tokens))
}

// aim gives 0 unless the model explains what was measured.
func (m *estimator) aim() float64 {
	if m.fitter.Observations == nil {
		return 0
	}
	const shareOfBudget, mostError = 20, 0.15
	ctx, cancel := context.WithTimeout(m.ctx, m.left()/shareOfBudget)
	defer cancel()
	f := m.fitter.Rough(ctx)
	if f.Errors[results.E2EP50] > mostError {
		return 0
	}
	p := m.predictor(f)
	defer p.Close()
	c, err := p.RoughCapacity(ctx, m.byUsers())
	if err != nil {
		return 0
	}
	return c.Low
}

var anyLoad = results.Range{0, math.Inf(1)}

func (m *estimator) isTrusted(sofar *results.Capacity) bool {
	m.Run.Capacity = sofar
	return judge.Objection(m.Run, anyLoad, judge.Doubts(m.checkedFit(m.ctx))) == ""
}

// checkedFit is made only once for the same trials.
func (m *estimator) checkedFit(ctx context.Context) *results.Fit {
	if m.checked == nil {
		m.Say("working out the capacity from a model of the server")
		m.checked = m.fitter.FitAndCheck(ctx)
	}
	return m.checked
}

// answer gives a search that ran out of time the model's capacity, unless the trials speak against it.
func (m *estimator) answer(c *results.Capacity) {
	if m.fitter.Observations == nil || c.Binding == results.TrialRateLimit || m.ctx.Err() != nil {
		return
	}
	// Most objections are known before the model's range is, and then the time for that is saved.
	if m.objects(c, anyLoad, nil) {
		return
	}
	const most = time.Minute // the budget is used up already
	ctx, cancel := context.WithTimeout(m.ctx, most)
	defer cancel()
	f := m.checkedFit(ctx)
	doubts := judge.Doubts(f)
	if m.objects(c, anyLoad, doubts) {
		return
	}
	p := m.predictor(f)
	defer p.Close()
	found, err := p.Capacity(ctx, m.byUsers())
	if err != nil || found.Outcome != results.Found || m.objects(c, found.Range, doubts) {
		return
	}
	// The estimate must be a load that no trial has missed, and visibly so once it is rounded.
	const justBelow = 0.97
	missed := min(judge.LowestMiss(m.Run), *cmp.Or(c.High, new(math.Inf(1))))
	low, high := *cmp.Or(c.Low, new(0.0)), justBelow*missed
	if m.byUsers() {
		high = max(1, missed-1)
	}
	found.Confine(low, max(low, high))
	if m.byUsers() {
		found.Range = results.Range{math.Floor(found.Range[0]), math.Ceil(found.Range[1])}
	}
	c.Warnings = doubts
	setEstimate(c, m.Spec, found)
	_ = setFleet(ctx, c, p, found, m.Options) // a fleet that cannot be simulated leaves the capacity standing
}

// objects reports whether the trials or the doubts forbid an estimate in that range, and then warns of it.
func (m *estimator) objects(c *results.Capacity, likely results.Range, doubts []results.Warning) bool {
	objection := judge.Objection(m.Run, likely, doubts)
	if objection != "" {
		c.Warnings = []results.Warning{results.Warningf(results.WarningNoEstimate,
			"A model of the server gives no estimate. The reason: %s. Raise --budget.", objection)}
	}
	return objection != ""
}

// setEstimate writes a model's answer into a search's result.
func setEstimate(c *results.Capacity, spec *level.Spec, found *model.Capacity) {
	c.Basis, c.Range, c.Binding = results.Predicted, &found.Range, cmp.Or(c.Binding, found.Binding)
	c.SetEstimate(found.Low, found.Requests)
	c.OutputTokens = &found.OutputTokens
	if spec.Method.Conversation != nil {
		c.ConversationRate = &found.Arrivals
	}
	api := spec.Classes[0].API
	if !api.Generates() {
		c.Inputs, c.OutputTokens = new(found.Requests*spec.Workload.BatchSize(0, api)), new(0.0)
	}
	if found.Extrapolated != "" {
		c.Warnings = append(c.Warnings, results.Warning{Code: results.WarningExtrapolated, Message: found.Extrapolated})
	}
}

// setFleet adds the replicas that the target needs. It divides, unless the model can simulate the fleet.
func setFleet(ctx context.Context, c *results.Capacity, p *model.Predictor, found *model.Capacity, o Options) error {
	if o.TargetRate == 0 {
		return nil
	}
	c.TargetRate, c.Replicas = o.TargetRate, new(int(math.Ceil(o.TargetRate*(1+o.Headroom)/found.Arrivals)))
	if o.byUsers() {
		return nil
	}
	fleet, err := p.Size(ctx, found, o.TargetRate, o.Headroom)
	if err == nil {
		c.Fleet, c.Replicas = fleet, &fleet.AtTarget.Replicas
	}
	return err
}
