package workload

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// savedDue is the key of the time in a saved run's requests.jsonl.
const savedDue = "duems"

// A savedRequest is small, since all of a run's are held to be sorted: they were written as they ended.
type savedRequest struct {
	at             time.Duration
	prompt, output int
}

// readSavedRun reads a whole requests.jsonl, from its first row on.
func (r *traceReader) readSavedRun(row rows.Row) (err error) {
	for ; err == nil; row, err = r.reader.Next() {
		at, timeErr := r.time(row)
		prompt, promptErr := tokens(row, []string{"askedprompttokens", "prompttokens"})
		output, outputErr := tokens(row, []string{"askedoutputtokens", "outputtokens"})
		if err := cmp.Or(timeErr, promptErr, outputErr); err != nil {
			return r.reader.Wrap(err)
		}
		r.saved = append(r.saved, savedRequest{at, prompt, output})
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	slices.SortStableFunc(r.saved, func(a, b savedRequest) int { return cmp.Compare(a.at, b.at) })
	r.isSavedRun = true
	return nil
}

func (r *traceReader) nextSaved() (traceRow, error) {
	if len(r.saved) == 0 {
		return traceRow{}, io.EOF
	}
	s := r.saved[0]
	r.saved = r.saved[1:]
	return traceRow{at: s.at, entry: entry{turns: []entryTurn{{prompt: s.prompt, output: s.output}}}}, nil
}
