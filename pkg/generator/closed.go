package generator

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// Closed runs workers that each send a request as soon as their last one has ended.
type Closed struct {
	Workers int
	// Stagger spreads the workers' starts. Zero puts them 1 ms apart and all
	// within a second, so that the client does not queue behind itself.
	Stagger time.Duration
	// MaxRate, if positive, limits the requests a second. A job is due only
	// after this wait, which is therefore not latency.
	MaxRate float64
}

// Run takes jobs from next until it returns nil or ctx ends, and then waits for
// those in flight. It never calls next concurrently.
func (c Closed) Run(ctx context.Context, next func() Job) {
	limiter := rate.NewLimiter(rate.Inf, 1)
	if c.MaxRate > 0 {
		limiter = rate.NewLimiter(rate.Limit(c.MaxRate), 1)
	}
	// jobsLeft ends when the jobs run out, to free the workers that wait for one.
	jobsLeft, exhausted := context.WithCancel(ctx)
	defer exhausted()
	var mu sync.Mutex
	take := func() (job Job) {
		if limiter.Wait(jobsLeft) != nil {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if jobsLeft.Err() == nil {
			job = next()
		}
		if job == nil {
			exhausted()
		}
		return job
	}
	send := func(job Job, _ time.Time) (Job, time.Duration) {
		if limiter.Wait(ctx) != nil {
			return nil, 0
		}
		return job.Send(time.Now(), 0)
	}
	work := func() {
		for job := take(); job != nil; job = take() {
			followUp, pause := job.Send(time.Now(), 0)
			follow(ctx, followUp, pause, send)
		}
	}

	spread := c.Stagger
	if spread == 0 {
		spread = min(time.Duration(c.Workers)*time.Millisecond, time.Second)
	}
	var wg sync.WaitGroup
	start := time.Now()
	for i := range c.Workers {
		if !clock.SleepUntil(jobsLeft, start.Add(spread/time.Duration(c.Workers)*time.Duration(i))) {
			break
		}
		wg.Go(work)
	}
	wg.Wait()
}
