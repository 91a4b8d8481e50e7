package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// A sequence is one request inside the engine.
type sequence struct {
	ctx    context.Context
	prompt prompt
	want   int

	// The engine sets these before the token that they describe is counted.
	cached                       int
	load                         time.Duration
	queued, started, first, last time.Time

	made atomic.Int64
	wake chan struct{}
}

func (s *sequence) held() int { return s.prompt.tokens + int(s.made.Load()) }

// engine runs continuous batching: waiting requests join between steps.
type engine struct {
	Config
	began   time.Time
	wake    chan struct{}
	batches atomic.Int64 // requests for embeddings or a rerank so far

	mu               sync.Mutex
	rng              *rand.Rand
	waiting, running []*sequence
	cache            cache
	loaded           bool
	idleSince        time.Time
	totals           struct{ requests, prompt, cached, output int }
}

func newEngine(c Config) *engine {
	return &engine{
		Config: c, began: time.Now(), idleSince: time.Now(), wake: make(chan struct{}, 1),
		rng: rand.New(rand.NewPCG(c.Seed, 1)), cache: cache{blocks: c.CacheTokens / blockTokens}, loaded: !c.Cold,
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// submit reports false if the queue is full.
func (e *engine) submit(s *sequence) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Queue > 0 && len(e.waiting)+len(e.running) >= e.Queue+e.Slots {
		return false
	}
	e.expire()
	s.queued = time.Now()
	e.waiting = append(e.waiting, s)
	signal(e.wake)
	return true
}

func (e *engine) expire() {
	if e.KeepAlive > 0 && len(e.waiting)+len(e.running) == 0 && time.Since(e.idleSince) > e.KeepAlive {
		e.unload()
	}
}

func (e *engine) unload() { e.loaded, e.cache = false, cache{blocks: e.cache.blocks} }

func (e *engine) run(ctx context.Context) {
	// Steps end at absolute times, so that late timers do not add up.
	stepEnd := time.Now()
	for {
		cost, busy := e.beginStep()
		if !busy {
			select {
			case <-e.wake:
				stepEnd = time.Now()
				continue
			case <-ctx.Done():
				return
			}
		}
		if time.Since(stepEnd) > 10*ms {
			stepEnd = time.Now() // a stalled process must not catch up in a burst
		}
		stepEnd = e.afterFreezes(stepEnd, cost)
		if !clock.Sleep(ctx, time.Until(stepEnd)) {
			return
		}
		e.endStep()
	}
}

// beginStep fills the free slots and returns the cost of the step.
func (e *engine) beginStep() (cost time.Duration, busy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running = slices.DeleteFunc(e.running, func(s *sequence) bool { return s.ctx.Err() != nil })
	cost = e.Step + e.PerSequence*time.Duration(max(0, len(e.running)-1))
	for _, s := range e.running {
		cost += e.PerContext * time.Duration(s.held())
	}
	var load time.Duration
	for len(e.running) < e.Slots && len(e.waiting) > 0 {
		s := e.waiting[0]
		e.waiting[0], e.waiting = nil, e.waiting[1:]
		if s.ctx.Err() != nil {
			continue
		}
		if !e.loaded {
			e.loaded, load = true, e.Load
			cost += e.FirstPass
		}
		s.load = load
		s.started = time.Now().Add(load)
		s.cached = e.cache.use(s.prompt)
		fresh := time.Duration(s.prompt.tokens - s.cached)
		cost += e.Prefill*fresh + e.Attention*fresh*time.Duration(s.prompt.tokens+s.cached)/2
		e.totals.prompt += s.prompt.tokens
		e.totals.cached += s.cached
		e.running = append(e.running, s)
	}
	jitter := math.Exp(e.Jitter*e.rng.NormFloat64() - e.Jitter*e.Jitter/2) // its mean is 1
	return load + time.Duration(float64(cost)*jitter), len(e.running) > 0
}

func (e *engine) endStep() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	e.idleSince = now
	e.totals.output += len(e.running)
	e.running = slices.DeleteFunc(e.running, func(s *sequence) bool {
		if s.first.IsZero() {
			s.first = now
		}
		s.last = now
		finished := s.made.Add(1) == int64(s.want)
		if finished {
			e.totals.requests++
		}
		signal(s.wake)
		return finished
	})
}

// afterFreezes returns when work that begins at from is done. The last FreezeFor of each period does none.
func (e *engine) afterFreezes(from time.Time, work time.Duration) time.Time {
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
