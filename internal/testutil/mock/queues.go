package mock

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Varying is a server whose step is drawn anew for each run, which starts by asking for the models.
func Varying(step time.Duration, spread float64, seed uint64) http.Handler {
	rng := rand.New(rand.NewPCG(seed, 5))
	var now atomic.Int64
	server := Paced(func(_ time.Duration, n int) time.Duration { return Noisy(time.Duration(now.Load()), seed, n) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/v1/models") {
			now.Store(int64(float64(step) * math.Exp(spread*rng.NormFloat64())))
		}
		server.ServeHTTP(w, r)
	})
}

// Swinging drifts by a fifth each way, every two minutes.
func Swinging(step time.Duration, phase float64, seed uint64) *Server {
	return Paced(func(uptime time.Duration, n int) time.Duration {
		return Noisy(time.Duration(float64(step)*(1+0.2*math.Sin(phase+math.Pi*uptime.Minutes()))), seed, n)
	})
}

// This file has servers that are not a first-come queue. Each takes a step for every token.

// SlotPool lets so many requests run at once. A free slot goes to the waiter that is first by order.
type SlotPool struct {
	Order func(a, b *Waiter) int

	mu      sync.Mutex
	Free    int
	waiting []*Waiter
}

type Waiter struct {
	*Reply
	admitted chan struct{}
}

func OldestFirst(a, b *Waiter) int { return a.At.Compare(b.At) }

func NewestFirst(a, b *Waiter) int { return b.At.Compare(a.At) }

func ShortestFirst(a, b *Waiter) int { return cmp.Compare(a.MaxTokens, b.MaxTokens) }

// Add frees slots, or makes new ones.
func (p *SlotPool) Add(slots int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.Free += slots; p.Free > 0 && len(p.waiting) > 0; p.Free-- {
		next := slices.MinFunc(p.waiting, p.Order)
		p.waiting = slices.DeleteFunc(p.waiting, func(w *Waiter) bool { return w == next })
		close(next.admitted)
	}
}

func (p *SlotPool) Serve(w *Reply, step time.Duration) {
	own := &Waiter{w, make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, own)
	p.mu.Unlock()
	p.Add(0)
	<-own.admitted
	defer p.Add(1)
	w.Stream(w.MaxTokens, step)
}

func Queueing(slots int, step time.Duration, order func(a, b *Waiter) int) *Server {
	pool := &SlotPool{Free: slots, Order: order}
	return &Server{Answer: func(w *Reply, _ int) { pool.Serve(w, step) }}
}

// Autoscaling gains more slots at the first request after a delay.
func Autoscaling(slots, more int, step, after time.Duration) *Server {
	pool, began := &SlotPool{Free: slots, Order: OldestFirst}, time.Now()
	var scaled atomic.Bool
	return &Server{Answer: func(w *Reply, _ int) {
		if time.Since(began) > after && !scaled.Swap(true) {
			pool.Add(more)
		}
		pool.Serve(w, step)
	}}
}

// Hanging stops every so many requests for good, after some tokens. It spares the warm-up.
func Hanging(every, afterTokens int, step time.Duration) *Server {
	return &Server{Answer: func(w *Reply, n int) {
		if n <= 3 || n%every > 0 {
			w.Stream(w.MaxTokens, step)
			return
		}
		w.Tokens(afterTokens, step)
		<-w.Ctx.Done()
	}}
}

// Pausing starts nothing during the end of each period.
func Pausing(period, pause, step time.Duration) *Server {
	began := time.Now()
	return &Server{Answer: func(w *Reply, _ int) {
		if into := time.Since(began) % period; into > period-pause {
			w.Sleep(period - into)
		}
		w.Stream(w.MaxTokens, step)
	}}
}

// Paced takes each request's step from the server's uptime and the request's number.
func Paced(step func(uptime time.Duration, n int) time.Duration) *Server {
	began := time.Now()
	return &Server{Answer: func(w *Reply, n int) { w.Stream(w.MaxTokens, step(time.Since(began), n)) }}
}

// Spilling sends the requests past the first few in flight to a slower replica.
func Spilling(fastSlots int32, fast, slow time.Duration) *Server {
	var running atomic.Int32
	return &Server{Answer: func(w *Reply, _ int) {
		step := slow
		if running.Add(1) <= fastSlots {
			step = fast
		}
		w.Tokens(w.MaxTokens, step)
		running.Add(-1)
		w.Finish(w.Words(), w.MaxTokens, 0)
	}}
}

// Noisy varies a step by about a tenth, the same way for the same numbers.
func Noisy(step time.Duration, seed uint64, n int) time.Duration {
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

func RefusingGateway(size, rate float64, step time.Duration) *Server {
	bucket := &tokenBucket{size: size, rate: rate}
	return &Server{Answer: func(w *Reply, _ int) {
		if bucket.take(false) > 0 {
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return
		}
		w.Stream(w.MaxTokens, step)
	}}
}

func HoldingGateway(size, rate float64, step time.Duration) *Server {
	bucket := &tokenBucket{size: size, rate: rate}
	return &Server{Answer: func(w *Reply, _ int) {
		w.Sleep(bucket.take(true))
		w.Stream(w.MaxTokens, step)
	}}
}

// Preempting has room for so many tokens.
// When they are used up, the request that needs one more starts over in silence.
func Preempting(room int, step time.Duration, withMetrics bool) http.Handler {
	var held, running, preemptions atomic.Int64
	engine := &Server{Answer: func(w *Reply, _ int) {
		running.Add(1)
		defer running.Add(-1)
		own := int64(0)
		for range w.MaxTokens {
			if held.Load() >= int64(room) {
				preemptions.Add(1)
				held.Add(-own)
				for w.Sleep(30 * step); held.Load()+own >= int64(room) && w.Ctx.Err() == nil; {
					w.Sleep(10 * step)
				}
				held.Add(own)
			}
			own++
			held.Add(1)
			w.Tokens(1, step)
		}
		held.Add(-own)
		w.Finish(w.Words(), w.MaxTokens, 0)
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" || !withMetrics {
			engine.ServeHTTP(w, r)
			return
		}
		_, _ = fmt.Fprintf(w,
			"vllm:num_requests_running %d\nvllm:kv_cache_usage_perc %v\nvllm:num_preemptions_total %d\n",
			running.Load(), min(1, float64(held.Load())/float64(room)), 100+preemptions.Load())
	})
}
