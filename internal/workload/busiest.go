package workload

import (
	"errors"
	"io"
	"time"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// This file finds the part of a long trace that decides how much of it a server can take.

// Stretch is a part of a trace, in the time of its replay.
type Stretch struct{ From, To time.Duration }

// binsInStretch is how finely the start of a stretch is chosen.
const binsInStretch = 10

// NarrowToBusiest has every later replay play only the stretch of that length with the most work. The sessions
// that are under way at its start are joined partway. A trace that is no longer than that stays whole, and so does
// one of at most fewRequests. It returns the requests a second of what will be played.
func (w *Workload) NarrowToBusiest(length time.Duration, fewRequests int) (rate float64, _ error) {
	bin := length / binsInStretch
	work, counts := map[int]float64{}, map[int]int{}
	var end time.Duration
	var requests, lastBin int
	var cache endlessCache
	err := w.eachSession(func(s *traceSession, t timeline) bool {
		for i, r := range s.Requests {
			// A token of the reply costs a server about as much as this many of a prompt that is not cached.
			const replyWeight = 10
			at := int((s.Start + t[i].start) / bin)
			blocks := cacheBlocks(r.Blocks, r.Prompt, func(b session.Block) uint64 { return b.ID })
			reusable := cache.add(blocks)
			work[at] += float64(r.Prompt - reusable + replyWeight*r.Output)
			counts[at]++
			lastBin = max(lastBin, at)
		}
		end, requests = max(end, s.Start+t.lastStart()), requests+len(s.Requests)
		return true
	})
	if err != nil || end <= length || requests <= fewRequests {
		return float64(requests) / max(end, time.Second).Seconds(), err
	}

	var most float64
	var first int
	for from := range work {
		from = min(from, lastBin+1-binsInStretch)
		var sum float64
		for at := range binsInStretch {
			sum += work[from+at]
		}
		if sum > most || sum == most && from < first {
			most, first = sum, from
		}
	}
	stretch := Stretch{From: time.Duration(first) * bin, To: time.Duration(first)*bin + length}
	kept := new(keptSessions)
	err = w.eachSession(func(s *traceSession, t timeline) bool {
		if s.Start < stretch.To && s.Start+t.end()+longestCopySpread >= stretch.From {
			kept.sessions = append(kept.sessions, s)
		}
		return s.Start < stretch.To
	})
	w.kept.close()
	w.kept, w.Stretch, w.Span = kept, &stretch, max(w.Span, end)
	for at := range binsInStretch {
		rate += float64(counts[first+at]) / length.Seconds()
	}
	return rate, err
}

// eachSession reads the trace from its start, for as long as visit returns true.
func (w *Workload) eachSession(visit func(*traceSession, timeline) bool) error {
	sessions, err := w.openSessions()
	if err != nil {
		return err
	}
	defer sessions.close()
	for {
		s, err := sessions.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(s, timelineOf(s.Requests, 0)) {
			return err
		}
	}
}
