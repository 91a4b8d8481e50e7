package rows

import (
	"bytes"
	"encoding/json"
	"hash/fnv"
	"io"

	"github.com/go-faster/jx"
)

// Value is the text of a cell, or any JSON value.
type Value struct {
	text         string
	raw          jx.Raw
	decimalComma bool
}

// FromJSON makes a value of valid JSON.
func FromJSON(data []byte) Value { return Value{raw: data} }

// Blank reports whether the value is missing, null or only spaces.
func (v Value) Blank() bool {
	if v.raw == nil {
		return v.text == ""
	}
	return v.raw[0] == 'n' || v.raw[0] == '"' && len(bytes.TrimSpace(v.raw[1:])) == 1
}

// IsObject reports whether Object would succeed.
func (v Value) IsObject() bool {
	_, ok := v.structure('{')
	return ok
}

// IsList reports whether List would succeed.
func (v Value) IsList() bool {
	_, ok := v.structure('[')
	return ok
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

// structure is the JSON of a list or an object, also where a cell or a string holds it as text.
func (v Value) structure(bracket byte) (jx.Raw, bool) {
	text := v.text
	switch {
	case v.raw == nil:
	case v.raw[0] != '"':
		return v.raw, v.raw[0] == bracket
	case v.raw[1] == bracket:
		text, _ = v.Text()
	}
	if text == "" || text[0] != bracket {
		return nil, false
	}
	return jx.Raw(text), jx.Valid([]byte(text))
}

func element(d *jx.Decoder) (Value, error) {
	d.Next() // skips white space
	raw, err := d.Raw()
	return Value{raw: raw}, err
}

// Object returns the members of an object.
func (v Value) Object() (row Row, ok bool) {
	raw, ok := v.structure('{')
	if !ok {
		return nil, false
	}
	row = make(Row, 0, 4)
	ok = jx.DecodeBytes(raw).Obj(func(d *jx.Decoder, name string) error {
		member, err := element(d)
		row = append(row, Field{Name: name, Key: Key(name), Value: member})
		return err
	}) == nil
	return row, ok
}

// List returns the items of an array.
func (v Value) List() (items []Value, ok bool) {
	raw, ok := v.structure('[')
	ok = ok && jx.DecodeBytes(raw).Arr(func(d *jx.Decoder) error {
		item, err := element(d)
		items = append(items, item)
		return err
	}) == nil
	return items, ok
}

// IDs reads a list in which anything is an id, since ids are only compared. They are often hashes: long, negative or
// in hex. ok is false if it is no list, or an item is blank.
func (v Value) IDs() (ids []uint64, ok bool) {
	raw, ok := v.structure('[')
	if ids, arePlain := plainNumbers(raw); ok && arePlain {
		return ids, true
	}
	ok = ok && jx.DecodeBytes(raw).Arr(func(d *jx.Decoder) error {
		item, err := element(d)
		if err != nil || item.Blank() {
			return io.ErrUnexpectedEOF
		}
		if n, err := (Field{Value: item}).Count(); err == nil {
			ids = append(ids, uint64(n))
			return nil
		}
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, item.String())
		ids = append(ids, hash.Sum64())
		return nil
	}) == nil
	return ids, ok
}

// plainNumbers reads a valid list of small whole numbers much faster than jx. An agent's session has millions.
func plainNumbers(list []byte) (numbers []uint64, ok bool) {
	const small = 1e15
	n, inNumber := uint64(0), false
	for _, b := range list[min(1, len(list)):] {
		switch {
		case b >= '0' && b <= '9' && n < small:
			n, inNumber = 10*n+uint64(b-'0'), true
		case b != ',' && b != ']' && b > ' ':
			return nil, false
		case inNumber:
			numbers, n, inNumber = append(numbers, n), 0, false
		}
	}
	return numbers, true
}

// JSON is the value as it is written. A cell's text becomes a string.
func (v Value) JSON() json.RawMessage {
	if v.raw != nil {
		return json.RawMessage(v.raw)
	}
	data, _ := json.Marshal(v.text) // a string cannot fail
	return data
}

// Unquoted is the list or object that a cell or a string holds as text, or else the value itself.
func (v Value) Unquoted() Value {
	for _, bracket := range []byte("[{") {
		if raw, ok := v.structure(bracket); ok {
			return Value{raw: raw}
		}
	}
	return v
}
