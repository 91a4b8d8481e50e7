package workload

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// savedDue is the key of the time in a saved run's requests.jsonl.
const savedDue = "duems"

// savedRun has all of a run's requests, which are held to be sorted: they were written as they ended.
type savedRun struct {
	steps []formats.Step
	// sessions numbers them across levels, and turns has the requests that there are.
	sessions map[[2]int]int
	turns    map[session.Ref]bool
}

// readSavedRun reads a whole requests.jsonl, from its first row on.
func (r *traceReader) readSavedRun(row rows.Row) (err error) {
	run := &savedRun{sessions: map[[2]int]int{}, turns: map[session.Ref]bool{}}
	for ; err == nil; row, err = r.reader.Next() {
		at, timeErr := r.time(row)
		s, stepErr := run.stepOf(row, at)
		if err := cmp.Or(timeErr, stepErr); err != nil {
			return r.reader.Wrap(err)
		}
		run.steps = append(run.steps, formats.Step{Step: s, Place: r.reader.last.Place})
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	slices.SortStableFunc(run.steps, func(a, b formats.Step) int { return cmp.Compare(a.Start, b.Start) })
	r.steps, r.input, r.isSavedRun, r.sessions.KeepsCommon = run, new(formats.Input), true, true
	return nil
}

func (run *savedRun) stepOf(row rows.Row, due time.Duration) (s session.Step, err error) {
	number := func(key string) float64 {
		f, _ := row.Get(key)
		v, _ := f.Float()
		return v
	}
	prompt, promptErr := tokens(row, []string{"askedprompttokens", "prompttokens"})
	output, outputErr := tokens(row, []string{"askedoutputtokens", "outputtokens"})
	s = session.Step{Start: due, Prompt: prompt, Output: output}
	if !row.Has("session") { // the first release did not say
		return s, cmp.Or(promptErr, outputErr)
	}
	key := [2]int{int(number("level")), int(number("session"))}
	if run.sessions[key] == 0 {
		run.sessions[key] = len(run.sessions) + 1
	}
	s.Ref = session.Ref{Session: run.sessions[key], Step: max(1, int(number("turn")))}
	s.Pause = time.Duration(max(0, number("pausems")) * float64(time.Millisecond))
	s.Took = time.Duration(max(0, number("endms")-number(savedDue)) * float64(time.Millisecond))
	err = formats.ReadGraph(row, &s)

	common := int(number("commontokens"))
	if s.Blocks == nil && s.After == nil && (row.Has("turn") || common > 0) {
		// A conversation: each turn follows the one before, and holds it.
		s.Blocks = session.Grow(session.Grow(nil, 0, common), uint64(s.Session), prompt)
		if s.Step > 1 {
			s.After = []session.Ref{{Session: s.Session, Step: s.Step - 1}}
		}
	}
	s.Blocks = session.MarkCommon(session.Cut(s.Blocks, prompt), min(common, prompt))
	run.turns[s.Ref] = true
	return s, cmp.Or(promptErr, outputErr, err)
}

// Next implements [formats.Reader].
func (run *savedRun) Next() ([]formats.Step, error) {
	if len(run.steps) == 0 {
		return nil, io.EOF
	}
	next := run.steps[:1]
	run.steps = run.steps[1:]
	// An earlier turn may have been sent before the level, and not been saved.
	s := &next[0].Step
	s.After = slices.DeleteFunc(s.After, func(ref session.Ref) bool { return ref.Step < s.Step && !run.turns[ref] })
	return next, nil
}
