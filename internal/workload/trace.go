package workload

import (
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
	at    time.Duration
	place rows.Place
	entry
}

type traceReader struct {
	Trace
	reader *feed
	*parser
	clock rows.Clock
	last  time.Duration
	first *traceRow // read ahead by start
	// failed counts the rows in the window that were skipped as failed requests.
	failed int
	// sawReply says that some row, in the window or not, did not fail.
	sawReply bool

	started bool
	// unitFrom is the layout that gave the clock its unit, if one did.
	unitFrom layout
	// hasFractions says that a time had one, as seconds usually do.
	hasFractions bool
	// doubtfulComma is a time whose comma may have marked a fraction.
	doubtfulComma string

	// A log is written as requests end, so its rows wait in pending to be put in order.
	isLog        bool
	pending      []pendingRow
	pendingBytes int64
	origin       *time.Duration
	err          error // what follows the pending rows

	isSavedRun bool
	saved      []savedRequest
}

type pendingRow struct {
	traceRow
	bytes int64
}

func openTrace(ctx context.Context, t Trace, p parser) (*traceReader, error) {
	reader, err := openFeed(ctx, p)
	if err != nil {
		return nil, err
	}
	return &traceReader{Trace: t, reader: reader, parser: &reader.parser}, nil
}

var errEnough = errors.New("enough was checked")

// check reads the start of the file.
func (t Trace) check(ctx context.Context, p parser) (FileInfo, error) {
	found := newFindings(p)
	p.found = found
	r, err := openTrace(ctx, t, p)
	if err != nil {
		return FileInfo{}, err
	}
	defer r.reader.Close()
	var first, last time.Duration
	for {
		if found.enough(r.reader, len(r.pending)) && !r.isSavedRun && r.err == nil {
			r.err = errEnough // the rows that are pending are still looked at
		}
		row, err := r.inWindow()
		found.Whole = errors.Is(err, io.EOF)
		if found.Whole || errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return FileInfo{}, err
		}
		if found.digest.rows == 0 {
			first = row.at
		}
		found.add(row.at, row.entry)
		last = row.at
	}
	n := found.digest.rows
	found.failed = r.failed
	switch {
	case n == 0 && r.failed > 0 && !r.sawReply:
		return FileInfo{}, errOnlyFailures
	case n == 0 && found.Whole:
		return FileInfo{}, fmt.Errorf("%s has no rows to replay (it lasts %v); "+
			"check the file, --window and --time-unit", t.Path, r.last.Round(time.Second))
	case found.Whole:
		found.span = t.offset(last)
	}
	if err := r.checkUnit(n); err != nil {
		return FileInfo{}, err
	}
	return found.finish(r.reader, r.timing(n, last-first))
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
	row, err := r.inWindow()
	row.at = r.offset(row.at)
	return row, err
}

// inWindow returns the next row to send, timed from the file's first.
func (r *traceReader) inWindow() (traceRow, error) {
	for {
		row, err := r.row()
		r.sawReply = r.sawReply || err == nil && !row.failed
		switch {
		case err != nil:
			return row, err
		case r.To > 0 && row.at >= r.To:
			return row, io.EOF
		case row.at < r.From:
		case row.failed:
			r.failed++
		default:
			return row, nil
		}
	}
}

// row returns the next row, timed from the first.
func (r *traceReader) row() (traceRow, error) {
	t, err := r.earliest()
	if err != nil {
		return t, err
	}
	if r.origin == nil {
		r.origin = new(t.at)
	}
	t.at -= *r.origin
	if t.at < r.last {
		err := fmt.Errorf("the row is %v earlier than the one before it; sort the file by time", r.last-t.at)
		return t, t.place.Wrap(err)
	}
	r.last = t.at
	return t, nil
}

// So far ahead is a log read to put it in order.
const (
	mostPending      = 5000
	mostPendingBytes = 16 << 20
)

// wantsRow reports whether another row must be read before the earliest is known.
func (r *traceReader) wantsRow() bool {
	isFull := len(r.pending) >= mostPending || r.pendingBytes >= mostPendingBytes
	return r.err == nil && (len(r.pending) == 0 || r.isLog && !isFull)
}

// earliest returns an error only after the rows that came before it.
func (r *traceReader) earliest() (traceRow, error) {
	for r.wantsRow() {
		before := r.reader.Size()
		t, err := r.read()
		if err != nil {
			r.err = err
			break
		}
		at := sort.Search(len(r.pending), func(i int) bool { return r.pending[i].at > t.at })
		bytes := r.reader.Size() - before + int64(t.mediaBytes)
		r.pending = slices.Insert(r.pending, at, pendingRow{t, bytes})
		r.pendingBytes += bytes
	}
	if len(r.pending) == 0 {
		return traceRow{}, r.err
	}
	first := r.pending[0]
	r.pending[0], r.pending = pendingRow{}, r.pending[1:]
	r.pendingBytes -= first.bytes
	return first.traceRow, nil
}

func (r *traceReader) read() (traceRow, error) {
	if r.isSavedRun {
		return r.nextSaved()
	}
	row, err := r.reader.Next()
	if err != nil {
		return traceRow{}, err
	}
	if !r.started && row.Has(savedDue) && r.Map[timeRole] == "" {
		if err := r.readSavedRun(row); err != nil {
			return traceRow{}, err
		}
		return r.nextSaved()
	}
	t, err := r.parse(row)
	t.place = r.reader.last.Place
	return t, r.reader.Wrap(err)
}

func (r *traceReader) time(row rows.Row) (time.Duration, error) {
	f, err := r.timeOf(row)
	if err == nil && !r.started {
		r.started = true
		r.isLog = r.isLog || strings.HasPrefix(f.Key, "start")
		err = r.chooseUnit(f, row)
	}
	if err != nil {
		return 0, err
	}
	if r.unitFrom.imitated {
		_, fraction, _ := f.Number()
		r.hasFractions = r.hasFractions || fraction != 0
	}
	if r.doubtfulComma == "" && f.CommaInDoubt() {
		r.doubtfulComma = f.String()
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
	}
	t.at, err = r.time(row)
	if err != nil {
		return t, err
	}
	t.entry, err = r.flatEntry(row, w)
	switch {
	case err != nil:
		return t, err
	case len(t.turns) != 1:
		return t, errors.New("a trace's row is one request, and this is a conversation; use --dataset for those")
	case t.turns[0].messages == nil && t.turns[0].output == 0:
		return t, fmt.Errorf("the row has no output length (its fields: %s); add output_length, "+
			"or name its column with --map output-tokens=COLUMN", row.Names())
	}
	return t, nil
}
