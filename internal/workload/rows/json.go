package rows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-faster/jx"

	"github.com/loadtest/loadtest/internal/base/human"
)

// jsonRows reads objects one after another, or the items of one array, without holding more than one.
//
// It only finds where each row ends, and leaves the parsing to jx. A json.Decoder cannot do that part:
// it stops at a remark between rows, reads past a row's end, and has no limit on a row's size or depth.
type jsonRows struct {
	*Reader
	inArray bool
	buffer  []byte
}

func (j *jsonRows) byte() (byte, error) {
	b, err := j.in.ReadByte()
	j.size++
	if b == '\n' {
		j.lines++
	}
	return b, err
}

func (j *jsonRows) next() (Row, error) {
	for {
		j.start = j.lines + 1
		b, err := j.byte()
		switch {
		case err == io.EOF && j.inArray: //nolint:errorlint // one that is wrapped has its own message
			return nil, errors.New("the file ends before its list does, so it was cut short; fetch it again")
		case err != nil:
			return nil, err
		case b == ' ' || b == '\t' || b == '\n' || b == ',':
		case b == '[' && !j.inArray, b == ']' && j.inArray:
			j.inArray = !j.inArray
		case b == '{' || b == '"':
			return j.value(b)
		default:
			_ = j.in.UnreadByte() // a byte was just read
			if line, _ := j.line(); !isRemark(line) {
				return nil, fmt.Errorf(`%q is not a JSON object; each row looks like {"prompt": "..."}`, human.Cut(line, 40))
			}
		}
	}
}

// value finds the end of the object or string that has begun, and then parses it.
func (j *jsonRows) value(first byte) (Row, error) {
	j.buffer = append(j.buffer[:0], first)
	depth, inString, escaped := 1, false, false
	if first == '"' {
		depth, inString = 0, true
	}
	for last := first; depth > 0 || inString; {
		b, err := j.byte()
		switch {
		case err != nil && err != io.EOF: //nolint:errorlint // as above
			return nil, err
		case err != nil, b == '\n' && inString, b == '{' && last == '\n' && j.buffer[1] != '\n':
			return nil, errors.New("the row ends before its JSON does; look for a missing quote or bracket")
		case len(j.buffer) > maxRow:
			return nil, errTooLong
		case escaped:
			escaped = false
		case inString:
			escaped, inString = b == '\\', b != '"'
		case b == '"':
			inString = true
		case b == '{' || b == '[':
			depth++
			if depth > maxDepth {
				return nil, fmt.Errorf("the row is nested over the limit of %d levels; flatten it", maxDepth)
			}
		case b == '}' || b == ']':
			depth--
		}
		j.buffer, last = append(j.buffer, b), b
	}
	if !jx.Valid(j.buffer) {
		// The standard library explains a fault better.
		return nil, fmt.Errorf("the row is not valid JSON (%w); correct it or remove it", json.Unmarshal(j.buffer, new(any)))
	}
	v := Value{raw: append(jx.Raw(nil), j.buffer...)}
	if first == '"' {
		return Row{{Line, Line, v}}, nil
	}
	row, _ := v.Object()
	return row, row.checkUnique()
}

// Value is the text of a cell, or any JSON value.
type Value struct {
	text         string
	raw          jx.Raw
	decimalComma bool
}

func (v Value) blank() bool {
	if v.raw == nil {
		return v.text == ""
	}
	return v.raw[0] == 'n' || v.raw[0] == '"' && len(bytes.TrimSpace(v.raw[1:])) == 1
}

// Text returns a cell's text or a JSON string.
func (v Value) Text() (string, bool) {
	if v.raw == nil {
		return v.text, true
	}
	if v.raw[0] != '"' {
		return "", false
	}
	s, err := jx.DecodeBytes(v.raw).Str()
	return s, err == nil
}

// String is the text, or else the JSON as written.
func (v Value) String() string {
	if s, ok := v.Text(); ok {
		return s
	}
	return string(v.raw)
}

// structure is the JSON of the value, also where a table holds it as text.
func (v Value) structure(kind jx.Type) (*jx.Decoder, bool) {
	raw := v.raw
	if raw == nil && jx.Raw(v.text).Type() == kind && jx.Valid([]byte(v.text)) {
		raw = jx.Raw(v.text)
	}
	return jx.DecodeBytes(raw), raw.Type() == kind
}

func element(d *jx.Decoder) (Value, error) {
	d.Next() // skips white space
	raw, err := d.Raw()
	return Value{raw: raw}, err
}

// Object returns the members of an object.
func (v Value) Object() (row Row, ok bool) {
	d, ok := v.structure(jx.Object)
	row = make(Row, 0, 4)
	ok = ok && d.Obj(func(d *jx.Decoder, name string) error {
		member, err := element(d)
		row = append(row, Field{name, Key(name), member})
		return err
	}) == nil
	return row, ok
}

// List returns the items of an array.
func (v Value) List() (items []Value, ok bool) {
	d, ok := v.structure(jx.Array)
	ok = ok && d.Arr(func(d *jx.Decoder) error {
		item, err := element(d)
		items = append(items, item)
		return err
	}) == nil
	return items, ok
}

// JSON is the value as it can be sent on.
func (v Value) JSON() any {
	if v.raw != nil {
		return json.RawMessage(v.raw)
	}
	if strings.ContainsAny(v.text[:min(1, len(v.text))], "[{") && json.Valid([]byte(v.text)) {
		return json.RawMessage(v.text)
	}
	return v.text
}
