package session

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
	if before != nil && len(before.blocks) > 0 {
		return Grow(Cut(before.blocks, c.Prompt), before.blocks[len(before.blocks)-1].ID, c.Prompt)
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
