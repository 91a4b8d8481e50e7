// Package session is the one form of recorded traffic: a session is a graph of requests.
//
// The reader of each kind of file only fills this form, and replay knows nothing else. It holds no text.
// A row of a flat trace is a session of one request.
package session

import "time"

// Session is what one user or agent asked, with its sub-agents.
type Session struct {
	// Number tells it from the others of its trace, and is the same each time that the trace is read.
	Number int
	// Start is when it began, counted from the start of the trace. It is 0 if the file does not say.
	Start time.Duration
	// Requests are in order of their start, so that each comes after those that it waits for.
	Requests []Request

	// A session that is too long to read ahead comes in parts, which have the same Number. Resumes marks a part that
	// waits for the whole of the part before it.
	Resumes bool
	// Continues says that a further part is certain. One may come without it, after a long silence.
	Continues bool
}

// Request is one call of the model.
type Request struct {
	// After has the indexes of the requests whose replies it waits for.
	After []int
	// Pause runs from the last of those replies. If there are none, it runs from the session's Start.
	Pause time.Duration
	// Took is how long the recorded server took to answer; 0 if unknown.
	Took time.Duration

	// Prompt is the tokens of the whole prompt, with its history, and Output those of the reply.
	Prompt, Output int
	// Blocks are the stretches of the prompt, in order. What lies past the last one is shared with no other request.
	Blocks []Block
}

// Block is a stretch of a prompt, from the end of the block before it.
//
// An ID stands for one endless text, of which a prompt takes the tokens at the stretch's own positions. So two prompts
// are alike for as long as they have the same ID at each position. A request that goes on from the end of another
// uses the same ID with a later End, and a new ID is needed only where two prompts part ways.
//
// A prompt holds the reply of a request that it follows if it has that request's last ID up to the reply's end.
type Block struct {
	// ID has the same meaning in all the sessions of a trace.
	ID uint64
	// End counts the tokens from the start of the prompt.
	End int
	// Common says that other sessions have this stretch too, as with a system prompt. Copies of a session share only
	// such blocks. Neighbouring blocks may differ in nothing else.
	Common bool
}
