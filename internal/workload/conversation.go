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
	if !hasConversations || w.Trace != nil {
		return shape, false
	}
	own := w.Apart()
	defer own.Close()
	const sample = 200
	var turns []int
	var pauses []time.Duration
	for source := own.Source(0, false); len(turns) < sample; {
		item, err := source.Next()
		if err != nil { // the run will come to that row, and report it
			break
		}
		var pause time.Duration
		for _, turn := range item.Turns[1:] {
			pause += turn.Pause
		}
		turns, pauses = append(turns, len(item.Turns)), append(pauses, pause)
		shape.Turns, shape.Pause = shape.Turns+float64(len(item.Turns)), shape.Pause+pause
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
