package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
)

// This file drives the engine in real time.

// A sequence is one request, as its handler sees it.
type sequence struct {
	ctx    context.Context
	prompt prompt
	want   int
	topic  string

	// The simulator sets these before the token that they describe is counted.
	cached                       int
	load                         time.Duration
	queued, started, first, last time.Time

	made atomic.Int64
	wake chan struct{}
}

// simulator is the engine on a clock, with a model that may have to be loaded.
type simulator struct {
	Config
	began     time.Time
	wake      chan struct{}
	unlimited atomic.Int64 // how many requests without a token limit have come

	mu             sync.Mutex
	rng, damageRNG *rand.Rand
	engine         *engine.Engine
	// inside has every request that waits or runs.
	inside    map[*engine.Request]bool
	loaded    bool
	idleSince time.Time
	frontEnd  servermodel.FrontEnd
	totals    struct{ requests, prompt, cached, output int }
}

func newSimulator(c Config) *simulator {
	if c.Queue > 0 {
		c.MostInFlight = c.Slots + c.Queue
	}
	return &simulator{
		Config: c, began: time.Now(), idleSince: time.Now(), wake: make(chan struct{}, 1), loaded: !c.Cold,
		rng: rand.New(rand.NewPCG(c.Seed, 1)), engine: engine.New(c.Model, rand.New(rand.NewPCG(c.Seed, 2))),
		inside: map[*engine.Request]bool{}, damageRNG: rand.New(rand.NewPCG(c.Seed, 3)),
	}
}

// now is the engine's time.
func (e *simulator) now() float64 { return float64(time.Since(e.began)) / float64(ms) }

func duration(millis float64) time.Duration { return time.Duration(math.Round(millis * float64(ms))) }

// overhead is the time before a request queues.
func (e *simulator) overhead(s *sequence) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	var noise float64
	if e.OverheadJitter > 0 {
		noise = e.rng.NormFloat64()
	}
	return duration(e.frontEnd.Overhead(&e.Model, e.now(), s.prompt.tokens, noise))
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// submit reports false if the queue is full.
func (e *simulator) submit(s *sequence) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.engine.Full() {
		return false
	}
	e.expire()
	s.queued = time.Now()
	r := &engine.Request{Prompt: s.prompt.tokens, Output: s.want, Blocks: s.prompt.blocks, Owner: s}
	e.inside[r] = true
	e.engine.Submit(r, e.now())
	context.AfterFunc(s.ctx, func() { e.drop(r) })
	signal(e.wake)
	return true
}

// drop frees what a request holds once its client has gone.
func (e *simulator) drop(r *engine.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.engine.Remove(r)
	delete(e.inside, r)
}

func (e *simulator) expire() {
	if e.KeepAlive > 0 && len(e.inside) == 0 && time.Since(e.idleSince) > e.KeepAlive {
		e.unload()
	}
}

func (e *simulator) unload() {
	e.loaded = false
	e.engine.ForgetPrefixes()
}

func (e *simulator) run(ctx context.Context) {
	// Steps end at absolute times, so that late timers do not add up.
	stepEnd := time.Now()
	var busy bool
	for {
		var cost time.Duration
		cost, busy = e.nextStep(busy)
		if !busy {
			select {
			case <-e.wake:
				stepEnd = time.Now()
				continue
			case <-ctx.Done():
				return
			}
		}
		const stalled = 10 * ms // later than a timer wakes on a machine that keeps up
		if time.Since(stepEnd) > stalled {
			stepEnd = time.Now() // a stalled process must not catch up in a burst
		}
		stepEnd = e.afterFreezes(stepEnd, cost)
		if !clock.Sleep(ctx, time.Until(stepEnd)) {
			return
		}
	}
}

// nextStep ends the step that was under way, and begins another. One lock covers both, so that a handler which
// the first wakes always sees the batch of the second.
func (e *simulator) nextStep(wasBusy bool) (cost time.Duration, busy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if wasBusy {
		e.endStep()
	}
	return e.beginStep()
}

// beginStep fills the free slots and returns the cost of the step.
func (e *simulator) beginStep() (cost time.Duration, busy bool) {
	now := e.now()
	end, busy := e.engine.Begin(now, 1)
	cost = duration(end - now)
	var load time.Duration
	if busy && !e.loaded {
		e.loaded, load = true, e.Load
		cost += e.Load + e.FirstPass
	}
	for r := range e.engine.Running() {
		s := r.Owner.(*sequence)
		if s.started.IsZero() {
			s.load, s.started, s.cached = load, time.Now().Add(load), r.Cached
			e.totals.prompt += s.prompt.tokens
			e.totals.cached += s.cached
		}
	}
	return cost, busy
}

func (e *simulator) endStep() {
	e.idleSince = time.Now()
	for _, r := range e.engine.End(e.now()) {
		e.totals.requests++
		e.publish(r)
		delete(e.inside, r)
	}
	for r := range e.engine.Running() {
		e.publish(r)
	}
}

// publish hands a request's new tokens to its handler.
func (e *simulator) publish(r *engine.Request) {
	s := r.Owner.(*sequence)
	fresh := e.engine.Made(r) - int(s.made.Load())
	if fresh == 0 {
		return
	}
	s.last = time.Now()
	if s.first.IsZero() {
		s.first = s.last
	}
	e.totals.output += fresh
	s.made.Add(int64(fresh))
	signal(s.wake)
}

// afterFreezes returns when work that begins at from is done. The last FreezeFor of each period does none.
func (e *simulator) afterFreezes(from time.Time, work time.Duration) time.Time {
	for e.FreezeFor > 0 {
		into := from.Sub(e.began) % e.FreezeEvery
		awake := max(0, e.FreezeEvery-e.FreezeFor-into)
		if work <= awake && awake > 0 {
			break
		}
		from, work = from.Add(e.FreezeEvery-into), work-awake
	}
	return from.Add(work)
}
