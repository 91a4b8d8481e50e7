package cli

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file has servers that are not a first-come queue. Each takes a step for every token.

// slotPool lets so many requests run at once. A free slot goes to the waiter that is first by order.
type slotPool struct {
	order func(a, b *waiter) int

	mu      sync.Mutex
	free    int
	waiting []*waiter
}

type waiter struct {
	*reply
	admitted chan struct{}
}

func oldestFirst(a, b *waiter) int   { return a.At.Compare(b.At) }
func newestFirst(a, b *waiter) int   { return b.At.Compare(a.At) }
func shortestFirst(a, b *waiter) int { return cmp.Compare(a.MaxTokens, b.MaxTokens) }

// add frees slots, or makes new ones.
func (p *slotPool) add(slots int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.free += slots; p.free > 0 && len(p.waiting) > 0; p.free-- {
		next := slices.MinFunc(p.waiting, p.order)
		p.waiting = slices.DeleteFunc(p.waiting, func(w *waiter) bool { return w == next })
		close(next.admitted)
	}
}

func (p *slotPool) serve(w *reply, step time.Duration) {
	own := &waiter{w, make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, own)
	p.mu.Unlock()
	p.add(0)
	<-own.admitted
	defer p.add(1)
	w.stream(w.MaxTokens, step)
}

func queueing(slots int, step time.Duration, order func(a, b *waiter) int) *mock {
	pool := &slotPool{free: slots, order: order}
	return &mock{answer: func(w *reply, _ int) { pool.serve(w, step) }}
}

// autoscaling gains more slots at the first request after a delay.
func autoscaling(slots, more int, step, after time.Duration) *mock {
	pool, began := &slotPool{free: slots, order: oldestFirst}, time.Now()
	var scaled atomic.Bool
	return &mock{answer: func(w *reply, _ int) {
		if time.Since(began) > after && !scaled.Swap(true) {
			pool.add(more)
		}
		pool.serve(w, step)
	}}
}

// hanging stops every so many requests for good, after some tokens. It spares the warm-up.
func hanging(every, afterTokens int, step time.Duration) *mock {
	return &mock{answer: func(w *reply, n int) {
		if n <= 3 || n%every > 0 {
			w.stream(w.MaxTokens, step)
			return
		}
		w.tokens(afterTokens, step)
		<-w.ctx.Done()
	}}
}

// pausing starts nothing during the end of each period.
func pausing(period, pause, step time.Duration) *mock {
	began := time.Now()
	return &mock{answer: func(w *reply, _ int) {
		if into := time.Since(began) % period; into > period-pause {
			w.sleep(period - into)
		}
		w.stream(w.MaxTokens, step)
	}}
}

// paced takes each request's step from the server's uptime and the request's number.
func paced(step func(uptime time.Duration, n int) time.Duration) *mock {
	began := time.Now()
	return &mock{answer: func(w *reply, n int) { w.stream(w.MaxTokens, step(time.Since(began), n)) }}
}

// spilling sends the requests past the first few in flight to a slower replica.
func spilling(fastSlots int32, fast, slow time.Duration) *mock {
	var running atomic.Int32
	return &mock{answer: func(w *reply, _ int) {
		step := slow
		if running.Add(1) <= fastSlots {
			step = fast
		}
		w.tokens(w.MaxTokens, step)
		running.Add(-1)
		w.finish(w.words(), w.MaxTokens, 0)
	}}
}

// noisy varies a step by about a tenth, the same way for the same numbers.
func noisy(step time.Duration, seed uint64, n int) time.Duration {
	return time.Duration(float64(step) * (0.9 + 0.2*rand.New(rand.NewPCG(seed, uint64(n))).Float64()))
}

// tokenBucket is a gateway's quota of requests.
type tokenBucket struct {
	size, rate float64

	mu    sync.Mutex
	taken float64
	at    time.Time
}

// take returns how long a request must wait for its turn. Unless it is willing to, it then takes nothing.
func (b *tokenBucket) take(willing bool) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.taken, b.at = max(0, b.taken-b.rate*time.Since(b.at).Seconds()), time.Now()
	wait := time.Duration(max(0, b.taken+1-b.size) / b.rate * float64(time.Second))
	if wait == 0 || willing {
		b.taken++
	}
	return wait
}

func refusingGateway(size, rate float64, step time.Duration) *mock {
	bucket := &tokenBucket{size: size, rate: rate}
	return &mock{answer: func(w *reply, _ int) {
		if bucket.take(false) > 0 {
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return
		}
		w.stream(w.MaxTokens, step)
	}}
}

func holdingGateway(size, rate float64, step time.Duration) *mock {
	bucket := &tokenBucket{size: size, rate: rate}
	return &mock{answer: func(w *reply, _ int) {
		w.sleep(bucket.take(true))
		w.stream(w.MaxTokens, step)
	}}
}

// preempting has room for so many tokens. When they are used up, the request that needs one more starts over in silence.
func preempting(room int, step time.Duration, withMetrics bool) http.Handler {
	var held, running, preemptions atomic.Int64
	engine := &mock{answer: func(w *reply, _ int) {
		running.Add(1)
		defer running.Add(-1)
		own := int64(0)
		for range w.MaxTokens {
			if held.Load() >= int64(room) {
				preemptions.Add(1)
				held.Add(-own)
				for w.sleep(30 * step); held.Load()+own >= int64(room) && w.ctx.Err() == nil; {
					w.sleep(10 * step)
				}
				held.Add(own)
			}
			own++
			held.Add(1)
			w.tokens(1, step)
		}
		held.Add(-own)
		w.finish(w.words(), w.MaxTokens, 0)
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" || !withMetrics {
			engine.ServeHTTP(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, "vllm:num_requests_running %d\nvllm:kv_cache_usage_perc %v\nvllm:num_preemptions_total %d\n",
			running.Load(), min(1, float64(held.Load())/float64(room)), 100+preemptions.Load())
	})
}
