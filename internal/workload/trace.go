package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// Trace says how to replay a file of timed requests.
type Trace struct {
	Path  string
	Speed float64
	// From and To select sessions by their start since the first. A To of 0 is the end.
	From, To time.Duration
	// TooLong is the policy for rows that do not fit the context.
	TooLong string
	// MaxPause, if set, caps each pause. Shrink, if set, divides all lengths.
	MaxPause time.Duration
	Shrink   float64
}

// The policies for a row that is too long.
const (
	Clip = "clip" // keep the start of the prompt
	Skip = "skip"
	Send = "send" // leave it to the server
)

// traceSession is a session, or a part of one. Its Start counts from that of the window, in the file's own time.
type traceSession struct {
	session.Session
	// entries is nil, or has for each request one of a single turn, with what its row carries besides lengths.
	entries []entry
	// place is that of its first request.
	place rows.Place
}

// A note is what is kept of a row while its session is put together.
type note struct {
	rows.Place
	entry
	// failedBefore counts the rows that were skipped as failed since the note before.
	failedBefore int
	// step is as it was read. It is kept only for a recording.
	step *session.Step
}

// traceReader yields the sessions of a trace.
type traceReader struct {
	Trace
	reader *feed
	*parser
	// failed counts the rows in the window that were skipped as failed requests.
	failed int

	// A file is read by its format's reader, or else as rows.
	input *formats.Input
	steps formats.Reader
	timedRows
	isSavedRun bool

	sessions session.Assembler[note]
	// stop is what follows the sessions that are held.
	stop error
	// added counts steps, and skipped the failed rows since the last.
	added, skipped int
	keepsSteps     bool
	firstStart     *time.Duration
	lacksStarts    bool

	// The sessions in the window have the numbers from one to another. The last was given out at a place in the file.
	firstNumber, lastNumber int
	lastGivenAt             int64
	hasLinks                bool
}

// lookAhead is how many bytes are read past a session's beginning before it is played.
const lookAhead = 32 << 20

func openTrace(ctx context.Context, t Trace, p parser) (*traceReader, error) {
	reader, err := openFeed(ctx, p)
	if err != nil {
		return nil, err
	}
	r := &traceReader{Trace: t, reader: reader, parser: &reader.parser}
	if p.format != nil {
		r.input = reader.input()
		r.steps, r.lacksStarts, r.sessions.ClampsLate = p.format.Open(r.input), !p.format.HasStarts, p.format.InAnyOrder
	}
	return r, nil
}

var errEnough = errors.New("enough was checked")

// check reads the start of the file.
func (t Trace) check(ctx context.Context, p parser) (FileInfo, error) {
	p.recogniseFormat(ctx)
	found := newFindings(p)
	p.found = found
	r, err := openTrace(ctx, t, p)
	if err != nil {
		return FileInfo{}, err
	}
	defer r.reader.Close()
	var first, last time.Duration
	for {
		s, err := r.next()
		found.Whole = errors.Is(err, io.EOF)
		if found.Whole || errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return FileInfo{}, err
		}
		if found.requests == 0 {
			first = t.From + s.Start
		}
		last = max(last, found.addSession(t.From+s.Start, s))
	}
	if p.format != nil && found.Sessions > 1 && r.last == 0 { // as in a recording of a file that had none
		r.lacksStarts = true
	}
	found.failed, found.HasStarts = r.failed, !r.lacksStarts
	switch n := found.requests; {
	case n == 0 && r.steps != nil && r.added == 0 && found.Whole:
		return FileInfo{}, fmt.Errorf("%s has no call of a model that succeeded and has its lengths; a span needs "+
			"gen_ai.usage.input_tokens and output_tokens, or its messages, and a recording some requests", t.Path)
	case n == 0 && r.failed > 0 && !r.sawReply:
		return FileInfo{}, errOnlyFailures
	case n == 0 && found.Whole:
		return FileInfo{}, fmt.Errorf("%s has no rows to replay (it lasts %v); "+
			"check the file, --window and --time-unit", t.Path, r.last.Round(time.Second))
	case found.Whole:
		found.span = t.faster(last - t.From)
	}
	if err := r.checkUnit(found.Sessions); err != nil {
		return FileInfo{}, err
	}
	return found.finish(r.reader, r.timing(found.requests, last-first))
}

// timing describes n requests that span so long in the file.
func (r *traceReader) timing(n int, span time.Duration) (text string) {
	if r.From > 0 || r.To > 0 {
		text = " in the window"
	}
	if r.lacksStarts {
		return text + ", and no times at which sessions start"
	} else if span == 0 {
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

// next returns the next session that starts in the window. An error comes after the sessions that were read before it.
func (r *traceReader) next() (traceSession, error) {
	for {
		whole, notes, err := r.assembled()
		if err != nil {
			r.failed, r.skipped = r.failed+r.skipped, 0
			return traceSession{}, err
		}
		if !r.isInWindow(whole) {
			// The rest of a session in the window may still come, but not after a long silence.
			isOver := !r.hasLinks || r.reader.Size()-r.lastGivenAt > 2*lookAhead
			if isOver && r.To > 0 && whole.Start >= r.To {
				r.stop, r.sessions = io.EOF, session.Assembler[note]{}
			}
			continue
		}
		s := traceSession{Session: whole, place: notes[0].Place}
		s.Start, r.lastGivenAt = s.Start-r.From, r.reader.Size()
		for _, n := range notes {
			r.failed += n.failedBefore
			if n.turns != nil {
				s.entries = append(s.entries, n.entry)
			}
		}
		return s, nil
	}
}

func (r *traceReader) isInWindow(s session.Session) bool {
	if !s.Resumes && s.Start >= r.From && (r.To == 0 || s.Start < r.To) {
		r.firstNumber, r.lastNumber = cmp.Or(r.firstNumber, s.Number), s.Number
	}
	return s.Number >= r.firstNumber && s.Number <= r.lastNumber
}

// assembled returns the next session, timed from the file's first.
func (r *traceReader) assembled() (s session.Session, notes []note, err error) {
	for r.stop == nil && !r.sessions.Ready() {
		if r.steps != nil {
			r.stop = r.readSteps()
		} else {
			r.stop = r.readRow()
		}
	}
	if r.sessions.Empty() {
		return s, nil, r.stop
	}
	s, notes, err = r.sessions.Take(r.stop != nil)
	if r.firstStart == nil {
		r.firstStart = new(s.Start)
		if r.origin != nil { // the rows are timed from the first already, though that may have failed
			*r.firstStart = 0
		}
	}
	s.Start -= *r.firstStart
	if r.origin == nil {
		r.last = s.Start
	}
	return s, notes, err
}

func (r *traceReader) readSteps() error {
	hasComeToWindow := r.added > 0 && (r.From == 0 || r.firstNumber > 0)
	if r.found != nil && !r.isSavedRun && hasComeToWindow && r.reader.Size() >= checked {
		return errEnough
	}
	steps, err := r.steps.Next()
	r.sessions.Reach = lookAhead
	if r.input.SharesNothing {
		r.sessions.Reach = 0
	}
	r.skipped, r.input.Failed = r.skipped+r.input.Failed, 0
	for _, s := range steps {
		r.add(s.Step, note{Place: s.Place}, s.Session == 0)
	}
	return err
}

// add takes a request. One that is alone makes a session by itself.
func (r *traceReader) add(s session.Step, n note, isAlone bool) {
	n.failedBefore, r.skipped = r.skipped, 0
	r.added++
	if r.keepsSteps {
		n.step = new(s)
		if isAlone {
			n.step.Ref, n.step.After = session.Ref{Session: -r.added, Step: 1}, nil
		}
	}
	if isAlone {
		r.sessions.AddAlone(s, n, r.reader.Size())
	} else {
		r.hasLinks = r.hasLinks || s.Step > 1
		r.sessions.Add(s, n, r.reader.Size())
	}
}
