package record

import (
	"context"
	"io"

	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// FromLog writes the recording of a log, of spans, or of any other trace. It also returns what the reader found.
func FromLog(
	ctx context.Context, w io.Writer, path string, o workload.FileOptions,
) (Summary, workload.FileInfo, error) {
	var s Summary
	if _, err := io.WriteString(w, session.Header); err != nil {
		return s, workload.FileInfo{}, err
	}
	// A session that another waits for is a part of that one.
	joined := map[int]bool{}
	found, err := workload.EachStep(ctx, path, o, func(step session.Step) error {
		s.Add(step)
		s.Sessions = max(s.Sessions, step.Session)
		for _, ref := range step.After {
			if ref.Session != step.Session {
				joined[ref.Session] = true
			}
		}
		_, err := w.Write(step.AppendLine(nil))
		return err
	})
	s.Sessions -= len(joined)
	return s, found, err
}
