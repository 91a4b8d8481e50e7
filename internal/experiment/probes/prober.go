package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fit"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Probe is a load that a live fit designs.
type Probe struct {
	Name string
	// Users send the script in a closed loop. Without any, each request goes at its own time.
	Users  int
	Script []workload.Scripted
	// Within is when all must be cancelled.
	Within time.Duration
}

// Prober chooses each probe, and keeps what they show.
type Prober struct {
	*fit.Fitter
	// Send runs a probe, and returns when the server has drained. An error ends the probing.
	Send func(Probe) ([]*stats.Record, error)
	// Left is the time left for probing.
	Left func() time.Duration
	// Context is 0 if unknown, and MostUsers bounds a burst.
	Context, MostUsers int
	// Workload is a sample of the user's own requests, if they named any.
	Workload []workload.Size
	// HasSessions says that those come back to their history, so that the size of the prefix cache matters.
	HasSessions bool

	ctx context.Context
	err error
	// lastFailure is the error of the latest request that failed.
	lastFailure string
	// budget is the time for all probes. It and the rest are in milliseconds.
	budget float64
	// These are what the probes so far suggest: the time for a token and for the first, alone,
	// and for a prompt token.
	itl, firstToken, perPromptToken float64
	// longestPrompt is the longest that worked, and streams the most that ran at once.
	longestPrompt, streams int
	// busyITL is the ITL with so many streams.
	busyITL float64
	// overfills is a number of tokens that the KV cache was seen not to hold, or 0.
	overfills int
	// solo are the probes of one request at a time, in the order of sending.
	solo []soloProbe
}

func (p *Prober) left() float64 { return float64(p.Left()) / float64(time.Millisecond) }

func duration(millis float64) time.Duration { return time.Duration(millis * float64(time.Millisecond)) }

// run returns nil if the probe gave nothing to fit on, or was not run. It does not keep the observation.
func (p *Prober) run(probe Probe, allowed float64) *fit.Observation {
	o, failed := p.runOnce(probe, allowed)
	const small = 10 // one failure by chance spoils such a probe, and would end the search for a limit
	if o == nil && failed > 0 && len(probe.Script) < small {
		o, _ = p.runOnce(probe, allowed)
	}
	return o
}

func (p *Prober) runOnce(probe Probe, allowed float64) (_ *fit.Observation, failed int) {
	const overrun = 4
	probe.Within = min(duration(overrun*allowed+2000), p.Left())
	if p.err != nil || probe.Within <= 0 {
		return nil, 0
	}
	records, err := p.Send(probe)
	p.err = cmp.Or(p.ctx.Err(), err)
	var kind string
	for _, r := range records {
		if r.Outcome == stats.Failed {
			failed, kind = failed+1, *r.ErrorKind
			p.lastFailure = kind + ": " + r.Error
		}
	}
	// The probes of longer prompts look for the end of the context, and finding it is no fault.
	tooLong := failed == len(records) && p.longestPrompt > 0 && probe.Script[0].Prompt > p.longestPrompt
	if !tooLong {
		p.CountFailures(probe.Name, len(records), failed, kind, records)
	}
	load := results.Load{Mode: results.Open}
	if probe.Users > 0 {
		load = results.Load{Mode: results.Closed, Concurrency: &probe.Users}
	}
	o := fit.FromRecords(probe.Name, load, records, func(string) int { return probe.Script[0].Prompt })
	if o != nil {
		o.Load = nil
	}
	return o, failed
}

// observe runs a probe, and keeps what it shows.
func (p *Prober) observe(probe Probe, allowed float64) *fit.Observation {
	o := p.run(probe, allowed)
	if o != nil {
		p.Observations = append(p.Observations, o)
	}
	return o
}

// Probe sends the probes that each isolate a term.
// It returns an error if the server was lost, or nothing was learned.
func (p *Prober) Probe(ctx context.Context, share float64) error {
	p.ctx, p.budget = ctx, p.left()/share
	if p.probeAlone() {
		p.probePrompts()
		p.probeCacheSize()
		p.probeBursts()
		p.probeContexts()
		p.probeStall()
		p.probeCache()
		p.probeQueue()
		p.probeReplies()
	}
	if p.err == nil && p.Observations == nil {
		if p.lastFailure != "" {
			return fmt.Errorf("the first requests failed (%s); see the server's log", p.lastFailure)
		}
		return errors.New("no reply ended within the budget; raise --budget")
	}
	return p.err
}

// probeShare is the share of a whole fit's budget that the probes take.
const probeShare = 0.61

// cutShort fits what was measured before an interrupt or the server's loss. It is nil if nothing was.
func (p *Prober) cutShort(ctx context.Context) *results.Fit {
	if p.Observations == nil {
		return nil
	}
	why := "the measuring broke off"
	if ctx.Err() != nil {
		why = "the measuring was interrupted"
		p.Restart() // a model so far may be only half solved
	}
	return p.Fit(context.WithoutCancel(ctx), &fit.Check{Failed: why})
}

// Run probes, adds mixed loads, and checks the model on a last one. A fit may come with an error.
func (p *Prober) Run(ctx context.Context) (*results.Fit, error) {
	if err := p.Probe(ctx, 1); err != nil {
		return p.cutShort(ctx), err
	}
	p.recheckSolo()
	rough := p.Rough(ctx)
	// The mixed loads get what time is left. Most are heavy, since that is where a capacity lies.
	mixes := []struct{ busy, stretch, share float64 }{
		{0.85, 1, 0.4}, {0.5, 1, 0.35}, {0.85, 2, 0.35}, {0.85, 0.5, 0.35}, {0.6, 3, 0.35},
	}
	for i, mix := range mixes {
		// Only a quick server has time for more than two.
		const keptForCheck = 0.22
		if i >= 2 && p.left() < keptForCheck*p.budget {
			break
		}
		o := p.runMix(rough, mix.busy, mix.stretch, mix.share*p.left(), uint64(i))
		if o != nil {
			p.Observations = append(p.Observations, o)
		}
	}
	rough = p.Rough(ctx)
	const busy, longerPrompts, share = 0.6, 1.4, 0.8
	p.lastFailure = ""
	o := p.runMix(rough, busy, longerPrompts, share*p.left(), uint64(len(mixes)))
	if err := cmp.Or(ctx.Err(), p.err); err != nil {
		return p.cutShort(ctx), err
	}
	ctx = context.WithoutCancel(ctx) // all is measured, and the solving takes only seconds
	if o == nil {
		failed := "the budget left no time for it, so raise --budget"
		if p.lastFailure != "" {
			failed = "many requests of a moderate load failed (" + p.lastFailure + ")"
		}
		return p.Fit(ctx, &fit.Check{Failed: failed}), nil
	}
	check := p.Check(o)
	p.Observations = append(p.Observations, o)
	return p.Fit(ctx, check), nil
}

// runMix runs Poisson arrivals at a share of what the model says the server can do, for no longer than allowed.
// stretch makes the prompts longer than the workload's, and the replies shorter.
func (p *Prober) runMix(rough *results.Fit, busy, stretch, allowed float64, seed uint64) *fit.Observation {
	m := rough.Model
	m.Jitter, m.Drift = 0, 0
	// The lengths are cut down until a slow server gets through enough requests to show a queue.
	var requests []fleet.Request
	var rate float64
	const fewest, attempts = 10, 4
	for cut, attempt := 1.0, 0; attempt < attempts && rate*allowed/1000 < fewest; attempt++ {
		requests = p.mixedLengths(stretch, cut, seed)
		// Beyond the batches that were probed, the model's throughput would be a guess.
		users := max(1, min(rough.Seen.Streams, len(requests)/4))
		saturated := fleet.Fleet{Model: m}.Run(&fleet.Load{Requests: requests, Users: users})
		most := fleet.Summarise(saturated.Outcomes, nil)[results.RequestRate]
		rate = human.Round(busy*most, 3)
		cut *= math.Pow(rate*allowed/1000/(1.2*fewest), 0.8)
	}

	// So many arrivals at random times are Poisson arrivals, and chance cannot leave too few.
	count := min(max(int(rate*allowed/1000), 1), len(requests))
	rng, dues := rand.New(rand.NewPCG(seed, 2)), make([]float64, count)
	for i := range dues {
		dues[i] = rng.Float64() * 1000 * float64(count) / rate
	}
	for i, due := range slices.Sorted(slices.Values(dues)) {
		requests[i].Due = due
	}
	// The last reply must end in time too.
	endsInTime := func(count int) bool {
		for _, o := range (fleet.Fleet{Model: m}).Run(&fleet.Load{Requests: requests[:count]}).Outcomes {
			if o.End-requests[0].Due > allowed {
				return false
			}
		}
		return true
	}
	for count > 1 && !endsInTime(count) {
		count -= 1 + count/20
	}
	probe := Probe{Name: fmt.Sprintf("Poisson arrivals at %s a second", human.Number(rate))}
	for _, r := range requests[:max(count, 1)] {
		at := duration(r.Due - requests[0].Due)
		probe.Script = append(probe.Script, workload.Scripted{At: at, Prompt: r.Prompt, Output: r.Output})
	}
	o := p.run(probe, allowed)
	if o != nil {
		o.Load = &results.Load{Mode: results.Open, Rate: &rate, Arrivals: "poisson"}
	}
	return o
}

// mixedLengths are those of the user's workload or of a usual chat, times cut.
func (p *Prober) mixedLengths(stretch, cut float64, seed uint64) []fleet.Request {
	rng := rand.New(rand.NewPCG(seed, 1))
	sizes := make([]workload.Size, fit.MostReplayed)
	for i := range sizes {
		sizes[i] = workload.Size{Prompt: 64 + rng.IntN(448), Output: 32 + rng.IntN(160)}
		if p.Workload != nil {
			sizes[i] = p.Workload[rng.IntN(len(p.Workload))]
		}
	}
	requests := make([]fleet.Request, len(sizes))
	for i, s := range sizes {
		requests[i].Output = min(max(int(math.Round(float64(s.Output)*cut/stretch)), 4), p.mostTokens()/2)
		prompt := max(int(math.Round(float64(s.Prompt)*cut*stretch)), shortPrompt/2)
		requests[i].Prompt = min(prompt, p.mostTokens()-requests[i].Output, 2*p.longestPrompt)
	}
	return requests
}
