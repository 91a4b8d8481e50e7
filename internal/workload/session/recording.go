package session

import (
	"encoding/json"
	"time"
)

// A recording is JSON Lines: [Header], and then a line for each request, in any order.
const (
	Kind   = "recording"
	Format = 1
	Header = `{"kind":"recording","format":1}` + "\n"
)

// line is a request in a recording. It has only counters, times from the start, and lengths.
type line struct {
	Session int   `json:"session"`
	Step    int   `json:"step"`
	After   []int `json:"after"`
	// Joins has the session and the step of each request that it waits for in another session.
	Joins  [][2]int    `json:"joins,omitempty"`
	Start  float64     `json:"start_ms"`
	Pause  float64     `json:"pause_ms"`
	Took   float64     `json:"took_ms"`
	Prompt int         `json:"prompt_tokens"`
	Output int         `json:"output_tokens"`
	Blocks [][2]uint64 `json:"blocks"`
}

// AppendLine adds a request's line to a recording. Its Start counts from that of the recording.
func (s Step) AppendLine(to []byte) []byte {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	l := line{
		Session: s.Session, Step: s.Step, After: []int{}, Start: ms(s.Start), Pause: ms(s.Pause), Took: ms(s.Took),
		Prompt: s.Prompt, Output: s.Output, Blocks: [][2]uint64{},
	}
	for _, ref := range s.After {
		if ref.Session == s.Session {
			l.After = append(l.After, ref.Step)
		} else {
			l.Joins = append(l.Joins, [2]int{ref.Session, ref.Step})
		}
	}
	for _, b := range s.Blocks {
		l.Blocks = append(l.Blocks, [2]uint64{b.ID, uint64(b.End)})
	}
	data, _ := json.Marshal(l) // finite numbers cannot fail
	return append(append(to, data...), '\n')
}
