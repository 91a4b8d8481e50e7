package workload

import (
	"cmp"
	"container/heap"
	"math"
	"math/rand/v2"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file chooses which of a trace's sessions are played, and when.

// Playback is how much of a trace one level plays.
type Playback struct {
	// Scale multiplies the sessions, which start at their own times. 0 means 1.
	Scale float64
	// Sessions, if set, is how many are alive at any time. The trace is then played round and round.
	Sessions int
	// Typical is about how long a request will take; 0 to go by the recording.
	Typical time.Duration
}

// A play is one use of a session.
type play struct {
	*traceSession
	// copy is 0 for the original. Plays with the same number share all that their sessions did.
	copy int
	at   time.Duration
	// joinedAt is the instant of the session at which it is taken up. It is 0 if it is played from its start.
	joinedAt time.Duration
}

// A player yields the plays of a level. Those that are joined partway come first.
type player interface {
	next() (play, error)
	takeFailed() int
	close()
}

func (w *Workload) newPlayer(p Playback, rng *rand.Rand) (player, error) {
	sessions, err := w.openSessions()
	if err != nil {
		return nil, err
	}
	if p.Sessions > 0 {
		loop := &loopPlayer{Workload: w, sessionStream: sessions}
		return loop, loop.pickFirst(p, rng)
	}
	whole, fraction := math.Modf(cmp.Or(p.Scale, 1))
	timed := &timedPlayer{Workload: w, sessionStream: sessions, whole: int(whole), fraction: fraction}
	timed.typical, timed.rng, timed.salt = p.Typical, rng, rng.Uint64()
	if file := &w.Files[0]; file.Whole && w.Stretch == nil {
		timed.unread, timed.wanted = file.Sessions, file.sessionsAt(cmp.Or(p.Scale, 1))-timed.whole*file.Sessions
	}
	return timed, nil
}

func (f *FileInfo) sessionsAt(scale float64) int {
	return max(1, int(math.Round(scale*float64(f.Sessions))))
}

// NoticeLoad warns where playing the trace at these scales does not give the load that one would expect.
func (w *Workload) NoticeLoad(scales []float64) {
	file := &w.Files[0]
	notice := func(code results.WarningCode, format string, args ...any) {
		file.Notices = append(file.Notices, results.Warningf(code, format, args...))
	}
	if !file.HasStarts && file.Sessions > 1 {
		notice(results.WarningTraceLoad, "All sessions started at once. "+
			"The trace does not say when its sessions start. Add --sessions N for a steady load.")
	}
	for _, scale := range scales {
		const clearly = 0.1
		played := float64(file.sessionsAt(scale)) / float64(file.Sessions)
		if file.Whole && math.Abs(played/scale-1) > clearly {
			notice(results.WarningTraceLoad,
				"--scale %v played the trace %s times. It has only %s. Use a longer one.",
				scale, human.Number(played), human.Counted(file.Sessions, "session"))
		}
	}
}

// timedPlayer starts sessions at their recorded times, each in as many copies as the scale asks for.
type timedPlayer struct {
	*Workload
	sessionStream
	whole    int
	fraction float64
	typical  time.Duration

	// Of the unread sessions, so many are still wanted for the fraction. Both are 0 if the file was not counted.
	unread, wanted int
	rng            *rand.Rand
	salt           uint64

	pending byStart
	// latest is the session that was read last. Its copies are made once the next is known.
	latest *traceSession
	err    error
}

func (p *timedPlayer) next() (play, error) {
	for p.err == nil && (len(p.pending) == 0 || p.pending[0].at > p.startOf(p.latest)) {
		var s *traceSession
		s, p.err = p.sessionStream.next()
		if p.latest != nil {
			p.addCopies(p.latest, cmp.Or(s, p.latest).Start-p.latest.Start)
		}
		p.latest = s
	}
	if len(p.pending) == 0 {
		return play{}, p.err
	}
	first := heap.Pop(&p.pending).(play)
	first.at = max(0, first.at)
	return first, nil
}

// startOf is negative for a session that began before the stretch.
func (p *timedPlayer) startOf(s *traceSession) time.Duration {
	if p.Stretch != nil {
		return s.Start - p.Stretch.From
	}
	return s.Start
}

// addCopies takes a session that the next one follows after a gap.
func (p *timedPlayer) addCopies(s *traceSession, gap time.Duration) {
	copies := p.whole
	if p.fraction > 0 && p.inFraction(s) {
		copies++
	}
	var lastStart time.Duration
	if p.Stretch != nil {
		lastStart = timelineOf(s.Requests, p.typical).lastStart()
	}
	for n := range copies {
		at := p.startOf(s) + p.delayOf(n, gap)
		if at >= -lastStart {
			heap.Push(&p.pending, play{traceSession: s, copy: n, at: at, joinedAt: max(0, -at)})
		}
	}
}

// inFraction picks sessions at random, since taking every so many would make arrivals smoother than they were.
func (p *timedPlayer) inFraction(s *traceSession) bool {
	// The rows of a flat trace that go on from one another are taken or left together, as are a session's parts.
	family := uint64(s.Number)
	own, isLinked := s.firstOwnBlock()
	isLinked = isLinked && !p.Files[0].HasSessions
	if isLinked {
		family = own
	}
	if p.unread <= 0 || isLinked {
		return stream(p.salt, family).Float64() < p.fraction
	}
	picked := p.rng.IntN(p.unread) < p.wanted
	p.unread--
	if picked {
		p.wanted--
	}
	return picked
}

func (s *traceSession) firstOwnBlock() (id uint64, ok bool) {
	for _, b := range s.Requests[0].Blocks {
		if !b.Common {
			return b.ID, true
		}
	}
	return 0, false
}

// Copies are spread over the gap to the next session, but over at least and at most so long. In step with its
// original, each of a copy's requests would come in a burst. Spread too far, the trace's own bursts would be lost.
const leastCopySpread, longestCopySpread = 10 * time.Second, time.Minute

func (w *Workload) delayOf(copy int, gap time.Duration) time.Duration {
	least := leastCopySpread
	if w.Files[0].Whole {
		const shareOfSpan = 10
		least = min(least, w.Span/shareOfSpan)
	}
	spread := min(max(gap, least), longestCopySpread)
	_, place := math.Modf(float64(copy) * math.Phi) // this spreads any number of copies evenly
	return time.Duration(place * float64(spread))
}

// byStart is a heap of plays, with the earliest on top.
type byStart []play

func (h byStart) Len() int      { return len(h) }
func (h byStart) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byStart) Push(x any)   { *h = append(*h, x.(play)) }

func (h byStart) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].at, h[j].at), h[i].Number-h[j].Number, h[i].copy-h[j].copy) < 0
}

func (h *byStart) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = play{}, (*h)[:last]
	return p
}
