package settle

import (
	"time"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Watcher says when a level of --settle may stop sending.
//
// However many requests a sample has, it says nothing of what happens more rarely than it is long.
// So a pass must also last the method's least time. A miss needs no such wait.
type Watcher struct {
	// The report covers the ramp-up too, so it must have come to the verdict of the full load.
	all, steady *Judge
	full        FullLoad
	least       time.Duration

	firstDue *stats.Time
	// passed says that the SLOs have been conclusively met, and longEnough that the least time is over.
	passed, longEnough bool
}

// NewWatcher starts on a level.
func NewWatcher(m *results.Method, open bool) *Watcher {
	return &Watcher{
		all: New(m, open, tally.SettleRisk), steady: New(m, open, tally.SettleRisk),
		full: FullLoad{Conversation: m.Arrival()}, least: m.LeastTime(),
	}
}

// Take gets the records in due order, and reports whether the level is settled.
func (w *Watcher) Take(r *stats.Record) bool {
	if r.Outcome == stats.Cancelled {
		return false
	}
	if w.firstDue == nil {
		w.firstDue = new(r.Due)
	}
	for _, ready := range w.full.Take(r) {
		w.steady.Add(ready)
	}
	worthALook := w.all.Add(r)
	if !w.longEnough && time.Duration(r.Due-*w.firstDue) >= w.least {
		w.longEnough, worthALook = true, true
	}
	if !worthALook {
		return false
	}
	whole, rest := w.all.State(), w.steady.State()
	met := rest.Met && whole.Excess < 0
	w.passed = w.passed || met
	return met && w.longEnough || rest.Settled && rest.Missed && whole.Missed
}

// OnlyLackedTime reports whether the level would have stopped with a pass but for the least time, and
// has not missed since. A shorter limit that the user set then wins.
func (w *Watcher) OnlyLackedTime() bool { return w.passed && !w.longEnough && w.all.State().Excess < 0 }
