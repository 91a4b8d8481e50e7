package settle

import (
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// FullLoad passes on the records of conversations only while their load is full:
// not before later turns arrive at their whole rate, nor after the last one began.
type FullLoad struct {
	Conversation results.Conversation

	origin  stats.Time
	n, stay float64 // of the first records
	waiting []*stats.Record
}

// Take gets records in due order, and returns those that can now be judged.
func (f *FullLoad) Take(r *stats.Record) (ready []*stats.Record) {
	if f.n == 0 {
		f.origin = r.Due
	}
	const first = 20
	if f.n < first {
		f.n, f.stay = f.n+1, f.stay+(r.End-r.Due).Seconds()
	}
	if (r.Due - f.origin).Seconds() < f.Conversation.RampUp(f.stay/f.n) {
		return nil
	}
	if f.waiting = append(f.waiting, r); r.Turn <= 1 {
		ready, f.waiting = f.waiting, nil
	}
	return ready
}

// Watcher returns a function that takes a level's records in due order, and says when to stop sending.
func Watcher(m *results.Method, open bool) (func(*stats.Record) bool, error) {
	// The report covers the ramp-up too, so it must have come to the verdict of the full load.
	all, err := New(m, open, results.SettleRisk)
	if err != nil {
		return nil, err
	}
	steady, _ := New(m, open, results.SettleRisk) // the same objectives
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
	}, nil
}
