package generator_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/pkg/generator"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	goleak.VerifyTestMain(m)
}

func ExampleOpen() {
	start := time.Now()
	jobs := func(yield func(time.Duration, generator.Job) bool) {
		for offset := range generator.Even(100) {
			job := generator.Func(func(due time.Time) { fmt.Println(due.Sub(start)) })
			if offset >= 30*time.Millisecond || !yield(offset, job) {
				return
			}
		}
	}
	_ = generator.Open{Start: start}.Run(context.Background(), jobs)
	// Unordered output:
	// 0s
	// 10ms
	// 20ms
}

func gaps(schedule iter.Seq[time.Duration], n int) (seconds []float64) {
	last := time.Duration(-1)
	for at := range schedule {
		if last >= 0 {
			seconds = append(seconds, (at - last).Seconds())
		}
		last = at
		if len(seconds) == n {
			break
		}
	}
	return seconds
}

// ks is the Kolmogorov–Smirnov statistic against an exponential distribution, times √n.
func ks(xs []float64, rate float64) float64 {
	slices.Sort(xs)
	d, n := 0.0, float64(len(xs))
	for i, x := range xs {
		cdf := 1 - math.Exp(-rate*x)
		d = max(d, cdf-float64(i)/n, float64(i+1)/n-cdf)
	}
	return d * math.Sqrt(n)
}

func TestPoissonGapsAreExponential(t *testing.T) {
	t.Parallel()
	const critical = 1.63 // at the 1% level
	for seed := range uint64(5) {
		assert.Less(t, ks(gaps(generator.Poisson(20, seed), 10_000), 20), critical)
	}
	assert.Greater(t, ks(gaps(generator.Gamma(20, 0.8, 1), 10_000), 20), critical, "the test can fail")
	assert.Equal(t, gaps(generator.Poisson(2, 7), 50), gaps(generator.Poisson(2, 7), 50))
	assert.NotEqual(t, gaps(generator.Poisson(2, 7), 50), gaps(generator.Poisson(2, 8), 50))
}

func TestGammaAndEvenGaps(t *testing.T) {
	t.Parallel()
	for _, cv := range []float64{0.3, 2} {
		mean, sd := stat.MeanStdDev(gaps(generator.Gamma(10, cv, 1), 50_000), nil)
		assert.InEpsilon(t, 0.1, mean, 0.03)
		assert.InEpsilon(t, cv, sd/mean, 0.03)
	}
	assert.Equal(t, slices.Repeat([]float64{0.02}, 500), gaps(generator.Even(50), 500))
}

// server takes a fixed time per job, and logs what it saw.
type server struct {
	start          time.Time
	service, think time.Duration

	mu                       sync.Mutex
	due, sent, held, dropped []time.Duration
	inFlight, peak           int
}

type job struct {
	*server
	turns int
}

func (j job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	j.mu.Lock()
	j.due, j.sent, j.held = append(j.due, due.Sub(j.start)), append(j.sent, time.Since(j.start)), append(j.held, held)
	j.inFlight++
	j.peak = max(j.peak, j.inFlight)
	j.mu.Unlock()
	time.Sleep(j.service)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.inFlight--
	if j.turns > 1 {
		return job{j.server, j.turns - 1}, j.think
	}
	return nil, 0
}

func (j job) Drop(due time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropped = append(j.dropped, due.Sub(j.start))
}

func (s *server) every(gap time.Duration, n, turns int) iter.Seq2[time.Duration, generator.Job] {
	return func(yield func(time.Duration, generator.Job) bool) {
		for i := 0; i < n && yield(time.Duration(i)*gap, job{s, turns}); i++ {
			continue
		}
	}
}

func (s *server) supply(n, turns int) func() generator.Job {
	return func() generator.Job {
		n--
		if n < 0 {
			return nil
		}
		return job{s, turns}
	}
}

func virtual(t *testing.T, name string, service time.Duration, test func(*testing.T, *server)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, &server{start: time.Now(), service: service}) })
	})
}

func TestOpen(t *testing.T) {
	t.Parallel()
	virtual(t, "never waits for a reply", time.Minute, func(t *testing.T, s *server) {
		require.NoError(t, generator.Open{PlainTimers: true}.Run(t.Context(), s.every(20*ms, 200, 1)))
		assert.Equal(t, s.due, s.sent)
		assert.Equal(t, 980*ms, s.sent[49], "no burst at the start")
		assert.Equal(t, 200, s.peak)
	})
	virtual(t, "a cap delays but keeps the due times", 500*ms, func(t *testing.T, s *server) {
		require.NoError(t, generator.Open{Cap: 1, PlainTimers: true}.Run(t.Context(), s.every(100*ms, 3, 1)))
		assert.Equal(t, []time.Duration{0, 100 * ms, 200 * ms}, s.due)
		assert.Equal(t, []time.Duration{0, 500 * ms, 1000 * ms}, s.sent)
		assert.Equal(t, []time.Duration{0, 400 * ms, 800 * ms}, s.held)
	})
	virtual(t, "what is still held at the end is dropped", 450*ms, func(t *testing.T, s *server) {
		require.NoError(t,
			generator.Open{Cap: 1, Duration: time.Second, PlainTimers: true}.Run(t.Context(), s.every(100*ms, 10, 1)))
		assert.Len(t, s.sent, 3)
		assert.Len(t, s.dropped, 7)
	})
	virtual(t, "a stop drops only what was due", time.Minute, func(t *testing.T, s *server) {
		ctx, cancel := context.WithTimeout(t.Context(), 350*ms)
		defer cancel()
		require.NoError(t, generator.Open{Cap: 2, PlainTimers: true}.Run(ctx, s.every(100*ms, math.MaxInt, 1)))
		assert.Len(t, s.sent, 2)
		assert.Equal(t, []time.Duration{200 * ms, 300 * ms}, s.dropped)
	})
	virtual(t, "gives up at the limit", time.Minute, func(t *testing.T, s *server) {
		told := false
		o := generator.Open{Limit: 5, OnLimit: func() { told = true }, PlainTimers: true}
		require.ErrorIs(t, o.Run(t.Context(), s.every(ms, math.MaxInt, 1)), generator.ErrLimit)
		assert.True(t, told)
		assert.Equal(t, 5, s.peak)
		assert.Equal(t, []time.Duration{5 * ms}, s.dropped)
	})
	virtual(t, "follow-ups come after their pause", 100*ms, func(t *testing.T, s *server) {
		s.think = time.Second
		require.NoError(t, generator.Open{Cap: 1, PlainTimers: true}.Run(t.Context(), s.every(500*ms, 2, 2)))
		assert.Equal(t, []time.Duration{0, 500 * ms, 1100 * ms, 1600 * ms}, s.sent)
	})
}

func TestOpenOnTheRealClockIsNeverEarlyAndCanBeStopped(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	sent := 0
	err := generator.Open{}.Run(ctx, func(yield func(time.Duration, generator.Job) bool) {
		_ = yield(2*ms, generator.Func(func(due time.Time) {
			assert.False(t, time.Now().Before(due))
			sent++
			cancel()
		})) && yield(time.Hour, generator.Func(func(time.Time) { sent++ }))
	})
	require.NoError(t, err)
	assert.Equal(t, 1, sent)
}

func TestClosed(t *testing.T) {
	t.Parallel()
	virtual(t, "keeps its concurrency", 50*ms, func(t *testing.T, s *server) {
		generator.Closed{Workers: 8}.Run(t.Context(), s.supply(100, 1))
		assert.Len(t, s.sent, 100)
		assert.Equal(t, 8, s.peak)
		assert.Equal(t, []time.Duration{0, ms, 2 * ms}, s.sent[:3])
	})
	virtual(t, "starts many workers within a second", time.Minute, func(t *testing.T, s *server) {
		generator.Closed{Workers: 2000}.Run(t.Context(), s.supply(2000, 1))
		assert.Less(t, slices.Max(s.sent), time.Second)
	})
	virtual(t, "staggers", time.Minute, func(t *testing.T, s *server) {
		generator.Closed{Workers: 3, Stagger: 3 * time.Second}.Run(t.Context(), s.supply(3, 1))
		assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second}, s.sent)
	})
	virtual(t, "waiting for the quota is not latency", 10*ms, func(t *testing.T, s *server) {
		generator.Closed{Workers: 8, MaxRate: 2}.Run(t.Context(), s.supply(4, 1))
		assert.Equal(t, []time.Duration{0, 500 * ms, 1000 * ms, 1500 * ms}, s.due)
	})
	virtual(t, "finishes conversations when the jobs run out", 100*ms, func(t *testing.T, s *server) {
		s.think = time.Second
		generator.Closed{Workers: 4}.Run(t.Context(), s.supply(1, 3))
		assert.Equal(t, []time.Duration{0, 1100 * ms, 2200 * ms}, s.sent)
	})
}
