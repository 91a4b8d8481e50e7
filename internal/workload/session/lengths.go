package session

import "time"

// This file infers what a call goes on from, and what it shares, where a log has only its lengths.

// byLengths finds the call of the same agent whose prompt this one is long enough to hold.
func (h *history) byLengths(c *Call) *linked {
	if len(c.pieces) > 0 {
		return nil
	}
	fits := func(call *linked) bool { return !call.isContinued && call.agent == c.Agent && call.prompt < c.Prompt }
	// A cache holds whole blocks, and so up to one less than the prompt before.
	const largestBlock = 128
	var nearest *linked
	distance := func(call *linked) int { return max(call.prompt-c.Cached, c.Cached-call.prompt-call.output, 0) }
	for _, call := range h.calls {
		isNear := c.Cached > 0 && call.end <= c.Start && fits(call) && distance(call) < largestBlock
		if isNear && (nearest == nil || distance(call) <= distance(nearest)) {
			nearest = call
		}
	}
	if nearest != nil {
		return nearest
	}
	return h.lastEnded(c, fits)
}

// guessBlocks has a prompt hold all of the one that it continues. Any other shares what the server had cached,
// with its session if that has so much, and otherwise with the openings of the others.
func (l *Linker) guessBlocks(c *Call, h *history, before *linked) []Block {
	if before != nil {
		return l.goOn(before, c.Prompt, c.Prompt)
	}
	cached, source := min(c.Cached, c.Prompt), l.opening
	if own := h.lastEnded(c, func(call *linked) bool { return call.prompt >= cached }); own != nil {
		source = own.blocks
	}
	blocks := Grow(Cut(source, cached), l.newID(), c.Prompt)
	if len(l.opening) == 0 || cached > End(l.opening) {
		l.opening = blocks
	}
	return blocks
}

// goOn gives the blocks of a prompt that keeps so many tokens of another and its reply.
func (l *Linker) goOn(before *linked, kept, prompt int) []Block {
	if kept >= before.prompt+before.output && before.ownsEnd {
		kept = prompt
	}
	blocks := Cut(before.blocks, min(kept, prompt))
	if before.ownsEnd && len(blocks) > 0 {
		blocks = Grow(blocks, blocks[len(blocks)-1].ID, min(kept, prompt))
	}
	if End(blocks) < prompt {
		blocks = Grow(blocks, l.newID(), prompt)
	}
	return blocks
}

// Append is for a file that lists the turns of each session. The call follows the last of its session after a pause,
// and its Cached tokens are the start of that one's prompt and reply. The first of a session is added as by Add.
func (l *Linker) Append(c Call, pause time.Duration) Step {
	h := l.named.Get(name{session: c.Session})
	if h == nil {
		return l.Add(c)
	}
	before := h.calls[len(h.calls)-1]
	h.steps++
	call := &linked{
		Ref: Ref{h.number, h.steps}, session: h, start: before.end + pause, end: before.end + pause + c.End - c.Start,
		prompt: c.Prompt, output: c.Output, blocks: l.goOn(before, c.Cached, c.Prompt), ownsEnd: c.Cached < c.Prompt,
	}
	h.calls = append(h.calls[:0], call)
	return Step{
		Ref: call.Ref, After: []Ref{before.Ref}, Start: call.start, Pause: pause, Took: call.end - call.start,
		Prompt: c.Prompt, Output: c.Output, Blocks: Cut(call.blocks, c.Prompt),
	}
}

// Last gives the end of a named session's last call, and the tokens of its prompt and reply.
func (l *Linker) Last(session string) (end time.Duration, tokens int, ok bool) {
	h := l.named.Get(name{session: session})
	if h == nil {
		return 0, 0, false
	}
	last := h.calls[len(h.calls)-1]
	return last.end, last.prompt + last.output, true
}
