package session

import (
	"hash/maphash"
	"strings"
	"time"
)

// Call is a request as it was logged.
type Call struct {
	// End equals Start if the log does not have it.
	Start, End time.Duration
	// Prompt and Output are in tokens. A Prompt of 0 is estimated from the text.
	Prompt, Output int
	// Cached is how much of the prompt the server had seen. Text or ids, if there are any, count for more.
	Cached int
	// Session and Agent are the log's own names, if it has them. Trace holds calls together as Session does,
	// but a conversation may go on in another.
	Session, Agent, Trace string

	pieces []piece
	isText bool
	// isCut says that the last piece is less than a block, so that a longer prompt has another id there.
	isCut bool
	// tail is the end of the prompt's text, in which other calls' replies are looked for.
	tail  string
	reply answer
	// shingles are those of the reply.
	shingles []uint64
}

// A piece is the least part of a prompt that can be told from another.
type piece struct {
	hash uint64
	// end counts bytes in a text, and otherwise tokens.
	end int
	// weight is that of all the text up to its end.
	weight int
	// answer is set on the first piece of a message from the assistant.
	answer answer
}

// An answer identifies what the assistant said. It is zero if unknown.
type answer struct {
	hash     uint64
	reasoned bool
}

// Message is what the model reads or writes. Tools and a schema make a message too, with any role, at the start.
type Message struct {
	// Role is "assistant" for what the model wrote.
	Role string
	// Text has the content, and then each tool call's name and arguments. A short name may stand for media.
	Text      string
	Reasoning string
}

const (
	bytesPerToken = 4
	// messageBytes stand for what a chat template puts around a message.
	messageBytes = 4 * bytesPerToken
	// A piece of text is a 128th of all that comes before it, so two prompts' shared part is found to within 1%.
	leastPiece, piecesPerLength = 32, 128
	tailBytes                   = 32 << 10
)

var seed = maphash.MakeSeed()

// SetPrompt takes hashes of the text. It keeps no more of it than the last 32 kB.
func (c *Call) SetPrompt(messages []Message) {
	c.pieces, c.isText = nil, true
	messages = joinAnswers(messages)
	at, weight := 0, 0
	for _, m := range messages {
		at, weight = at+messageBytes, weight+messageBytes/bytesPerToken*weightPerToken
		// The role is part of the first piece, so that prompts which have only that in common share nothing.
		next := piece{hash: maphash.String(seed, m.Role)}
		if m.Role == "assistant" {
			next.answer = answerOf(m)
		}
		for text, isFirst := m.Reasoning+m.Text, true; text != "" || isFirst; isFirst = false {
			n := min(len(text), max(leastPiece, at/piecesPerLength))
			at, weight = at+n, weight+weightOf(text[:n])
			next.hash, next.end, next.weight = next.hash^maphash.String(seed, text[:n])>>1, at, weight
			c.pieces, next, text = append(c.pieces, next), piece{}, text[n:]
		}
	}
	c.tail = tailOf(messages)
}

// joinAnswers makes one message of a reply that an API lists as several items.
func joinAnswers(messages []Message) (joined []Message) {
	for _, m := range messages {
		last := len(joined) - 1
		if last >= 0 && m.Role == "assistant" && joined[last].Role == m.Role {
			joined[last].Text += m.Text
			joined[last].Reasoning += m.Reasoning
		} else {
			joined = append(joined, m)
		}
	}
	return joined
}

// tailOf gives each byte the distance from the end that it has among the pieces.
func tailOf(messages []Message) string {
	first, size := len(messages), 0
	for first > 0 && size < tailBytes {
		first--
		size += messageBytes + len(messages[first].Reasoning) + len(messages[first].Text)
	}
	var tail strings.Builder
	tail.Grow(min(size, tailBytes))
	excess := max(0, size-tailBytes)
	for _, m := range messages[first:] {
		for _, text := range []string{strings.Repeat(" ", messageBytes), m.Reasoning, m.Text} {
			skip := min(excess, len(text))
			tail.WriteString(text[skip:])
			excess -= skip
		}
	}
	return tail.String()
}

// SetReply takes hashes of the reply, and keeps none of its text.
func (c *Call) SetReply(m Message) {
	c.reply, c.shingles = answerOf(m), shinglesOf(m.Text[:min(len(m.Text), tailBytes)])
}

// answerOf goes by letters and digits alone, since a client may space or escape a reply anew when it sends it back.
func answerOf(m Message) answer {
	return answer{hash: maphash.Bytes(seed, letters(m.Text)), reasoned: m.Reasoning != ""}
}

// SetIDs describes the prompt, whose length must be set, by an id for each block of so many tokens.
// The last block may be short, or have no id.
func (c *Call) SetIDs(ids []uint64, blockSize int) {
	c.pieces = make([]piece, len(ids))
	for i, id := range ids {
		c.pieces[i] = piece{hash: id, end: min((i+1)*blockSize, c.Prompt)}
	}
	c.isCut = len(ids)*blockSize > c.Prompt
}

// Tokens estimates those of a reply.
func (m Message) Tokens() int {
	return (len(m.Text) + len(m.Reasoning) + bytesPerToken - 1) / bytesPerToken
}
