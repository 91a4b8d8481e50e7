package level

import "github.com/loadtest/loadtest/pkg/stats"

// Graph says which turns of an arrival wait for which.
type Graph struct {
	// followers has, for each turn, those that wait for it. waits counts those that each waits for.
	followers [][]int
	waits     []int
	// needsReplies says that a turn cannot be sent without the replies before it, as in a conversation.
	needsReplies bool
	// A session that is cut short, or comes in parts, is not seen from its beginning or to its end.
	opens, closes bool
}

// Graph is nil for a lone request that is sent as it arrives.
func (a *Arrival) Graph() *Graph {
	if !a.Conversation && a.Turns[0].Pause == 0 {
		return nil
	}
	g := &Graph{
		followers: make([][]int, len(a.Turns)), waits: make([]int, len(a.Turns)),
		needsReplies: !a.Recorded, opens: !a.Resumes, closes: a.whole && !a.Continues,
	}
	for i, turn := range a.Turns {
		g.waits[i] = len(turn.After)
		for _, before := range turn.After {
			g.followers[before] = append(g.followers[before], i)
		}
	}
	return g
}

// Walk follows one session through its graph. It is the scheduler of both backends, and reads no clock.
type Walk struct {
	*Graph
	// unmet counts, for each turn, the replies that it still waits for.
	unmet []int
	// waiting turns have not been let go, and running ones have been and have not ended.
	waiting, running       int
	ended                  int
	begun, failed, stopped bool

	firstDue, lastEnd stats.Time
}

// Place is where a turn stands in its session, among those that ended before it.
type Place struct {
	// FirstDue is when the session's first turn was due, and Before how long it had taken when the last one ended.
	FirstDue, Before stats.Time
	Opens, Closes    bool
	// AfterFailure says that another turn has failed the task already.
	AfterFailure bool
}

// Start returns the turns that wait for no other. Each falls due after its pause.
func (g *Graph) Start() (w *Walk, first []int) {
	w = &Walk{Graph: g, unmet: append([]int(nil), g.waits...)}
	for turn, waits := range g.waits {
		if waits == 0 {
			first = append(first, turn)
		}
	}
	w.waiting, w.running = len(g.waits)-len(first), len(first)
	return w, first
}

// FallsDue notes that a turn has.
func (w *Walk) FallsDue(due stats.Time) {
	if !w.begun || w.ended == 0 && due < w.firstDue {
		w.begun, w.firstDue, w.lastEnd = true, due, due
	}
}

// End notes that a turn has ended, and returns those that it was the last to hold back.
func (w *Walk) End(turn int, at stats.Time, succeeded bool) (place Place, ready []int) {
	place = Place{FirstDue: w.firstDue, Before: w.lastEnd - w.firstDue, AfterFailure: w.failed}
	w.running--
	w.ended++
	w.lastEnd, w.failed = max(w.lastEnd, at), w.failed || !succeeded
	place.Opens = w.opens && w.ended == 1
	place.Closes = w.closes && w.ended == len(w.waits) && !place.AfterFailure
	if !succeeded && w.needsReplies {
		w.stopped = true
	}
	for _, follower := range w.followers[turn] {
		w.unmet[follower]--
		if w.unmet[follower] == 0 && !w.stopped {
			ready = append(ready, follower)
		}
	}
	w.waiting, w.running = w.waiting-len(ready), w.running+len(ready)
	return place, ready
}

// Stop lets no further turn go.
func (w *Walk) Stop() { w.stopped = true }

// TakeForgone counts the turns that will never be sent, each only once.
func (w *Walk) TakeForgone() (turns int) {
	if w.stopped {
		turns, w.waiting = w.waiting, 0
	}
	return turns
}

// Over reports whether nothing more will come of the session.
func (w *Walk) Over() bool { return w.running == 0 }
