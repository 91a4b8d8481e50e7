package rows

import (
	"strings"
	"unicode"

	"github.com/loadtest/loadtest/internal/base/human"
)

// Key is how names are compared: without case, spaces or punctuation.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Line is the name of the one field in a row of plain text.
const Line = "prompt"

// Row is a list of named values.
type Row []Field

// Field is a cell of a table, or a member of a JSON object.
type Field struct {
	Name, Key string
	Value
	// Used is set by Take, so that a caller can tell what it has left out.
	Used bool
}

// Find returns the first of the keys that has a value which is neither null nor blank, or nil.
func (r Row) Find(keys ...string) *Field {
	for _, key := range keys {
		for i := range r {
			if r[i].Key == key && !r[i].Blank() {
				return &r[i]
			}
		}
	}
	return nil
}

// Has reports whether Find finds one of the keys.
func (r Row) Has(keys ...string) bool { return r.Find(keys...) != nil }

// Get returns a copy of the field that Find finds.
func (r Row) Get(keys ...string) (Field, bool) {
	if f := r.Find(keys...); f != nil {
		return *f, true
	}
	return Field{}, false
}

// Take is like Get, and marks the field as used.
func (r Row) Take(keys ...string) (Field, bool) {
	if f := r.Find(keys...); f != nil {
		f.Used = true
		return *f, true
	}
	return Field{}, false
}

// mostNames is the length at which a list of names is cut.
const mostNames = 400

// Names lists the fields, for a message.
func (r Row) Names() string {
	names := make([]string, len(r))
	for i, f := range r {
		names[i] = f.Name
	}
	return human.Cut(strings.Join(names, ", "), mostNames)
}
