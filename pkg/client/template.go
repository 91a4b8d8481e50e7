package client

import (
	"bytes"
	"hash/maphash"
)

// eventTemplate stands for the last event around its text. Nearly every event of a stream differs from
// the one before only there, and recognising that is cheaper than parsing it.
//
// It keeps a hash and not the bytes, since fetching those from memory would cost more than all the rest.
type eventTemplate struct {
	// before and after are the bytes around the text. before is 0 if there is no template.
	before, after int32
	hash          uint64
}

var seedBefore, seedAfter = maphash.MakeSeed(), maphash.MakeSeed()

func (m *eventTemplate) hashOf(data []byte) uint64 {
	return maphash.Bytes(seedBefore, data[:m.before]) ^ maphash.Bytes(seedAfter, data[len(data)-int(m.after):])
}

// keep remembers an event that has just been parsed, if it is only text, and that can be found in it for certain.
func (m *eventTemplate) keep(data []byte, e *event) {
	const longestEvent = 512 // a longer one has more than a token in it, and the next will differ
	onlyText := len(e.text) > 0 && !e.tool && e.finish == "" && !e.counts.output.set
	if !onlyText || len(data) > longestEvent || bytes.IndexByte(data, '\\') >= 0 {
		return
	}
	e.scratch = append(append(append(e.scratch[:0], '"'), e.text...), '"')
	at := bytes.Index(data, e.scratch)
	if at >= 0 && !bytes.Contains(data[at+1:], e.scratch) {
		m.before, m.after = int32(at+1), int32(len(data)-at-1-len(e.text))
		m.hash = m.hashOf(data)
	}
}

// match returns the text of an event that is otherwise the same, or nil.
func (m *eventTemplate) match(data []byte) []byte {
	if m.before == 0 || len(data) <= int(m.before+m.after) || m.hashOf(data) != m.hash {
		return nil
	}
	text := data[m.before : len(data)-int(m.after)]
	if bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return nil
	}
	return text
}
