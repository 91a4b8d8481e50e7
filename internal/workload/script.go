package workload

import (
	"io"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// Scripted is a request of exact lengths, for an experiment that designs its own.
type Scripted struct {
	At             time.Duration
	Prompt, Output int
	// Repeats, if set, gives it the text of the script's request with that number, counted from 1.
	Repeats int
}

// ScriptedSource yields the script's requests as the first class, and then io.EOF.
func (w *Workload) ScriptedSource(script []Scripted) *Source {
	w.sources++
	return &Source{Workload: w, id: w.sources, script: script}
}

func (s *Source) nextScripted() (Item, error) {
	if s.index > uint64(len(s.script)) {
		return Item{}, io.EOF
	}
	r, text, scale := s.script[s.index-1], s.index, s.Servers[0].Scale
	if r.Repeats > 0 {
		text = uint64(r.Repeats)
	}
	messages := func() []client.Message {
		rng := stream(s.Salt, forText, s.id, text)
		return []client.Message{user(scale.prompt(rng, float64(r.Prompt)-scale.Template))}
	}
	turn := Turn{Messages: messages, Prompt: r.Prompt, Output: r.Output, tokens: r.Prompt, prefix: -1}
	turn.Shared = r.Repeats > 0
	// To a model's prefix cache, the text is one block.
	turn.entry = &entryTurn{blocks: []uint64{mix(s.id, text)}, blockSize: r.Prompt}
	return Item{At: r.At, Turns: []Turn{turn}}, nil
}
