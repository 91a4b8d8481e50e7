package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// Trace says how to replay a file of timed requests.
type Trace struct {
	Path  string
	Speed float64
	// From and To select rows by their time since the first. A To of 0 is the end.
	From, To  time.Duration
	BlockSize int
	// TooLong is the policy for rows that do not fit the context.
	TooLong string
}

// The policies for a row that is too long.
const (
	Clip = "clip" // keep the start of the prompt
	Skip = "skip"
	Send = "send" // leave it to the server
)

// timeUnits gives the columns of time, and the unit of a small number in each.
var timeUnits = []struct {
	key  string
	unit time.Duration
}{{"duems", time.Millisecond}, {"timestampms", time.Millisecond}, {"timestamps", time.Second}, {"timestamp", 0}, {"timestamputc", 0}}

type traceRow struct {
	at time.Duration
	entry
	blocks []int
}

type traceReader struct {
	Trace
	layout
	reader *rows.Reader
	clock  rows.Clock
	last   time.Duration
	// doubtful says that a timestamp taken for milliseconds had a fraction, as seconds usually do.
	doubtful bool
	// ours holds a saved run's requests, which were written as they ended and so have to be sorted.
	ours   []savedRequest
	sorted bool
}

type savedRequest struct {
	at             time.Duration
	prompt, output int
}

func openTrace(t Trace, column string) (r *traceReader, err error) {
	r = &traceReader{Trace: t, layout: layout{rows.Key(column), filepath.Dir(t.Path)}}
	r.reader, err = rows.Open(t.Path, func(key string) bool {
		return r.knows(key) || key == "timestamp" || key == "duems"
	})
	return r, err
}

// check reads the start of the file. span is how long the replay takes, if the whole of it was read.
func (t Trace) check(column string) (info FileInfo, span time.Duration, err error) {
	r, err := openTrace(t, column)
	if err != nil {
		return info, 0, err
	}
	defer r.reader.Close()
	digest := newDigest()
	for r.reader.Size() < checked || r.sorted {
		row, err := r.row()
		if errors.Is(err, io.EOF) || err == nil && t.To > 0 && row.at >= t.To {
			if digest.rows == 0 {
				return info, 0, fmt.Errorf("%s has no rows to replay (it lasts %v); check the file and --window", t.Path, r.last.Round(time.Second))
			}
			info.Digest = digest.String()
			return info, span, r.checkUnit(digest.rows)
		} else if err != nil {
			return info, 0, err
		}
		if row.at >= t.From {
			info.add(row.entry)
			digest.add(row.at, row.entry)
			info.Skipped, span = r.reader.Skipped, t.offset(row.at)
		}
	}
	info.Digest = digest.String()
	return info, 0, r.checkUnit(digest.rows)
}

func (r *traceReader) checkUnit(rows int) error {
	if rate := float64(rows-1) / r.last.Seconds(); r.doubtful && rate > 100 {
		return fmt.Errorf("%s: its timestamps could be seconds, since as milliseconds they make %.0f requests a second; name the column timestamp_s or timestamp_ms", r.Path, rate)
	}
	return nil
}

func (t Trace) offset(at time.Duration) time.Duration {
	return time.Duration(float64(at-t.From) / t.Speed)
}

// next returns the next row in the window, timed from the window's start.
func (r *traceReader) next() (traceRow, error) {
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

func (r *traceReader) row() (t traceRow, err error) {
	if r.sorted {
		if len(r.ours) == 0 {
			return t, io.EOF
		}
		s := r.ours[0]
		r.ours, r.last = r.ours[1:], s.at
		return traceRow{at: s.at, entry: entry{turns: []entryTurn{{prompt: s.prompt, output: s.output}}}}, nil
	}
	row, err := r.reader.Next()
	if err != nil {
		return t, err
	}
	if _, ok := row.Get("duems"); ok {
		if err := r.readOurs(row); err != nil {
			return t, err
		}
		return r.row()
	}
	t, err = r.parse(row)
	return t, r.reader.Wrap(err)
}

func (r *traceReader) time(row rows.Row) (time.Duration, error) {
	for _, column := range timeUnits {
		if f, ok := row.Get(column.key); ok {
			// Mooncake and AIPerf count milliseconds. Azure writes dates, so a number there could be anything.
			if _, azure := row.Get("contexttokens"); column.unit == 0 && !azure {
				whole, fraction, _ := f.Number()
				column.unit, r.doubtful = time.Millisecond, r.doubtful || fraction != 0 && whole < 1e9
			}
			return r.clock.Offset(f, column.unit)
		}
	}
	return 0, fmt.Errorf("the row has no timestamp (its fields: %s); add one, or use --dataset for a file without times", row.Names())
}

func (r *traceReader) parse(row rows.Row) (t traceRow, err error) {
	if t.at, err = r.time(row); err != nil {
		return t, err
	}
	if t.at < r.last {
		return t, fmt.Errorf("the row is %v earlier than the one before it; sort the file by time", r.last-t.at)
	}
	r.last = t.at
	if t.entry, err = r.entry(row); err != nil {
		return t, err
	}
	if len(t.turns) != 1 {
		return t, errors.New("a trace's row is one request, and this is a conversation; use --dataset for those")
	}
	turn := t.turns[0]
	if turn.messages == nil && turn.output == 0 {
		return t, fmt.Errorf("the row has no output length (its fields: %s); add output_length or GeneratedTokens", row.Names())
	}
	f, ok := row.Get("hashids")
	if !ok || turn.messages != nil {
		return t, nil
	}
	ids, isList := f.List()
	if want := (turn.prompt + r.BlockSize - 1) / r.BlockSize; !isList || len(ids) != want && len(ids) > 0 {
		return t, fmt.Errorf("%s should list %d blocks of %d tokens, and has %d; correct it, or give the trace's --block-size", f.Name, want, r.BlockSize, len(ids))
	}
	for _, id := range ids {
		n, err := rows.Field{Name: f.Name, Value: id}.Count()
		if err != nil {
			return t, err
		}
		t.blocks = append(t.blocks, n)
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
	for i := len(r.ours) - 1; i >= 0; i-- {
		r.ours[i].at -= r.ours[0].at
	}
	r.sorted = true
	return nil
}
