package session

import (
	"cmp"
	"slices"
	"time"
)

// Ref names a request by its session and its step there. Both count from 1.
type Ref struct{ Session, Step int }

// Compare orders by session, and then by step.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Session, other.Session), cmp.Compare(r.Step, other.Step))
}

// Step is a request that is not yet part of a [Session], as a line of a recording has it.
type Step struct {
	Ref
	// After are the requests whose replies it waits for. One of another session shows that the two sessions are one:
	// a sub-agent may not be known as such until its parent takes up its reply.
	After              []Ref
	Start, Pause, Took time.Duration
	Prompt, Output     int
	Blocks             []Block
	// IsEstimate says that Prompt is from the length of its text. A recording does not keep that.
	IsEstimate bool
}

// Linker says of each call which session it belongs to, what it waits for, and what its prompt shares with others.
//
// Calls may come in order of their start or of their end. It remembers some tens of thousands, in about 60 MB at most.
type Linker struct {
	numbering
	quotes quotes
	// prompts has the calls whose prompt ended at a position.
	prompts Recent[ending, []*linked]
	named   Recent[name, *history]
	// opening is the longest prompt with which a session of lengths alone began.
	opening         []Block
	started, joined int
}

// An ending is that of a prompt in a named session or in none, with a certain reply or with any.
type ending struct {
	position
	session string
	reply   uint64
}

type name struct{ session, trace string }

// history is what is remembered of a session.
type history struct {
	number, steps int
	start         time.Duration
	calls         []*linked
	isJoined      bool
}

// linked is what is remembered of a call.
type linked struct {
	Ref
	session    *history
	agent      string
	start, end time.Duration
	// began is the start of the first call of its conversation.
	began          time.Duration
	prompt, output int
	blocks         []Block
	reply          answer
	// Its reply has so many shingles, of which one in every stride is noted.
	shingles, stride int
	isContinued      bool
	// ownsEnd says that no prompt before it reached as far on its last ID.
	ownsEnd bool
}

// NewLinker returns one that has seen no call.
func NewLinker() *Linker {
	l := new(Linker)
	l.edges.Limit, l.quotes.Limit, l.prompts.Limit, l.named.Limit = 1<<20, 1<<17, 1<<15, 1<<15
	l.edges.Weigh = (*edge).weight
	return l
}

// Forget has no later call share anything with those so far, and frees their memory.
func (l *Linker) Forget() {
	fresh := NewLinker()
	fresh.last, fresh.started, fresh.joined = l.last, l.started, l.joined
	*l = *fresh
}

// Sessions counts those so far.
func (l *Linker) Sessions() int { return l.started - l.joined }

// Add links a call to those before it. Leave out calls that failed.
func (l *Linker) Add(c Call) Step {
	c.End = max(c.Start, c.End)
	isEstimate := c.Prompt == 0
	p := l.walk(c.pieces)
	before, holdsReply := l.extended(&c, p)
	text := shinglesOf(c.unseenText(len(p.positions)))
	quoted := l.quoted(&c, before, text)
	h := l.sessionOf(&c, before, quoted)
	if before == nil {
		before = h.byLengths(&c)
	}
	ownsEnd := len(p.positions) < len(c.pieces) || len(c.pieces) == 0 && c.Cached < c.Prompt
	if len(c.pieces) > 0 {
		l.add(&p, &c, holdsReply && !c.cachedOnlyPrompt(before))
	} else {
		p.blocks = l.guessBlocks(&c, h, before)
	}

	h.steps++
	call := &linked{
		Ref: Ref{h.number, h.steps}, session: h, agent: c.Agent, start: c.Start, end: c.End, began: c.Start,
		prompt: c.Prompt, output: c.Output, blocks: p.blocks, reply: c.reply, ownsEnd: ownsEnd,
	}
	s := Step{Ref: call.Ref, Start: c.Start, Took: c.End - c.Start, Prompt: c.Prompt, Output: c.Output}
	s.Blocks, s.Pause, s.IsEstimate = slices.Clone(p.blocks), max(0, c.Start-h.start), isEstimate
	for _, other := range append(h.awaited(&c, before), quoted...) {
		s.After, s.Pause = append(s.After, other.Ref), min(s.Pause, max(0, c.Start-other.end))
		if other.session != h && !other.session.isJoined {
			other.session.isJoined = true
			l.joined++
		}
	}
	slices.SortFunc(s.After, Ref.Compare)
	s.After = slices.Compact(s.After)

	if before != nil && !before.isContinued {
		before.isContinued, call.began = true, before.began
	}
	h.remember(call)
	l.notePrompt(&c, p, call)
	l.quotes.add(call, c.shingles, text)
	return s
}

// extended finds the call with the longest prompt that this one goes on from.
func (l *Linker) extended(c *Call, p path) (_ *linked, holdsReply bool) {
	seen := len(p.positions)
	isNamed := l.named.Get(name{session: c.Session}) != nil
	for n := seen; n > 0; n-- {
		var said answer
		if n < len(c.pieces) {
			said = c.pieces[n].answer
		}
		if c.isText && said.hash == 0 {
			continue
		}
		key := ending{position: p.positions[n-1], session: c.Session, reply: said.hash}
		if !isNamed && c.isText { // a gateway may make up a name for each request that brings none
			key.session = ""
		}
		if call := c.choose(l.prompts.Get(key)); call != nil && (key.session == c.Session || !call.isContinued) {
			// Reasoning that is not sent back makes the history differ from the reply.
			return call, n == seen && (said.reasoned || !call.reply.reasoned)
		}
		key.session, key.reply = c.Session, 0
		if call := c.choose(l.prompts.Get(key)); call != nil && (!call.isContinued || c.Session != "") {
			return call, n == seen && call.reply.hash == 0
		}
	}
	return nil, false
}

// cachedOnlyPrompt reports that the server's cache had an earlier prompt and stopped before its reply. Its template
// then writes that reply in another way than the model did, as many do with tool calls.
func (c *Call) cachedOnlyPrompt(before *linked) bool {
	const block = 32 // a cache holds whole ones
	return c.Cached > 0 && c.Cached <= before.prompt && before.prompt-c.Cached < block &&
		before.prompt+before.output-c.Cached > block
}

// choose takes, of calls with one prompt, the last that ended in time, and first of all one that none has continued.
func (c *Call) choose(calls []*linked) (best *linked) {
	for _, call := range calls {
		isInTime := call.end <= c.Start
		if c.isText { // it has the reply, though a log may have noted the end late
			isInTime = isInTime || call.start < c.Start && call.end <= min(c.End, c.Start+time.Second)
		} else if c.Session == "" { // ids alone do not show that a reply is there
			isInTime = isInTime && !call.isContinued && call.prompt+call.output <= c.Prompt
		}
		if isInTime && (best == nil || best.isContinued || !call.isContinued) {
			best = call
		}
	}
	return best
}

func (l *Linker) notePrompt(c *Call, p path, call *linked) {
	const most = 32
	if c.isCut && len(p.positions) > 0 {
		p.positions = p.positions[:len(p.positions)-1]
	}
	if len(p.positions) == 0 {
		return
	}
	keys := []ending{{p.at(), c.Session, 0}}
	if reply := c.reply.hash; reply != 0 {
		keys = append(keys, ending{p.at(), c.Session, reply}, ending{p.at(), "", reply})
	}
	for _, key := range slices.Compact(keys) {
		calls := l.prompts.Get(key)
		l.prompts.Put(key, append(calls[max(0, len(calls)-most):], call))
	}
}

// unseenText is the end of the prompt, after so many pieces.
func (c *Call) unseenText(seen int) string {
	if seen == 0 || !c.isText {
		return c.tail
	}
	unseen := c.pieces[len(c.pieces)-1].end - c.pieces[seen-1].end
	return c.tail[max(0, len(c.tail)-unseen):]
}

// quoted returns the calls whose replies the new text holds, unless that is likely to be by chance.
func (l *Linker) quoted(c *Call, before *linked, text []uint64) []*linked {
	const longestHandOver = time.Minute
	own := l.named.Get(name{session: c.Session})
	if before != nil {
		own = before.session
	}
	return slices.DeleteFunc(l.quotes.find(text), func(other *linked) bool {
		switch {
		case other.end > c.Start:
			return true
		case other.session == own:
			return false
		case c.Session != "":
			return true
		case before != nil: // a sub-agent begins between two steps of its parent
			return other.session.start < before.start
		}
		return c.Start-other.end > longestHandOver
	})
}

func (l *Linker) sessionOf(c *Call, before *linked, quoted []*linked) (h *history) {
	key := name{session: c.Session}
	if c.Session == "" {
		key.trace = c.Trace
	}
	switch h = l.named.Get(key); {
	case before != nil:
		h = before.session
	case h != nil:
	case len(quoted) > 0:
		h = quoted[0].session
	default:
		l.started++
		h = &history{number: l.started, start: c.Start}
	}
	h.start = min(h.start, c.Start)
	if key != (name{}) {
		l.named.Put(key, h)
	}
	return h
}

// awaited returns the call that is continued and the sub-agents since, or else what ended last.
func (h *history) awaited(c *Call, before *linked) (calls []*linked) {
	if before != nil {
		calls = append(calls, before)
		for _, other := range h.calls {
			if !other.isContinued && other.began >= before.end && other.end <= c.Start {
				calls = append(calls, other)
			}
		}
	}
	if last := h.lastEnded(c, nil); last != nil && (before == nil || before.isContinued) {
		calls = append(calls, last)
	}
	return calls
}

// lastEnded returns the last call to end before this one began, of those that fit.
func (h *history) lastEnded(c *Call, fits func(*linked) bool) (last *linked) {
	for _, call := range h.calls {
		if call.end <= c.Start && (last == nil || call.end >= last.end) && (fits == nil || fits(call)) {
			last = call
		}
	}
	return last
}

func (h *history) remember(call *linked) {
	const most = 256
	if len(h.calls) >= most {
		i := max(0, slices.IndexFunc(h.calls, func(old *linked) bool { return old.isContinued }))
		h.calls = slices.Delete(h.calls, i, i+1)
	}
	h.calls = append(h.calls, call)
}
