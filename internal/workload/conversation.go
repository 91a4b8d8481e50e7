package workload

import (
	"slices"
	"time"
)

// ConversationLength is how long conversations are: the mean, and one that nine in ten stay within.
type ConversationLength struct {
	Turns, LongTurns float64
	// These are all of a conversation's pauses together.
	Pause, LongPause time.Duration
}

// SampleConversations looks at the first arrivals, and leaves the files where they were.
// ok is false if none is a conversation.
func (w *Workload) SampleConversations() (shape ConversationLength, ok bool) {
	hasConversations := slices.ContainsFunc(w.Classes, func(c Class) bool { return c.Turns != nil }) ||
		slices.ContainsFunc(w.Files, func(f FileInfo) bool { return f.HasConversations })
	var turns []int
	var pauses []time.Duration
	switch {
	case w.Trace != nil && w.Files[0].HasSessions:
		turns, pauses = w.sampleSessions()
	case w.Trace == nil && hasConversations:
		turns, pauses = w.sampleTurns()
	}
	for i := range turns {
		shape.Turns, shape.Pause = shape.Turns+float64(turns[i]), shape.Pause+pauses[i]
	}
	n := len(turns)
	if shape.Turns <= float64(n) {
		return ConversationLength{}, false
	}
	slices.Sort(turns)
	slices.Sort(pauses)
	shape.Turns, shape.Pause = shape.Turns/float64(n), shape.Pause/time.Duration(n)
	p90 := n * 9 / 10
	shape.LongTurns, shape.LongPause = max(shape.Turns, float64(turns[p90])), max(shape.Pause, pauses[p90])
	return shape, true
}

func (w *Workload) sampleTurns() (turns []int, pauses []time.Duration) {
	const sample = 200
	own := w.Apart()
	defer own.Close()
	for source := own.Source(0); len(turns) < sample; {
		item, err := source.Next()
		if err != nil { // the run will come to that row, and report it
			break
		}
		var pause time.Duration
		for _, turn := range item.Turns[1:] {
			pause += turn.Pause
		}
		turns, pauses = append(turns, len(item.Turns)), append(pauses, pause)
	}
	return turns, pauses
}

// sampleSessions counts the pauses along each session's longest path.
func (w *Workload) sampleSessions() (turns []int, pauses []time.Duration) {
	const sample = 32 // each may be a large file
	// With requests that take next to no time, a timeline is all pauses. The run will report a broken row.
	_ = w.eachSession(time.Nanosecond, func(s *traceSession, t timeline) bool {
		turns, pauses = append(turns, len(s.Requests)), append(pauses, t.lastStart())
		return len(turns) < sample
	})
	return turns, pauses
}
