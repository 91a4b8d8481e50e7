package scrape

import (
	"cmp"
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/pkg/stats"
)

// GPUs reads DCGM exporters, and adds their GPUs up.
type GPUs struct {
	Target *target.Target
	URLs   []string
	Origin time.Time
}

// read reports false unless every exporter answered, since a sum without one would pass for the whole.
func (g *GPUs) read(ctx context.Context) (s results.GPUSample, ok bool) {
	if g.URLs == nil {
		return s, false
	}
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	var all []*gpu
	for _, url := range g.URLs {
		reply, _ := g.Target.Call(ctx, url, nil)
		listed := parseGPUs(reply.Body)
		if len(listed) == 0 {
			return s, false
		}
		all = append(all, listed...)
	}
	return results.GPUSample{
		At: stats.Time(time.Since(g.Origin)), GPUs: len(all), Utilization: meanUtilization(all),
		MemoryBytes: totalOf(all, memory), Power: totalOf(all, power), Energy: totalOf(all, energy),
	}, true
}

// totalOf is nil if no GPU has the quantity.
func totalOf(gpus []*gpu, q quantity) (total *float64) {
	for _, g := range gpus {
		if value, ok := g.total(q); ok {
			total = new(value + *cmp.Or(total, new(0.0)))
		}
	}
	return total
}

// meanUtilization is nil unless every GPU tells its own, since the one that does not may be the busy one.
func meanUtilization(gpus []*gpu) *float64 {
	var sum float64
	for _, g := range gpus {
		share, ok := g.utilization()
		if !ok {
			return nil
		}
		sum += share
	}
	return new(sum / float64(len(gpus)))
}

// Watch starts to sample.
func (g *GPUs) Watch(ctx context.Context) *Series[results.GPUSample] { return watch(ctx, g.read) }
