package tally

import (
	"cmp"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// gpuView sums up a DCGM exporter's samples. It is nil without any.
func gpuView(samples []results.GPUSample, f *stats.Figures, wholeLoad bool) *results.GPUView {
	if len(samples) == 0 {
		return nil
	}
	same := func(a, b *float64) bool { return a == b || a != nil && b != nil && *a == *b }
	// The exporter repeats its readings until it takes new ones, by default every 30 s.
	// Those before the first change are from before the level.
	var fresh []results.GPUSample
	for i, s := range samples[1:] {
		before := samples[i]
		if !same(s.Power, before.Power) || !same(s.Energy, before.Energy) || !same(s.Utilization, before.Utilization) {
			fresh = append(fresh, s)
		}
	}
	view := &results.GPUView{GPUs: samples[0].GPUs, Readings: len(fresh)}
	mean := func(of func(results.GPUSample) *float64) *float64 {
		var sum, n float64
		for _, s := range samples {
			v := of(s)
			if v != nil && (fresh == nil || s.At >= fresh[0].At) {
				sum, n = sum+*v, n+1
			}
		}
		if n == 0 {
			return nil
		}
		return new(sum / n)
	}
	view.Utilization = mean(func(s results.GPUSample) *float64 { return s.Utilization })
	view.Power = mean(func(s results.GPUSample) *float64 { return s.Power })
	for _, s := range samples {
		if s.MemoryBytes != nil && *s.MemoryBytes >= *cmp.Or(view.MemoryBytes, new(0.0)) {
			view.MemoryBytes = s.MemoryBytes
		}
	}
	// The counter of energy misses no spike between two readings,
	// so it is the better witness if they are far enough apart to be timed.
	if len(fresh) > 1 {
		const leastSeconds = 20
		first, last := fresh[0], fresh[len(fresh)-1]
		seconds := (last.At - first.At).Seconds()
		if first.Energy != nil && last.Energy != nil && *last.Energy > *first.Energy &&
			(seconds >= leastSeconds || view.Power == nil) {
			view.Power = new((*last.Energy - *first.Energy) / seconds)
		}
	}
	tokens := f.Throughput.OutputTokens
	if view.Power != nil && tokens != nil && *tokens > 0 && wholeLoad {
		view.JoulesPerToken = new(*view.Power / *tokens)
	}
	return view
}
