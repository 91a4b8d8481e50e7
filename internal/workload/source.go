package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// Source yields the arrivals of one level. Only a trace's ever ends.
type Source struct {
	*Workload
	// Skipped counts rows that were passed over: too long for the context, failed, or with nothing to send.
	Skipped int

	id, seed, index uint64
	synthetic       bool
	replay          *replayState
	script          []Scripted
}

// Source starts a level. Its lengths follow the seed, its text is new, and a data set goes on where it was.
// A trace is left alone, as a warm-up needs.
func (w *Workload) Source(seed uint64) *Source {
	w.sources++
	return &Source{Workload: w, id: w.sources, seed: seed}
}

// SyntheticSource makes up all its prompts, and leaves the files where they are.
func (w *Workload) SyntheticSource(seed uint64) *Source {
	return &Source{Workload: w, id: rand.Uint64(), seed: seed, synthetic: true}
}

// CatchUp passes over arrivals until it has taken as many as another source, so that their files stay in step.
func (s *Source) CatchUp(other *Source) error {
	for s.replay == nil && s.index < other.index { // each level plays a trace from its start
		if _, err := s.Next(); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the trace.
func (s *Source) Close() {
	if s.replay != nil && s.replay.player != nil {
		s.replay.player.close()
	}
}

// Next returns the next arrival, or io.EOF.
func (s *Source) Next() (Item, error) {
	if s.replay != nil {
		return s.nextReplayed()
	}
	s.index++
	lengths := stream(s.seed, forLengths, s.index)
	if s.script != nil {
		return s.nextScripted()
	}
	item, err := s.nextOf(s.pick(lengths.Float64()), lengths)
	return s.complete(item, lengths, err)
}

// nextOf makes an arrival of one class.
func (s *Source) nextOf(which int, lengths *rand.Rand) (Item, error) {
	class, d := &s.Classes[which], s.datasets[which]
	if d == nil || s.synthetic {
		turns := orFixed(class.Turns, 1)
		item := s.item(which, entry{turns: make([]entryTurn, turns.Draw(lengths))}, lengths, "")
		item.Conversation = turns.Mean() > 1
		return item, nil
	}

	before := d.empty + d.failed
	e, err := d.next()
	mark := s.mark(which, d.pass)
	if class.Turns != nil {
		turns := class.Turns.Draw(lengths)
		// In a file of single prompts, the rows that follow are the later turns.
		for err == nil && len(e.turns) < turns && !s.Files[which].HasConversations {
			var more entry
			more, err = d.next()
			if err == nil {
				turn := more.turns[0]
				turn.messages = turn.messages[max(0, len(turn.messages)-1):]
				e.turns, e.needsChat = append(e.turns, turn), e.needsChat || more.needsChat
			}
		}
		e.turns = e.turns[:min(len(e.turns), turns)]
	}
	s.Skipped += d.empty + d.failed - before
	if err != nil {
		return Item{}, err
	}
	item := s.item(which, e, lengths, mark)
	item.Turns[0].Shared = item.Turns[0].Shared || class.Unique == Never
	return item, d.reader.Wrap(s.checkRow(which, e))
}

const markWords = 5

// mark is the same for a whole pass over a file, which keeps whatever its own rows share.
func (w *Workload) mark(class, pass int) string {
	unique := w.Classes[class].Unique
	if unique == Always || unique == Repeats && (pass > 0 || w.SentBefore) {
		return words(stream(w.Salt, forMarks, uint64(class), uint64(pass)), markWords)
	}
	return ""
}

func (w *Workload) pick(draw float64) int {
	total := 0.0
	for _, c := range w.Classes {
		total += c.Weight
	}
	for i, c := range w.Classes {
		draw -= c.Weight / total
		if draw < 0 {
			return i
		}
	}
	return len(w.Classes) - 1
}

// item fills in, from the class, whatever an entry leaves open.
func (s *Source) item(which int, e entry, lengths *rand.Rand, mark string) Item {
	class := &s.Classes[which]
	item := Item{Class: class.Name, ClassIndex: which, Conversation: len(e.turns) > 1, Session: int(s.index)}
	for i := range e.turns {
		t := &e.turns[i]
		tokens := cmp.Or(t.prompt, class.PromptLength().Draw(lengths))
		turn := Turn{Fields: t.fields, Model: t.model, Shared: i > 0 || t.blocks != nil, entry: t, prefix: -1}
		turn.Answers = t.answers
		turn.Output = class.OutputLength().Draw(lengths)
		if class.Output == nil {
			turn.Output = cmp.Or(t.output, turn.Output)
		}
		turn.Step = i + 1
		if i > 0 {
			turn.After, turn.Pause = []int{i - 1}, *cmp.Or(class.Think, t.delay, new(time.Duration))
		}
		// The text of a user's file is the same in every run, so the run is told apart for the cache.
		if s.Servers[which].CacheSalt && class.Dataset != "" && class.Unique != Never && class.PrefixTokens == 0 {
			turn.Fields = map[string]any{"cache_salt": fmt.Sprintf("%x", s.Salt)}
			maps.Copy(turn.Fields, t.fields)
		}
		if len(t.messages) == 0 || t.prompt > 0 {
			turn.tokens = tokens
		} else if i == 0 {
			turn.mark = mark
		}
		if i == 0 && class.PrefixTokens > 0 {
			turn.prefix, turn.Shared = lengths.IntN(class.Prefixes), true
		}
		turn.Prefix = Prefix{Reusable: class.PrefixTokens, Common: class.PrefixTokens}
		if i == 0 && len(t.messages) == 0 {
			turn.Prompt = tokens + class.PrefixTokens
		}
		turn.Messages = s.writer(which, &turn, i)
		item.Turns = append(item.Turns, turn)
	}
	return item
}

// writer returns the function that writes the messages of an arrival's turn number i.
func (s *Source) writer(which int, turn *Turn, i int) func() []client.Message {
	t, mark, prefix, index := turn.entry, turn.mark, turn.prefix, s.index
	isSynthetic, server := turn.tokens > 0, &s.Servers[which]
	scale := &server.Scale

	// The text gets what the rest of the prompt leaves. A recorded length includes the row's images.
	textTokens := float64(turn.tokens - t.images*server.ImageTokens)
	if i == 0 {
		textTokens -= scale.Template
	}
	if prefix >= 0 {
		asked := float64(s.Classes[which].PrefixTokens)
		textTokens += asked - float64(scale.words(asked))*scale.PerWord - scale.system
	}
	var blockKey uint64
	if t.blocks != nil {
		blockKey = s.blockKey(which)
	}
	return func() []client.Message {
		messages := t.messages
		switch {
		case t.blocks != nil:
			messages = append(messages, t.fromBlocks(server, int(textTokens+scale.Template), blockKey)...)
		case isSynthetic:
			text := scale.prompt(stream(s.Salt, forText, s.id, index, uint64(i)), textTokens)
			messages = append(messages, user(text))
		case mark != "":
			messages = prepend(messages, mark)
		}
		if prefix >= 0 {
			messages = withSystem(messages, s.prefix(which, prefix))
		}
		return messages
	}
}

// blockKey chooses the text of blocks. It is new in each level and each pass over a data set, so that
// the only hits in the server's cache are those that the file asks for.
func (s *Source) blockKey(which int) uint64 {
	level, pass := s.id, 0
	d := s.datasets[which]
	if d != nil && s.Classes[which].Unique == Never {
		level = 0
	} else if d != nil {
		pass = d.pass
	}
	return stream(s.Salt, forBlocks, level, uint64(which), uint64(pass)).Uint64()
}
