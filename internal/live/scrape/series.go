package scrape

import (
	"context"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/base/bins"
	"github.com/loadtest/loadtest/internal/base/clock"
)

// This file reads metrics every second, however long the level, and keeps them in bounded memory.

const (
	interval = time.Second
	// mostSamples gives twelve hours a sample for every eight seconds.
	mostSamples = 6000
)

// mergeable is a sample that can take in a later one, which has that share of their readings.
type mergeable[T any] interface {
	Merged(later T, share float64) T
}

// bin holds the readings of a few seconds.
type bin[T mergeable[T]] struct {
	sample   T
	readings float64
}

func (b *bin[T]) Merge(later *bin[T]) {
	switch {
	case b.readings == 0:
		*b = *later
	case later.readings > 0:
		b.readings += later.readings
		b.sample = b.sample.Merged(later.sample, later.readings/b.readings)
	}
}

// Series is the samples of a level, as they are being taken.
type Series[T mergeable[T]] struct {
	cancel  context.CancelFunc
	reading sync.WaitGroup

	mu   sync.Mutex
	line bins.Line[bin[T], *bin[T]]
}

// watch calls read every second, until the series is stopped.
func watch[T mergeable[T]](ctx context.Context, read func(context.Context) (_ T, ok bool)) *Series[T] {
	s := new(Series[T])
	s.line.Width, s.line.Most = interval, mostSamples
	ctx, s.cancel = context.WithCancel(ctx)
	s.reading.Go(func() {
		for began := time.Now(); ctx.Err() == nil; {
			asked := time.Now()
			if sample, ok := read(ctx); ok {
				s.mu.Lock()
				s.line.At(asked.Sub(began)).Merge(&bin[T]{sample, 1})
				s.mu.Unlock()
			}
			clock.Sleep(ctx, time.Until(asked.Add(interval)))
		}
	})
	return s
}

// Samples gives those so far.
func (s *Series[T]) Samples() (samples []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.line.All {
		if b.readings > 0 {
			samples = append(samples, b.sample)
		}
	}
	return samples
}

// Stop returns once no reading is under way.
func (s *Series[T]) Stop() {
	s.cancel()
	s.reading.Wait()
}
