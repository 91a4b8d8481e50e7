package settle

import (
	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// FullLoad passes on the records of conversations only while their load is full:
// not before later turns arrive at their whole rate, nor after the last one began.
type FullLoad struct {
	Conversation results.Conversation

	origin stats.Time
	// The first few requests tell how long one takes.
	sampled, latencySum float64
	waiting             []*stats.Record
}

// Take gets records in due order, and returns those that can now be judged.
func (f *FullLoad) Take(r *stats.Record) (ready []*stats.Record) {
	if f.sampled == 0 {
		f.origin = r.Due
	}
	const first = 20
	if f.sampled < first {
		f.sampled++
		f.latencySum += (r.End - r.Due).Seconds()
	}
	if (r.Due - f.origin).Seconds() < f.Conversation.RampUp(f.latencySum/f.sampled) {
		return nil
	}
	// Later turns wait until another conversation begins, which shows that the load was still full.
	f.waiting = append(f.waiting, r)
	if r.Turn <= 1 {
		ready, f.waiting = f.waiting, nil
	}
	return ready
}

// Watcher returns a function that takes a level's records in due order, and says when to stop sending.
func Watcher(m *results.Method, open bool) func(*stats.Record) bool {
	// The report covers the ramp-up too, so it must have come to the verdict of the full load.
	all, steady := New(m, open, tally.SettleRisk), New(m, open, tally.SettleRisk)
	full := FullLoad{Conversation: m.Arrival()}
	return func(r *stats.Record) bool {
		if r.Outcome == stats.Cancelled {
			return false
		}
		for _, ready := range full.Take(r) {
			steady.Add(ready)
		}
		if !all.Add(r) {
			return false
		}
		whole, rest := all.State(), steady.State()
		return rest.Settled && (rest.Met && whole.Excess < 0 || rest.Missed && whole.Missed)
	}
}
