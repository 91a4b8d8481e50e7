package tally

import (
	"math"
	"slices"
	"sort"
)

// loadFinder tells which requests had to wait for the model to be loaded.
// A server unloads a model only when it has been idle, and always after the same time.
type loadFinder struct {
	all []timing // in the order of sending
	// idleBefore is how long the server had been idle when each was sent.
	idleBefore []float64
	// longestWarmIdle is the longest idle time after which a request still started at once.
	longestWarmIdle float64
	// leastLoad is the shortest time that the server reported for loading.
	leastLoad float64
}

// newLoadFinder is also given the warm-up's shortest time for loading, if there was a warm-up.
func newLoadFinder(all []timing, warmLoad *float64) loadFinder {
	f := loadFinder{all: all, idleBefore: make([]float64, len(all)), leastLoad: math.Inf(1)}
	busyUntil := math.Inf(-1)
	if warmLoad != nil {
		busyUntil, f.leastLoad = all[0].sent, *warmLoad
	}
	for i, t := range all {
		f.idleBefore[i] = max(0, t.sent-busyUntil)
		busyUntil = max(busyUntil, t.last)
		if t.chunks > 0 {
			f.leastLoad = min(f.leastLoad, t.load)
		}
	}
	for i := 1; i < len(all); i++ {
		if all[i].chunks > 0 && !f.seemsCold(i) {
			f.longestWarmIdle = max(f.longestWarmIdle, f.idleBefore[i])
		}
	}
	return f
}

// surelyLoading is the milliseconds of loading that no warm server reports.
const surelyLoading = 1000

func (f loadFinder) waitedForModel(i int) bool {
	t := f.all[i]
	if t.chunks == 0 || !f.seemsCold(i) {
		return false
	}
	const shortestIdle = 250
	return f.idleBefore[i] > max(shortestIdle, f.longestWarmIdle) || t.load >= surelyLoading && !f.othersStreamed(i)
}

// seemsCold does not take the server at its word. A warm Ollama reports up to some hundreds
// of milliseconds of loading with every request, and counts a wait in its scheduler as loading too.
func (f loadFinder) seemsCold(i int) bool {
	t := f.all[i]
	if t.load > 0 {
		return t.load > t.ttft()/3 && t.load >= min(surelyLoading, longDelay+2*f.leastLoad)
	}
	slowPrefill := t.prefill >= t.ttft()/2 // as on a noisy machine, which is no load
	return !slowPrefill && f.startedLate(i)
}

// othersStreamed reports whether another request was being answered while this one's model was said to be loading.
func (f loadFinder) othersStreamed(i int) bool {
	const neighbours = 64
	t := f.all[i]
	return slices.ContainsFunc(f.all[max(0, i-neighbours):min(len(f.all), i+neighbours)], func(other timing) bool {
		return other.chunks > 0 && other.first < t.sent+t.load/2 && other.last > t.sent+t.load/4
	})
}

// startedLate allows for the prompts that arrived meanwhile, which the server may have read together with this one.
func (f loadFinder) startedLate(i int) bool {
	t := f.all[i]
	const leastLoadMs = 500 // a shorter delay may be noise
	const together = 100    // milliseconds
	company := sort.Search(len(f.all)-i, func(later int) bool {
		return f.all[i+later].sent > t.sent+min(t.ttft(), max(together, t.idleTTFT))
	})
	return t.ttft()-t.idleTTFT > max(leastLoadMs, float64(1+company)*t.idleTTFT)
}
