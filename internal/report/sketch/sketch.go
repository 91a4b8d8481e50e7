// Package sketch keeps what charts need of a run's records, in one pass, in any
// order and in bounded memory. Whatever it drops, it keeps the worst.
package sketch

import (
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Run is the sketch of a run. It is not safe for concurrent use.
type Run struct {
	*results.Run
	// Dir is its folder, for telling it from runs of the same label. It may be empty.
	Dir    string
	levels []*Level
}

// Level is the sketch of a level. Its distributions count the same requests as the level's figures.
type Level struct {
	TTFT, TTFA, ITL, E2E, Task, SendLag Distribution
	FirstAudio, Underrun, RTF           Distribution
	// BadReplies are a few whose text was saved.
	BadReplies []BadReply
	// StageStarts has when the first request of each stage fell due, by the stage's number.
	StageStarts map[int]stats.Time

	start                   stats.Time
	timeline                timeline
	first, longest, waiting best
}

// New starts the sketch of a run, which may still gain levels.
func New(run *results.Run) *Run { return &Run{Run: run} }

// Read sketches a saved run.
func Read(saved *store.Saved) (*Run, error) {
	s := New(saved.Run)
	return s, saved.Records(s.Add)
}

// Level is the sketch of the run's level with that index.
func (s *Run) Level(index int) *Level {
	for len(s.levels) <= index {
		s.levels = append(s.levels, &Level{start: s.Levels[len(s.levels)].Start, StageStarts: map[int]stats.Time{}})
	}
	return s.levels[index]
}

// Add counts a record.
func (s *Run) Add(r *stats.Record) {
	l := s.Level(r.Level)
	if r.Timed() {
		l.TTFT.addIf(r.TTFT())
		l.TTFA.addIf(r.TTFA())
		l.ITL.addIf(r.ITL())
		l.E2E.addIf(r.E2E())
		l.Task.addIf(r.TaskTime())
		l.FirstAudio.addIf(r.FirstAudio())
		l.Underrun.addIf(r.WorstUnderrun())
		l.RTF.addIf(r.RTF())
	}
	if r.Outcome != stats.Unsent {
		l.SendLag.addIf(r.SendLag())
	}
	if first, seen := l.StageStarts[r.Stage]; !seen || r.Due-l.start < first {
		l.StageStarts[r.Stage] = r.Due - l.start
	}
	l.timeline.add(r, l.start)
	l.keep(r)
	l.keepBad(r)
}
