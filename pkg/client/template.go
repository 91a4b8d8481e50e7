package client

import "bytes"

// eventTemplate is the last event around its text. Nearly every event of a stream differs from
// the one before only there, and comparing bytes is cheaper than parsing them.
type eventTemplate struct {
	event      []byte
	start, end int // of the text; 0 if there is no template
}

// keep remembers an event that has just been parsed, if its text can be found in it for certain.
func (m *eventTemplate) keep(data []byte, e *event) {
	if len(e.text) == 0 || e.finish != "" || e.counts.output.set || len(data) > 512 || bytes.IndexByte(data, '\\') >= 0 {
		return
	}
	e.scratch = append(append(append(e.scratch[:0], '"'), e.text...), '"')
	if at := bytes.Index(data, e.scratch); at >= 0 && !bytes.Contains(data[at+1:], e.scratch) {
		m.event = append(m.event[:0], data...)
		m.start = at + 1
		m.end = at + 1 + len(e.text)
	}
}

// match returns the text of an event that is otherwise the same, or nil.
func (m *eventTemplate) match(data []byte) []byte {
	if m.start == 0 {
		return nil
	}
	rest, starts := bytes.CutPrefix(data, m.event[:m.start])
	text, ends := bytes.CutSuffix(rest, m.event[m.end:])
	if !starts || !ends || len(text) == 0 || bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return nil
	}
	return text
}
