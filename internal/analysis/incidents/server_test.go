package incidents_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/incidents"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file plays a load on the model's engine, with no HTTP or clock, so that an hour takes a fraction of a second.
// Its times are in milliseconds.

var (
	gpu = servermodel.Model{
		Slots: 64, Step: 12, PerSequence: 0.2, Prefill: 0.08, Attention: 2e-6, TokenBudget: 2048,
		Jitter: 0.05, Drift: 0.03,
	}
	// unchunked reads a whole prompt in one step, during which nothing is decoded.
	unchunked = servermodel.Model{
		Slots: 32, Step: 15, PerSequence: 0.3, Prefill: 0.15, Attention: 1e-5, PrefillFirst: true, Jitter: 0.05,
	}
	laptop = servermodel.Model{Slots: 1, Step: 18, PerSequence: 10, Prefill: 1.4, Attention: 0.0006, Jitter: 0.03}
	cpu    = servermodel.Model{
		Slots: 4, Step: 30, PerSequence: 12, Prefill: 2, TokenBudget: 512, Jitter: 0.1, Drift: 0.1,
	}
)

// length is lognormal, with that median and that deviation of its logarithm.
type length struct{ median, spread float64 }

func (l length) draw(rng *rand.Rand) int {
	return max(2, int(l.median*math.Exp(l.spread*min(3.5, rng.NormFloat64()))))
}

// trouble is a time in which the server is frozen, is down, fails a share of the requests, or is so many times slower.
type trouble struct {
	kind         results.IncidentKind
	from, length float64
	amount       float64
}

func (t trouble) has(now float64) bool { return t.from <= now && now < t.from+t.length }

type soak struct {
	model servermodel.Model
	// The load is users, or a rate, or stages.
	users  int
	rate   float64
	stages []results.Stage
	// bursts is the mean number of requests that arrive together.
	bursts         float64
	evenArrivals   bool
	prompt, output length
	// network is added to each request before it queues.
	network   length
	noStream  bool
	errorRate float64
	timeout   float64
	troubles  []trouble
}

type flight struct {
	engine.Request
	due, last float64
	made      int
	first     float64
	gaps      []time.Duration
}

type player struct {
	soak
	rng    *rand.Rand
	engine *engine.Engine
	finder *incidents.Finder
	end    float64
	// arriving are sorted by when they reach the engine, and inside by when they were due.
	arriving, inside []*flight
	nextDue          float64
}

func timeOf(ms float64) stats.Time { return stats.Time(ms * 1e6) }

func (s soak) play(seed uint64, lasts time.Duration) ([]results.Incident, []results.Recovery) {
	level := &results.Level{Load: results.Load{Mode: results.Open, Stages: s.stages}}
	if s.users > 0 {
		level.Load.Mode = results.Closed
	}
	rng := rand.New(rand.NewPCG(seed, 1))
	p := &player{
		soak: s, rng: rng, engine: engine.New(s.model, rng), end: 1000 * lasts.Seconds(),
		finder: incidents.NewFinder(new(results.Method), level),
	}
	for user := range s.users {
		p.send(float64(user))
	}
	for now := 0.0; now < p.end || len(p.inside)+len(p.arriving) > 0; {
		now = p.step(now)
	}
	return p.finder.Result()
}

func (p *player) during(kind results.IncidentKind, now float64) (trouble, bool) {
	i := slices.IndexFunc(p.troubles, func(t trouble) bool { return t.kind == kind && t.has(now) })
	if i < 0 {
		return trouble{}, false
	}
	return p.troubles[i], true
}

func (p *player) rateAt(now float64) float64 {
	for _, s := range p.stages {
		if now < s.Duration.Ms() {
			return max(0.05, s.Rate+(s.EndRate-s.Rate)*now/s.Duration.Ms())
		}
		now -= s.Duration.Ms()
	}
	return cmp.Or(p.rate, 1e-9)
}

func (p *player) send(due float64) {
	if due >= p.end {
		return
	}
	f := &flight{due: due}
	f.Prompt, f.Output, f.Owner = p.prompt.draw(p.rng), p.output.draw(p.rng), f
	f.Queued = due + float64(p.network.draw(p.rng))
	at, _ := slices.BinarySearchFunc(p.arriving, f, func(a, b *flight) int { return cmp.Compare(a.Queued, b.Queued) })
	p.arriving = slices.Insert(p.arriving, at, f)
}

// step returns when it ended.
func (p *player) step(now float64) float64 {
	for p.users == 0 && p.nextDue <= now && p.nextDue < p.end {
		p.send(p.nextDue)
		if p.evenArrivals {
			p.nextDue += 1000 / p.rateAt(p.nextDue)
		} else if bursts := max(1, p.bursts); p.rng.Float64() < 1/bursts {
			p.nextDue += 1000 * bursts * p.rng.ExpFloat64() / p.rateAt(p.nextDue)
		}
	}
	p.admit(now)
	end, busy := p.engine.Begin(now, 1)
	if !busy {
		const idleStep = 10
		if len(p.arriving) > 0 {
			return min(now+idleStep, p.arriving[0].Queued)
		}
		return now + idleStep
	}
	if t, slow := p.during(results.IncidentSlow, now); slow {
		end = now + t.amount*(end-now)
	}
	for _, t := range p.troubles {
		if t.kind == results.IncidentStall && t.from < end && now < t.from+t.length {
			end += t.from + t.length - max(now, t.from)
		}
	}
	for _, r := range p.engine.End(end) {
		p.noteTokens(r, end)
		p.finish(r.Owner.(*flight), end, "")
	}
	for r := range p.engine.Running() {
		p.noteTokens(r, end)
	}
	return end
}

func (p *player) admit(now float64) {
	_, down := p.during(results.IncidentOutage, now)
	for len(p.inside) > 0 && (down || p.timeout > 0 && now-p.inside[0].due > p.timeout) {
		p.engine.Remove(&p.inside[0].Request)
		p.finish(p.inside[0], now, map[bool]string{true: client.KindReset, false: client.KindTimeout}[down])
	}
	for len(p.arriving) > 0 && p.arriving[0].Queued <= now {
		f := p.arriving[0]
		p.arriving = p.arriving[1:]
		failing, _ := p.during(results.IncidentErrors, now)
		switch {
		case down:
			p.finish(f, now, client.KindConnect)
		case p.rng.Float64() < max(p.errorRate, failing.amount):
			p.finish(f, now, "http_500")
		case p.engine.Full():
			p.finish(f, now, "http_503")
		default:
			p.engine.Submit(&f.Request, now)
			p.inside = append(p.inside, f)
		}
	}
}

func (p *player) noteTokens(r *engine.Request, now float64) {
	f := r.Owner.(*flight)
	switch made := p.engine.Made(r); {
	case made == f.made:
		return
	case f.made == 0:
		f.first = now
	default:
		f.gaps = append(f.gaps, time.Duration(timeOf(now-f.last)))
	}
	f.made, f.last = p.engine.Made(r), now
}

func (p *player) finish(f *flight, now float64, failure string) {
	if i := slices.Index(p.inside, f); i >= 0 {
		p.inside = slices.Delete(p.inside, i, i+1)
	}
	r := &stats.Record{
		Due: timeOf(f.due), Sent: new(timeOf(f.due)), End: timeOf(now), Outcome: stats.OK, NoStream: p.noStream,
		AskedPrompt: f.Prompt, AskedOutput: f.Output, OutputTokens: f.made, Chunks: f.made,
	}
	var start float64
	for i, s := range p.stages {
		if f.due >= start {
			r.Stage, start = i+1, start+s.Duration.Ms()
		}
	}
	if failure != "" {
		r.Outcome, r.ErrorKind = stats.Failed, &failure
	}
	if f.made > 0 && !p.noStream {
		r.First, r.Last = new(timeOf(f.first)), new(timeOf(f.last))
		r.Pauses = incidents.Pauses(*r.First, f.gaps)
	} else if failure == "" {
		r.Last = &r.End
	}
	p.finder.Add(r)
	if p.users > 0 {
		const backOff = 300
		p.send(now + map[bool]float64{true: backOff}[failure != ""])
	}
}

func stage(name string, lasts time.Duration, rate, endRate float64) results.Stage {
	return results.Stage{Name: name, Duration: stats.Time(lasts), Rate: rate, EndRate: endRate}
}

func limited(m servermodel.Model, inFlight int) servermodel.Model {
	m.MostInFlight = inFlight
	return m
}

var (
	chat, reply   = length{300, 0.6}, length{100, 0.5}
	fixed         = length{128, 0}
	documents     = length{3000, 1}
	minute, hour  = time.Minute, time.Hour
	spikeInAnHour = []results.Stage{
		stage("ramp", 10*minute, 0, 8), stage("before", 15*minute, 8, 8), stage("spike", 2*minute, 30, 30),
		stage("after", 33*minute, 8, 8),
	}
)

// busy are steady loads that keep a request streaming nearly all the time, so that a pause can show.
var busy = map[string]soak{
	"a GPU at a light rate":       {model: gpu, rate: 5, prompt: chat, output: reply},
	"a GPU near its capacity":     {model: gpu, rate: 13, prompt: chat, output: reply},
	"a GPU with long prompts":     {model: gpu, users: 8, prompt: length{15000, 0.5}, output: length{300, 0.5}},
	"a GPU with a rare huge one":  {model: gpu, rate: 2, prompt: length{1000, 1.4}, output: length{300, 0.5}},
	"a GPU with long replies":     {model: gpu, users: 8, prompt: chat, output: length{1500, 0.3}},
	"more users than slots":       {model: gpu, users: 100, prompt: chat, output: reply},
	"whole prompts first":         {model: unchunked, rate: 4, prompt: chat, output: reply},
	"a laptop with one user":      {model: laptop, users: 1, prompt: fixed, output: fixed},
	"a laptop with four users":    {model: laptop, users: 4, prompt: fixed, output: fixed},
	"a noisy CPU":                 {model: cpu, users: 4, prompt: length{64, 0.3}, output: reply},
	"a distant server":            {model: gpu, rate: 5, prompt: chat, output: reply, network: length{300, 0.7}},
	"a server that always errs":   {model: gpu, rate: 5, prompt: chat, output: reply, errorRate: 0.05},
	"a spike between two stages":  {model: gpu, stages: spikeInAnHour, prompt: chat, output: reply},
	"an overload that is refused": {model: limited(gpu, 80), rate: 25, prompt: chat, output: reply},
}

// awkward are steady loads whose silences and delays could be taken for incidents.
var awkward = map[string]soak{
	"a low rate":                    {model: gpu, rate: 0.2, prompt: chat, output: reply},
	"a low rate on a distant one":   {model: gpu, rate: 0.3, prompt: chat, output: reply, network: length{500, 0.9}},
	"a laptop at half its capacity": {model: laptop, rate: 0.2, prompt: length{128, 0.6}, output: reply},
	"a laptop near its capacity":    {model: laptop, rate: 0.36, prompt: fixed, output: fixed},
	"a CPU at a rate":               {model: cpu, rate: 0.35, prompt: length{200, 0.8}, output: reply},
	"bursts":                        {model: gpu, rate: 4, bursts: 30, prompt: chat, output: reply},
	"long prompts in chunks":        {model: cpu, users: 4, prompt: length{1500, 0.6}, output: reply},
	"long prompts in one step":      {model: unchunked, rate: 0.5, prompt: documents, output: reply},
	"long prompts from users":       {model: unchunked, users: 8, prompt: documents, output: reply},
	"a rare huge prompt":            {model: unchunked, rate: 2, prompt: length{200, 1.4}, output: reply},
	"unstreamed, at a low rate":     {model: gpu, rate: 0.3, prompt: chat, output: reply, noStream: true},
	"unstreamed, at a high rate":    {model: gpu, rate: 10, prompt: chat, output: reply, noStream: true},
	"unstreamed, from users":        {model: cpu, users: 8, prompt: chat, output: reply, noStream: true},
	"unstreamed and refused":        {model: limited(laptop, 2), rate: 3, prompt: fixed, output: reply, noStream: true},
	"an overload":                   {model: laptop, rate: 0.6, prompt: fixed, output: fixed},
	"an overload with timeouts":     {model: gpu, rate: 20, prompt: chat, output: reply, timeout: 60_000},
	"timeouts, unstreamed": {
		model: cpu, rate: 2, prompt: chat, output: reply, timeout: 60_000, noStream: true,
	},
	"a full queue now and then":    {model: limited(cpu, 6), rate: 0.4, prompt: fixed, output: reply},
	"a third of the requests fail": {model: gpu, rate: 0.7, prompt: chat, output: reply, errorRate: 0.3},
	"a spike that is refused":      {model: limited(gpu, 200), stages: spikeInAnHour, prompt: chat, output: reply},
	"a ramp into overload": {
		model: gpu, stages: []results.Stage{stage("ramp", hour, 0, 19)}, prompt: chat, output: reply, timeout: 60_000,
	},
}
