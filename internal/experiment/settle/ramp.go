package settle

import (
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
	if f.Conversation.Recorded { // their load is full until sending ends
		return []*stats.Record{r}
	}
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
