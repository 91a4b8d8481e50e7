package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// Trace says how to replay a file of timed requests.
type Trace struct {
	Path  string
	Speed float64
	// From and To select rows by their time since the first. A To of 0 is the end.
	From, To time.Duration
	// TooLong is the policy for rows that do not fit the context.
	TooLong string
}

// The policies for a row that is too long.
const (
	Clip = "clip" // keep the start of the prompt
	Skip = "skip"
	Send = "send" // leave it to the server
)

type traceRow struct {
	at   time.Duration
	line int
	entry
}

type traceReader struct {
	Trace
	layout
	reader *feed
	clock  rows.Clock
	last   time.Duration
	first  *traceRow // read ahead by start

	started bool
	// unusual says that the layout is none whose bare timestamp has always been taken for milliseconds.
	unusual bool
	trust   int // in the clock's unit
	// fractions says that a small number had one, as seconds usually do. comma is a time whose comma may have been one.
	fractions bool
	comma     string

	// A log is written as requests end, so its rows wait in pending to be put in order.
	isLog        bool
	pending      []pendingRow
	pendingBytes int64
	origin       *time.Duration
	err          error // what follows the pending rows

	// ours holds a saved run's requests, which are all sorted at once.
	ours   []savedRequest
	sorted bool
}

type pendingRow struct {
	traceRow
	bytes int64
}

type savedRequest struct {
	at             time.Duration
	prompt, output int
}

func openTrace(ctx context.Context, t Trace, c *Class, found *findings) (r *traceReader, err error) {
	r = &traceReader{Trace: t, layout: newLayout(c, t.Path)}
	r.trace, r.found, r.unusual = true, found, len(c.File.Map) > 0
	r.reader, err = openFeed(ctx, t.Path, r.layout, func(key string) bool {
		return r.knows(key) || key == "timestamp" || key == "duems"
	})
	return r, err
}

var errEnough = errors.New("enough was checked")

// check reads the start of the file. span is how long the replay takes, if the whole of it was read.
func (t Trace) check(ctx context.Context, c *Class) (info FileInfo, span time.Duration, err error) {
	found := newFindings(t.Path)
	r, err := openTrace(ctx, t, c, found)
	if err != nil {
		return info, 0, err
	}
	defer r.reader.Close()
	var first, last time.Duration
	whole := false
	for !whole {
		if found.enough(r.reader, len(r.pending)) && !r.sorted && r.err == nil {
			r.err = errEnough // the rows that are pending are still looked at
		}
		row, err := r.row()
		if errors.Is(err, errEnough) {
			break
		}
		if whole = errors.Is(err, io.EOF) || err == nil && t.To > 0 && row.at >= t.To; !whole && err != nil {
			return info, 0, err
		}
		if !whole && row.at >= t.From {
			if found.digest.rows == 0 {
				first = row.at
			}
			found.add(row.at, row.entry)
			last = row.at
		}
	}
	n := found.digest.rows
	if whole && n == 0 {
		return info, 0, fmt.Errorf("%s has no rows to replay (it lasts %v); check the file, --window and --time-unit", t.Path, r.last.Round(time.Second))
	}
	if whole {
		span = t.offset(last)
	}
	if err := r.checkUnit(n); err != nil {
		return info, 0, err
	}
	info, err = found.finish(r.reader, r.timing(n, last-first), whole)
	return info, span, err
}

// timing describes n rows that span so long in the file.
func (r *traceReader) timing(n int, span time.Duration) (text string) {
	if r.From > 0 || r.To > 0 {
		text = " in the window"
	}
	if span == 0 {
		return text + ", all due at once"
	}
	shown := span.Round(time.Microsecond)
	if span >= time.Minute {
		shown = span.Round(time.Second)
	} else if span >= time.Second {
		shown = span.Round(time.Millisecond)
	}
	rate := float64(n-1) / span.Seconds()
	text += fmt.Sprintf(" over %v", shown)
	if r.clock.Unit > 0 {
		text += fmt.Sprintf(" (times in %s)", nameOfUnit(r.clock.Unit))
	}
	text += fmt.Sprintf(", %s a second", human.Number(rate))
	if r.Speed != 1 {
		text += fmt.Sprintf(", or %s at this --speed", human.Number(rate*r.Speed))
	}
	return text
}

func (t Trace) offset(at time.Duration) time.Duration {
	return time.Duration(float64(at-t.From) / t.Speed)
}

// start reads up to the first row in the window, which can take long.
func (r *traceReader) start() error {
	row, err := r.next()
	r.first = &row
	return err
}

// next returns the next row in the window, timed from the window's start.
func (r *traceReader) next() (traceRow, error) {
	if first := r.first; first != nil {
		r.first = nil
		return *first, nil
	}
	for {
		row, err := r.row()
		if err == nil && r.To > 0 && row.at >= r.To {
			err = io.EOF
		}
		if err != nil || row.at >= r.From {
			row.at = r.offset(row.at)
			return row, err
		}
	}
}

// row returns the next row, timed from the first.
func (r *traceReader) row() (t traceRow, err error) {
	if t, err = r.earliest(); err != nil {
		return t, err
	}
	if r.origin == nil {
		r.origin = new(t.at)
	}
	t.at -= *r.origin
	if t.at < r.last {
		return t, r.reader.WrapAt(t.line, fmt.Errorf("the row is %v earlier than the one before it; sort the file by time", r.last-t.at))
	}
	r.last = t.at
	return t, nil
}

// So far ahead is a log read to put it in order.
const (
	mostPending      = 5000
	mostPendingBytes = 16 << 20
)

// fill reads the next row of a trace, or as many of a log as are held to put it in order. An error waits for the rows before it.
func (r *traceReader) fill() {
	for r.err == nil && (len(r.pending) == 0 || r.isLog && len(r.pending) < mostPending && r.pendingBytes < mostPendingBytes) {
		before := r.reader.Size()
		var t traceRow
		if t, r.err = r.read(); r.err == nil {
			at := sort.Search(len(r.pending), func(i int) bool { return r.pending[i].at > t.at })
			bytes := r.reader.Size() - before + int64(t.mediaBytes)
			r.pending, r.pendingBytes = slices.Insert(r.pending, at, pendingRow{t, bytes}), r.pendingBytes+bytes
		}
	}
}

func (r *traceReader) earliest() (traceRow, error) {
	if r.fill(); len(r.pending) == 0 {
		return traceRow{}, r.err
	}
	p := r.pending[0]
	r.pending[0], r.pending, r.pendingBytes = pendingRow{}, r.pending[1:], r.pendingBytes-p.bytes
	return p.traceRow, nil
}

func (r *traceReader) read() (t traceRow, err error) {
	if r.sorted {
		if len(r.ours) == 0 {
			return t, io.EOF
		}
		s := r.ours[0]
		r.ours = r.ours[1:]
		return traceRow{at: s.at, entry: entry{turns: []entryTurn{{prompt: s.prompt, output: s.output}}}}, nil
	}
	row, err := r.reader.Next()
	if err != nil {
		return t, err
	}
	if !r.started && row.Has("duems") && r.Map[timeRole] == "" {
		if err := r.readOurs(row); err != nil {
			return t, err
		}
		return r.read()
	}
	t, err = r.parse(row)
	t.line = r.reader.last.line
	return t, r.reader.Wrap(err)
}

func (r *traceReader) time(row rows.Row) (time.Duration, error) {
	f, err := r.timeOf(row)
	if err == nil && !r.started {
		r.started = true
		r.isLog = r.isLog || strings.HasPrefix(f.Key, "start")
		r.clock.Unit, r.trust, err = r.chooseUnit(f, row)
	}
	if err != nil {
		return 0, err
	}
	if r.trust != unitSure {
		whole, fraction, _ := f.Number()
		r.fractions = r.fractions || fraction != 0 && whole < 1e9
	}
	if r.comma == "" && f.CommaInDoubt() {
		r.comma = f.String()
	}
	return r.clock.Offset(f)
}

func (r *traceReader) parse(row rows.Row) (t traceRow, err error) {
	row, w, err := r.flatten(row)
	if err != nil {
		return t, err
	}
	if !r.started {
		r.isLog = w.logged
		r.unusual = r.unusual || w.nested && w.batch == 0 && len(r.Map) == 0 || r.reader.last.listedIn != ""
	}
	if t.at, err = r.time(row); err != nil {
		return t, err
	}
	if t.entry, err = r.flatEntry(row, w); err != nil {
		return t, err
	}
	if len(t.turns) != 1 {
		return t, errors.New("a trace's row is one request, and this is a conversation; use --dataset for those")
	}
	if turn := t.turns[0]; turn.messages == nil && turn.output == 0 {
		return t, fmt.Errorf("the row has no output length (its fields: %s); add output_length, or name its column with --map output-tokens=COLUMN", row.Names())
	}
	return t, nil
}

// readOurs reads a whole requests.jsonl, from its first row on.
func (r *traceReader) readOurs(row rows.Row) (err error) {
	for ; err == nil; row, err = r.reader.Next() {
		at, timeErr := r.time(row)
		prompt, promptErr := tokens(row, []string{"askedprompttokens", "prompttokens"})
		output, outputErr := tokens(row, []string{"askedoutputtokens", "outputtokens"})
		if err := cmp.Or(timeErr, promptErr, outputErr); err != nil {
			return r.reader.Wrap(err)
		}
		r.ours = append(r.ours, savedRequest{at, prompt, output})
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	slices.SortStableFunc(r.ours, func(a, b savedRequest) int { return cmp.Compare(a.at, b.at) })
	r.sorted = true
	return nil
}
