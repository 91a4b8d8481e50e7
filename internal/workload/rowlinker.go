package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file finds the sessions among a trace's rows, and what their prompts share.

type rowLinker struct {
	*session.Linker
	// messages has one copy of each that came lately, since every row of a log repeats its history.
	messages session.Recent[uint64, *heldMessage]
	seed     maphash.Seed
	// earlier has the last row of each session, for one that brings only its own turn.
	earlier session.Recent[string, earlierRow]
}

type earlierRow struct {
	messages []client.Message
	blocks   []uint64
	output   int
	isAlone  bool
}

type heldMessage struct {
	sent client.Message
	read session.Message
}

func newRowLinker() *rowLinker {
	const mostBytes, overhead = 16 << 20, 256
	l := &rowLinker{Linker: session.NewLinker(), seed: maphash.MakeSeed()}
	l.messages.Limit, l.earlier.Limit = mostBytes, 1<<12
	l.messages.Weigh = func(m *heldMessage) int { return overhead + len(m.read.Text) + len(m.read.Reasoning) }
	return l
}

// link adds a row that has text, hash_ids or a session.
func (r *traceReader) link(row traceRow) {
	if r.links == nil {
		r.links, r.sessions.Reach = newRowLinker(), lookAhead
	}
	c, t := row.call, &row.turns[0]
	c.Start, c.End = row.at, row.at+c.End
	if row.isTranscript {
		r.linkTranscript(row, c)
		return
	}
	c.Prompt, c.Output = cmp.Or(t.prompt, t.recorded), t.output
	if c.Prompt > 0 && c.Prompt < row.apart { // some gateways have added them already
		c.Prompt += row.apart
	}
	column, isMapped := r.Map["session"]
	isAlone := isMapped && column == "" || c.Session == "" && t.prompt > 0
	before := r.links.earlier.Get(c.Session)
	var s session.Step
	if end, _, goesOn := r.links.Last(c.Session); goesOn && row.isUntimed {
		s = r.links.follow(c, t, end)
		if before.isAlone {
			s.After = nil
		}
	} else {
		r.links.describe(&c, t)
		s = r.links.Add(c)
		// Mooncake's and AIPerf's rows with hash_ids and a time of their own are due at that time.
		hasNoEnd := c.End == c.Start
		isAlone = isAlone || goesOn && hasNoEnd && t.blocks != nil && !isMapped
		if r.found != nil && s.After != nil && hasNoEnd && !isAlone {
			r.found.lacksEnds = true
		}
	}
	if c.Session != "" && (row.isUntimed || !hasHistory(t)) {
		r.links.earlier.Put(c.Session, earlierRow{t.messages, t.blocks, t.output, isAlone})
	}
	t.delay = nil
	r.add(s, note{Place: row.place, entry: row.entry}, isAlone)
}

func hasHistory(t *entryTurn) bool {
	return slices.ContainsFunc(t.messages, func(m client.Message) bool { return m.Role == "assistant" })
}

// follow links a row that comes a delay after the last of its session. Unless it brings its history, that is added.
func (l *rowLinker) follow(c session.Call, t *entryTurn, lastEnd time.Duration) session.Step {
	before, delay := l.earlier.Get(c.Session), *cmp.Or(t.delay, new(time.Duration))
	repeatsIDs := len(t.blocks) > 0 && len(before.blocks) > 0 && t.blocks[0] == before.blocks[0]
	if t.prompt > 0 && !repeatsIDs {
		_, c.Cached, _ = l.Last(c.Session)
		c.Prompt = min(c.Cached+c.Prompt, maxLength)
		t.prompt, t.blocks = c.Prompt, nil
		return l.Append(c, delay)
	}
	if t.prompt == 0 && !hasHistory(t) {
		filler := words(stream(uint64(c.Start), hashOf(c.Session), uint64(len(before.messages))),
			cmp.Or(before.output, defaultTokens))
		t.messages = slices.Concat(before.messages, []client.Message{{Role: "assistant", Content: filler}}, t.messages)
		c.Prompt = 0
	}
	c.Start, c.End = lastEnd+delay, lastEnd+delay+c.End-c.Start
	l.describe(&c, t)
	return l.Add(c)
}

// linkTranscript makes a request of each turn, with all that was recorded before it.
func (r *traceReader) linkTranscript(row traceRow, c session.Call) {
	c.Session = "transcript " + strconv.Itoa(r.added)
	var history []client.Message
	for _, t := range row.turns {
		history = append(history, t.messages...)
	}
	read, n := r.links.read(&entryTurn{messages: history, fields: row.turns[0].fields}), 0
	for i, t := range row.turns {
		n += len(t.messages)
		if i > 0 && t.delay != nil {
			c.Start += *t.delay
		}
		c.End, c.Output = c.Start, t.output
		c.SetPrompt(read[:len(read)-len(history)+n])
		t.messages, t.delay = history[:n:n], nil
		e := row.entry
		e.turns = []entryTurn{t}
		r.add(r.links.Add(c), note{Place: row.place, entry: e}, false)
	}
}

func (l *rowLinker) describe(c *session.Call, t *entryTurn) {
	if t.prompt == 0 {
		c.SetPrompt(l.read(t))
	} else if len(t.blocks) > 0 {
		c.SetIDs(t.blocks, t.blockSize)
	}
}

// read gives a row's prompt as the model reads it. It has the row share the messages that are held already.
func (l *rowLinker) read(t *entryTurn) (prompt []session.Message) {
	detach(t.fields)
	if tools := t.toolsText(); tools != "" {
		prompt = append(prompt, session.Message{Role: "tools", Text: tools})
	}
	if raw, ok := t.fields["instructions"].(json.RawMessage); ok {
		prompt = append(prompt, formats.MessageOf("system", rows.FromJSON(raw)))
	}
	for i, m := range t.messages {
		held := l.hold(m)
		t.messages[i], prompt = held.sent, append(prompt, held.read)
	}
	return prompt
}

func (l *rowLinker) hold(m client.Message) *heldMessage {
	var hash maphash.Hash
	hash.SetSeed(l.seed)
	_, _ = hash.WriteString(m.Role + "\n")
	_, _ = hash.WriteString(m.Content)
	var members rows.Row
	for _, name := range slices.Sorted(maps.Keys(m.Whole)) {
		raw, ok := m.Whole[name].(json.RawMessage)
		if !ok {
			raw, _ = json.Marshal(m.Whole[name]) // it came from JSON
		}
		_, _ = hash.WriteString(name)
		_, _ = hash.Write(raw)
		members = append(members, rows.Field{Name: name, Key: rows.Key(name), Value: rows.FromJSON(raw)})
	}
	if held := l.messages.Get(hash.Sum64()); held != nil {
		return held
	}
	held := &heldMessage{sent: m, read: session.Message{Role: m.Role, Text: m.Content}}
	if m.Whole != nil {
		held.read = formats.MessageIn(members)
	}
	detach(m.Whole)
	l.messages.Put(hash.Sum64(), held)
	return held
}

// detach copies the JSON among some members, which would otherwise keep its whole row in memory.
func detach(members map[string]any) {
	for name, value := range members {
		if raw, ok := value.(json.RawMessage); ok {
			members[name] = json.RawMessage(bytes.Clone(raw))
		}
	}
}
