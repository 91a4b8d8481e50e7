package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// This file reads a trace of which each row is a request, and puts the rows in order of time.

type traceRow struct {
	at    time.Duration
	place rows.Place
	entry
	logged
}

type timedRows struct {
	clock rows.Clock
	// last is the time of the last row to be given out, and latest the highest that was read.
	last, latest time.Duration
	// taken counts the rows in the window, and sawReply says that some row, in it or not, did not fail.
	taken    int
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

	links *rowLinker
}

type pendingRow struct {
	traceRow
	bytes int64
}

var errSavedRun = errors.New("the file is a saved run")

// readRow adds the requests of the next row to their session.
func (r *traceReader) readRow() error {
	if r.found != nil && r.err == nil && r.taken > 0 && r.found.enough(r.reader, r.taken+len(r.pending)) {
		r.err = errEnough // the rows that are pending are still looked at
	}
	row, err := r.row()
	if errors.Is(err, errSavedRun) {
		return nil
	} else if err != nil {
		return err
	}
	r.sawReply = r.sawReply || !row.failed
	t, isLate := row.turns[0], r.To > 0 && row.at >= r.To
	isInWindow, isBare := row.at >= r.From && !isLate, t.prompt > 0 && t.blocks == nil && row.call.Session == ""
	switch {
	case isLate && !r.hasLinks && t.prompt > 0 && row.call.Session == "":
		return io.EOF
	case row.failed && isInWindow:
		r.skipped++
		return nil
	case row.failed, isBare && !isInWindow:
		return nil
	case isBare:
		s := session.Step{Start: row.at, Took: row.call.End, Prompt: t.prompt, Output: t.output}
		r.add(s, note{Place: row.place, entry: row.entry}, true)
	default:
		r.link(row)
	}
	if isInWindow {
		r.taken++
	}
	return nil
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
	row, err := r.reader.Next()
	if err != nil {
		return traceRow{}, err
	}
	if !r.started && row.Has(savedDue) && r.Map[timeRole] == "" {
		return traceRow{}, cmp.Or(r.readSavedRun(row), errSavedRun)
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
	t.call.Session = sessionNameOf(row)
	hasSession, isFirst := t.call.Session != "" || row.Has(transcriptKey), !r.started && !r.lacksStarts
	if isFirst {
		r.isLog = w.logged || hasSession
	}
	// AIPerf's later turns have a delay in place of a time, and a file of conversations may have no time at all.
	t.isUntimed = hasSession && timeField(row) == nil &&
		(r.lacksStarts || row.Has("delay", transcriptKey) || r.Map[timeRole] == "" && !w.logged)
	if t.isUntimed {
		t.at = r.latest
	} else if t.at, err = r.time(row); err != nil {
		return t, err
	}
	r.latest, r.lacksStarts = max(r.latest, t.at), !r.started
	r.readLogged(&t, row)
	t.entry, err = r.flatEntry(row, w)
	switch {
	case err != nil:
		return t, err
	case len(t.turns) != 1 && !t.isTranscript:
		return t, errors.New("a trace's row is one request, and this is a conversation; use --dataset for those")
	case t.turns[0].messages == nil && t.turns[0].output == 0:
		return t, fmt.Errorf("the row has no output length (its fields: %s); add output_length, "+
			"or name its column with --map output-tokens=COLUMN", row.Names())
	}
	return t, nil
}
