// Package workload decides what is asked: synthetic prompts, users' files and traces.
package workload

import (
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// Class describes one kind of request.
type Class struct {
	Name   string
	Weight float64

	Prompt, Output Length
	// PrefixTokens is the length of a shared system prompt, which comes on top of Prompt.
	PrefixTokens, Prefixes int
	Turns                  Length
	Think                  time.Duration
}

// Default is the class that flags start from.
var Default = Class{Weight: 1, Prompt: Fixed(128), Output: Fixed(128), Prefixes: 1, Turns: Fixed(1)}

// Item is one arrival: a request, or a conversation.
type Item struct {
	Class string
	Turns []Turn
	Think time.Duration
	// Conversation is also set if this one happens to have a single turn.
	Conversation bool
}

// Turn is one request. Its messages follow the earlier turns and their replies.
type Turn struct {
	Messages []client.Message
	Fields   map[string]any
	Prompt   int // the tokens that the whole prompt should have; 0 if unknown
	Output   int
	Shared   bool // it repeats a prefix on purpose
}

// The purposes that have random streams of their own.
const (
	forLengths = iota + 1
	forText
	forPrefixes
	forCalibration
)

// Workload makes the requests of one run.
type Workload struct {
	Classes []Class
	Scale   Scale
	// Salt makes the text differ from that of every other run, whatever the seed.
	Salt uint64

	sources uint64
}

// Source yields the arrivals of one level, without end.
type Source struct {
	*Workload
	id, seed, index uint64
}

// Source starts a level. Its lengths follow the seed; its text is new.
func (w *Workload) Source(seed uint64) *Source {
	w.sources++
	return &Source{Workload: w, id: w.sources, seed: seed}
}

// Next returns the next arrival.
func (s *Source) Next() (Item, error) {
	s.index++
	lengths, text := stream(s.seed, forLengths, s.index), stream(s.Salt, forText, s.id, s.index)
	which := s.pick(lengths.Float64())
	class := &s.Classes[which]
	item := Item{Class: class.Name, Think: class.Think, Conversation: class.Turns.Mean() > 1, Turns: make([]Turn, class.Turns.draw(lengths))}
	for i := range item.Turns {
		tokens := class.Prompt.draw(lengths)
		turn := Turn{Output: class.Output.draw(lengths), Shared: i > 0}
		room := float64(tokens)
		if i == 0 {
			turn.Prompt = tokens + class.PrefixTokens
			room -= s.Scale.Template
		}
		if i == 0 && class.PrefixTokens > 0 {
			prefix, size := s.prefix(which, lengths.IntN(class.Prefixes))
			turn.Messages, turn.Shared = []client.Message{prefix}, true
			room += float64(class.PrefixTokens) - size
		}
		turn.Messages = append(turn.Messages, user(s.Scale.prompt(text, room)))
		item.Turns[i] = turn
	}
	return item, nil
}

func (w *Workload) pick(draw float64) int {
	total := 0.0
	for _, c := range w.Classes {
		total += c.Weight
	}
	for i, c := range w.Classes {
		if draw -= c.Weight / total; draw < 0 {
			return i
		}
	}
	return len(w.Classes) - 1
}

// prefix returns one of a class's system prompts, and the tokens that it adds.
func (w *Workload) prefix(class, which int) (client.Message, float64) {
	n := w.Scale.words(float64(w.Classes[class].PrefixTokens))
	text := words(stream(w.Salt, forPrefixes, uint64(class), uint64(which)), n)
	return client.Message{Role: "system", Content: text}, float64(n)*w.Scale.PerWord + w.Scale.system
}

// WarmUp returns a few brief requests, and one for each shared prefix, which a server in service would have cached.
func (w *Workload) WarmUp() (turns []Turn) {
	const few, mostPrefixes, output = 3, 64, 16
	w.sources++
	text := stream(w.Salt, forText, w.sources)
	for i, class := range w.Classes {
		for p := 0; class.PrefixTokens > 0 && p < min(class.Prefixes, mostPrefixes); p++ {
			prefix, _ := w.prefix(i, p)
			turns = append(turns, Turn{Messages: []client.Message{prefix, user(words(text, 8))}, Output: 1})
		}
	}
	for range few {
		class := w.Classes[0]
		turns = append(turns, Turn{
			Messages: []client.Message{user(w.Scale.prompt(text, min(class.Prompt.Mean(), 512)-w.Scale.Template))},
			Output:   min(int(class.Output.Mean()), output),
		})
	}
	return turns
}
