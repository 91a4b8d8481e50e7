package workload

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file writes the text of prompts of which only lengths and blocks are known.

const (
	// Each word of the vocabulary has four letters and a space.
	wordBytes = 5
	// A block's text is pieces of the corpus, which are far quicker to copy than words are to draw.
	corpusWords, pieceWords = 1 << 18, 64
	// Two blocks may draw the same piece, which would be a false hit in the prefix cache. So each opens with a few
	// words from another draw.
	openingWords = 4
)

var corpus = sync.OnceValue(func() string { return words(stream(forBlocks), corpusWords) + " " })

// writeWords adds the words at these positions of the endless text that a key stands for, which begins at start.
func writeWords(to *strings.Builder, key uint64, start, from, until int) {
	copyFrom := func(first, n int) {
		to.WriteString(corpus()[first*wordBytes : (first+n)*wordBytes])
		from += n
	}
	if n := min(start+openingWords, until) - from; n > 0 {
		copyFrom(int(mix(key)%(corpusWords-openingWords))+from-start, n)
	}
	for from < until {
		piece, within := from/pieceWords, from%pieceWords
		first := int(mix(key, uint64(piece))%(corpusWords-pieceWords)) + within
		copyFrom(first, min(pieceWords-within, until-from))
	}
}

// stretch is the words of a prompt that come from one key's text.
type stretch struct {
	key        uint64
	start, end int
}

type stretches []stretch

// add joins neighbours that have one key, so that the text does not depend on how a prompt is cut into blocks.
func (all *stretches) add(key uint64, end int) {
	if len(*all) == 0 {
		*all = append(*all, stretch{key: key})
	}
	switch last := &(*all)[len(*all)-1]; {
	case end <= last.end:
	case key == last.key:
		last.end = end
	default:
		*all = append(*all, stretch{key: key, start: last.end, end: end})
	}
}

// filler writes the prompts of one play of a session. It is safe for concurrent use.
//
// Where a prompt holds an earlier reply, that is sent as the assistant's message, in the server's own words.
// So the server finds in its cache what it would have found in service.
type filler struct {
	server *Server
	// keyOf gives the key of a block's text.
	keyOf func(session.Block) uint64

	mu sync.Mutex
	// replies has, for each block, those that lie in it, in order. reach is how far any prompt has gone into it.
	replies map[uint64][]*heldReply
	reach   map[uint64]int
}

// heldReply is a reply that later prompts may hold. With the template around it, it lies between two positions.
type heldReply struct {
	from, to, tokens int
	// text is empty until the server has answered, or a prompt could not do without it.
	text string
}

// place notes where a request ends, and returns its reply if later prompts can hold that.
// Requests must be placed in order.
func (f *filler) place(r *session.Request) *heldReply {
	if len(r.Blocks) == 0 {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reach == nil {
		f.replies, f.reach = map[uint64][]*heldReply{}, map[uint64]int{}
	}
	last := r.Blocks[len(r.Blocks)-1]
	// Other sessions know nothing of this one's replies, and text that has been sent must stay as it is.
	isAtTip := !last.Common && last.End >= r.Prompt && r.Prompt > f.reach[last.ID]
	for _, b := range r.Blocks {
		f.reach[b.ID] = max(f.reach[b.ID], min(b.End, r.Prompt))
	}
	if !isAtTip {
		return nil
	}
	reply := &heldReply{from: r.Prompt, to: r.Prompt + r.Output + f.server.Scale.exchange, tokens: r.Output}
	f.replies[last.ID], f.reach[last.ID] = append(f.replies[last.ID], reply), reply.to
	return reply
}

func (f *filler) setReply(reply *heldReply, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if reply.text == "" {
		reply.text = text
	}
}

// textOf gives the server's reply or, if it gave none, a stand-in that then stays.
func (f *filler) textOf(reply *heldReply, standIn func() string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if reply.text == "" {
		reply.text = standIn()
	}
	return reply.text
}

// fillerPrompt is one prompt to write.
type fillerPrompt struct {
	blocks []session.Block
	// tokens leave out what is no text, such as images.
	tokens int
	// ownKey is for what lies past its blocks.
	ownKey uint64
	// blockSize is that of the row's hash_ids, if it had any.
	blockSize int
}

func (f *filler) messages(p fillerPrompt) (messages []client.Message) {
	scale := f.server.Scale
	// The template takes the place of the first tokens, so that a block ends where it did in the recording.
	wordAt := func(position int) int { return scale.wordsOrNone(float64(position) - scale.Template) }
	// Its last few come after the text, though, and a block that fell short by those could lose a page of the cache.
	const longestTail = 8
	tail := min(int(scale.Template), longestTail)
	var parts stretches
	for _, b := range p.blocks {
		parts.add(f.keyOf(b), wordAt(b.End+tail))
	}
	parts.add(p.ownKey, math.MaxInt)
	textBetween := func(from, to int) string {
		first, until := wordAt(from), max(wordAt(to), wordAt(from)+1)
		var text strings.Builder
		text.Grow((until-first)*wordBytes + len(instruction))
		for _, s := range parts {
			if end := min(s.end, until); end > first {
				writeWords(&text, s.key, s.start, first, end)
				first = end
			}
		}
		return strings.TrimSuffix(text.String(), " ")
	}
	ask := func(from, to int) client.Message {
		const fewestWords, smallBlock = 8, 64
		short := to - int(scale.instruction)
		// The instruction would take the place of most of a small block, which a later row may share.
		spoilsBlock := p.blockSize > 0 && p.blockSize < smallBlock && short < to-to%p.blockSize
		if f.server.ForcesLength || spoilsBlock || wordAt(short)-wordAt(from) < fewestWords {
			return user(textBetween(from, to))
		}
		return user(textBetween(from, short) + instruction)
	}

	from := 0
	for _, reply := range f.repliesIn(p.blocks, p.tokens) {
		text := f.textOf(reply, func() string { return textBetween(reply.from, reply.from+reply.tokens) })
		messages = append(messages, ask(from, reply.from), client.Message{Role: "assistant", Content: text})
		from = reply.to
	}
	return append(messages, ask(from, p.tokens))
}

// repliesIn lists those that a prompt holds, and has room for a message after.
func (f *filler) repliesIn(blocks []session.Block, prompt int) (held []*heldReply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := 0
	for _, b := range blocks {
		for _, reply := range f.replies[b.ID] {
			fits := len(held) == 0 || reply.from > held[len(held)-1].to
			if fits && reply.from >= start && reply.from+reply.tokens <= b.End && reply.to < prompt {
				held = append(held, reply)
			}
		}
		start = b.End
	}
	return slices.Clip(held)
}
