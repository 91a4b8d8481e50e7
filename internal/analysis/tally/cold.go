package tally

import (
	"math"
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

func newLoadFinder(all []timing, warmedUp bool) loadFinder {
	f := loadFinder{all: all, idleBefore: make([]float64, len(all)), leastLoad: math.Inf(1)}
	busyUntil := math.Inf(-1)
	if warmedUp {
		busyUntil = all[0].sent
	}
	for i, t := range all {
		f.idleBefore[i] = max(0, t.sent-busyUntil)
		busyUntil = max(busyUntil, t.last)
		if t.chunks == 0 {
			continue
		}
		f.leastLoad = min(f.leastLoad, t.load)
		if i > 0 && !f.startedLate(i) {
			f.longestWarmIdle = max(f.longestWarmIdle, f.idleBefore[i])
		}
	}
	return f
}

func (f loadFinder) waitedForModel(i int) bool {
	t := f.all[i]
	if t.chunks == 0 {
		return false
	}
	if t.load > 0 {
		return f.reportedLoad(i)
	}
	const shortestIdle = 250
	slowPrefill := t.prefill >= t.ttft()/2 // as on a noisy machine, which is no load
	return f.idleBefore[i] > max(shortestIdle, f.longestWarmIdle) && !slowPrefill && f.startedLate(i)
}

// reportedLoad does not take the server at its word. A warm Ollama reports up to some hundreds
// of milliseconds of loading with every request, and counts a wait in its scheduler as loading too.
func (f loadFinder) reportedLoad(i int) bool {
	t := f.all[i]
	const surelyLoading = 1000
	if t.load < t.ttft()/3 || t.load < min(surelyLoading, longDelay+2*f.leastLoad) {
		return false
	}
	// While another request is being answered, the model is loaded.
	const neighbours = 64
	for _, other := range f.all[max(0, i-neighbours):min(len(f.all), i+neighbours)] {
		if other.chunks > 0 && other.first < t.sent+t.load/2 && other.last > t.sent+t.load/4 {
			return false
		}
	}
	return true
}

// startedLate allows for the prompts that arrived meanwhile, which the server may have read together with this one.
func (f loadFinder) startedLate(i int) bool {
	t := f.all[i]
	const together = 100 // milliseconds
	company := sort.Search(len(f.all)-i, func(later int) bool { return f.all[i+later].sent > t.sent+min(t.ttft(), max(together, t.idleTTFT)) })
	return t.ttft()-t.idleTTFT > max(500, float64(1+company)*t.idleTTFT)
}
