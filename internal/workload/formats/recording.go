package formats

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

func isRecording(row rows.Row) bool {
	kind, _ := row.Get("kind")
	return rows.Key(kind.String()) == session.Kind && row.Has("format")
}

// recording reads what [session.Step.AppendLine] wrote. Several are played side by side, and share nothing.
type recording struct {
	*Input
	// The numbers of this recording go on from those before it.
	base, highest numbers
}

type numbers struct {
	session int
	block   uint64
}

func openRecording(in *Input) Reader { return &recording{Input: in} }

func (r *recording) Next() ([]Step, error) {
	row, err := r.Reader.Next()
	f := fields{Row: row}
	switch {
	case errors.Is(err, rows.ErrCutShort) && !r.Place().IsFirst: // the recorder was killed
		return nil, nil
	case err != nil:
		return nil, err
	case isRecording(row):
		r.base = r.highest
		if format := f.count("format"); f.err == nil && format != session.Format {
			f.fail(fmt.Errorf("the recording has format %d, and this release reads format %d; upgrade loadtest",
				format, session.Format))
		}
		return nil, r.Wrap(f.err)
	}
	for _, name := range []string{"session", "step", "start_ms", "prompt_tokens", "output_tokens"} {
		f.need(name, rows.Key(name))
	}
	s := session.Step{
		Ref:    session.Ref{Session: r.base.session + f.count("session"), Step: f.count("step")},
		Prompt: max(1, f.tokens("prompttokens")), Output: max(1, f.tokens("outputtokens")),
	}
	s.Start, _ = f.duration(time.Millisecond, "startms")
	s.Pause, _ = f.duration(time.Millisecond, "pausems")
	s.Took, _ = f.duration(time.Millisecond, "tookms")
	f.fail(ReadGraph(row, &s))
	if session.End(s.Blocks) > s.Prompt {
		f.fail(errors.New("blocks go on past prompt_tokens; correct either"))
	}
	var joins [][2]int
	f.fail(decode(row, "joins", "[[2, 1]]", &joins))
	for _, pair := range joins {
		s.After = append(s.After, session.Ref{Session: r.base.session + pair[0], Step: pair[1]})
	}
	for i := range s.Blocks {
		s.Blocks[i].ID += r.base.block
		r.highest.block = max(r.highest.block, s.Blocks[i].ID+1)
	}
	r.highest.session = max(r.highest.session, s.Session+1)
	r.Unused(row)
	return []Step{{s, r.Place()}}, r.Wrap(f.err)
}

// ReadGraph fills in a step from the fields after and blocks, which a recording and a saved run both have.
func ReadGraph(row rows.Row, s *session.Step) error {
	var after []int
	var blocks [][]int64
	err := cmp.Or(decode(row, "after", "[1, 2]", &after), decode(row, "blocks", "[[1, 600]]", &blocks))
	if err != nil {
		return err
	}
	for _, step := range after {
		s.After = append(s.After, session.Ref{Session: s.Session, Step: step})
	}
	for _, pair := range blocks {
		if len(pair) != 2 || pair[1] < int64(session.End(s.Blocks)) {
			return errors.New("blocks are not pairs of a number and an end, in order; write [[1, 600], [2, 900]]")
		}
		s.Blocks = session.Grow(s.Blocks, uint64(pair[0]), int(pair[1]))
	}
	return nil
}

func decode(row rows.Row, key, example string, to any) error {
	if f, ok := row.Take(key); ok && json.Unmarshal(f.Unquoted().JSON(), to) != nil {
		return fmt.Errorf("%s is not a list of whole numbers; write it like %s", f.Name, example)
	}
	return nil
}
