// Package formats reads the files of sessions that have a structure of their own: Weka's, TraceLab's,
// OpenTelemetry's spans and our recordings. Each yields steps, and none keeps any text.
package formats

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// Step is a request, with its place in the file.
type Step struct {
	session.Step
	rows.Place
}

// Reader yields some steps at a time, and then io.EOF. Other errors name the file and the line.
type Reader interface{ Next() ([]Step, error) }

// Input is an open file, and what the user said of it.
type Input struct {
	*rows.Reader
	// TimeUnit is that of a bare number, if the user gave one.
	TimeUnit time.Duration
	// Mapped returns a row with the columns that the user named under their plain names.
	Mapped func(rows.Row) rows.Row
	// Unused is shown each row that has been read, to note the fields that nothing took.
	Unused func(rows.Row)
	// Failed counts the requests that were skipped, since they got no reply.
	Failed int
	// SharesNothing says that the last session is whole, and has nothing in common with any other.
	SharesNothing bool
}

// Format is a kind of file.
type Format struct {
	// Lists are for [rows.Options].
	Lists []string
	// HasStarts says that the file says when its sessions start.
	HasStarts bool
	// InAnyOrder says that it lists whole sessions, which need not be in order of time.
	InAnyOrder bool
	Open       func(*Input) Reader
	// FirstStart is set if a folder's files are to be read in order of their times, and not of their names.
	FirstStart func(*Input) time.Duration
}

// Lists are for the [rows.Options] of a file that is to be recognised.
var Lists = append([]string{wekaList}, spanLists...)

// Recognise reads a file's first rows, and returns nil if it is of none of these formats.
func Recognise(in *Input) *Format {
	row, err := in.Next()
	if err != nil {
		return nil
	}
	switch mapped := in.Mapped(append(rows.Row(nil), row...)); {
	case isRecording(row), row.Has("step") && row.Has("blocks") && row.Has("startms"): // its first line may be gone
		return &Format{HasStarts: true, Open: openRecording}
	case mapped.Has("prefixlen") && mapped.Has(roundKeys...):
		return &Format{HasStarts: true, Open: openTraceLab}
	case row.Has("inputtokenstotal") && row.Has("prefixtokens"):
		return &Format{Open: openTraceLab}
	case row.Has(wekaList) && isWeka(row, firstItem(in, row, wekaList)):
		return &Format{Lists: []string{wekaList}, Open: openWeka}
	case isSpan(row) || row.Has("resourcespans") || row.Has("spans") && isSpan(firstItem(in, row, "spans")):
		return &Format{
			Lists: spanLists, HasStarts: true, InAnyOrder: row.Has("spans"), Open: openSpans, FirstStart: firstStart,
		}
	}
	return nil
}

func firstItem(in *Input, row rows.Row, key string) (item rows.Row) {
	list, _ := row.Get(key)
	if items, _ := list.List(); len(items) > 0 {
		item, _ = items[0].Object()
	} else if in.Opens {
		item, _ = in.Next() // an error comes again when the file is read
	}
	return item
}

const mostTokens = 10_000_000

// fields reads numbers from a row, and keeps the first error.
type fields struct {
	rows.Row
	err error
}

// need notes an error if the row has none of the keys, which have that name in a message.
func (f *fields) need(name string, keys ...string) {
	if !f.Has(keys...) {
		f.fail(fmt.Errorf("the row has no %s (its fields: %s); add it", name, f.Names()))
	}
}

func (f *fields) fail(err error) { f.err = cmp.Or(f.err, err) }

func (f *fields) text(keys ...string) string {
	field, _ := f.Take(keys...)
	return field.String()
}

// count is 0 if the row has none of the keys.
func (f *fields) count(keys ...string) int {
	field, ok := f.Take(keys...)
	if !ok {
		return 0
	}
	n, err := field.Count()
	f.fail(err)
	return n
}

func (f *fields) tokens(keys ...string) int {
	n := f.count(keys...)
	if field, _ := f.Get(keys...); n > mostTokens {
		f.fail(fmt.Errorf("%s %d is over the limit of 10 million tokens; correct it", field.Name, n))
	}
	return n
}

// duration reads a number of units.
func (f *fields) duration(unit time.Duration, keys ...string) (_ time.Duration, ok bool) {
	field, ok := f.Take(keys...)
	if !ok {
		return 0, false
	} else if d, hasUnit := field.Duration(); hasUnit {
		return d, true
	}
	whole, fraction, ok := field.Number()
	if !ok || whole > math.MaxInt64/2/int64(unit) {
		f.fail(fmt.Errorf("%s %q is not a time from 0 to 146 years; write it like 1.5",
			field.Name, human.Cut(field.String(), 40)))
	}
	return time.Duration(whole)*unit + time.Duration(math.Round(fraction*float64(unit))), true
}

// instant reads a date or an epoch time, as the time since 1970. It is 0 if the row has none.
func (f *fields) instant(keys ...string) time.Duration {
	field, ok := f.Take(keys...)
	if !ok {
		return 0
	} else if whole, _, isNumber := field.Number(); isNumber {
		at, _ := f.duration(cmp.Or(rows.EpochUnit(whole), time.Nanosecond), keys...)
		return at
	}
	text := field.String()
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateTime} {
		if at, err := time.Parse(layout, text); err == nil {
			return time.Duration(at.UnixNano())
		}
	}
	f.fail(fmt.Errorf("%s %q is not a time; write it like 2024-04-03T18:17:03.979Z", field.Name, human.Cut(text, 40)))
	return 0
}
