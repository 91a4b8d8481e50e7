package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// checked is how much of a file is read before any load is sent.
const checked = 16 << 20

// FileInfo is what the check of a file found.
type FileInfo struct {
	// NeedsChat says that some rows have tools or media, which only the chat API carries.
	NeedsChat bool
	// HasFields says that some rows set fields of OpenAI's API, such as temperature.
	HasFields bool
	// HasConversations says that some rows make conversations of several turns.
	HasConversations bool
	// Output is the length of reply that the first row to name one asks for.
	Output int
	// Skipped counts lines above a table's header.
	Skipped int
	// Digest tells files apart by what their first rows ask for, however they were saved.
	Digest string
	// Summary says what was understood, in a sentence for people.
	Summary string
	// Notices become warnings of the run.
	Notices []Notice
	// Models are those that the rows name, in the order of first use, if they are to be sent to them.
	Models []string
}

// dataset reads a user's prompts, round and round.
type dataset struct {
	path string
	layout
	reader *rows.Reader
	held   *entry // read ahead, to find the end of a session
	pass   int
	usable bool // some row has something to send
	empty  int  // rows that had not
}

func newDataset(c *Class) *dataset {
	return &dataset{path: c.Dataset, layout: layout{rows.Key(c.Column), filepath.Dir(c.Dataset)}}
}

// check reads the start of the file, so that a broken row there stops the run before it begins.
func (d dataset) check() (info FileInfo, err error) {
	defer d.close()
	digest, sessions, last := newDigest(), map[string]bool{}, ""
	for d.reader == nil || d.reader.Size() < checked {
		e, err := d.row()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return info, err
		}
		if sessions[e.session] && e.session != last {
			return info, d.reader.Wrap(fmt.Errorf("session %q goes on after another's rows; sort the file by session_id", human.Cut(e.session, 40)))
		}
		info.HasConversations = info.HasConversations || len(e.turns) > 1 || sessions[e.session]
		sessions[e.session], last = e.session != "", e.session
		info.add(e)
		digest.add(0, e)
	}
	if !d.usable {
		return info, fmt.Errorf("%s has no prompts; put one on each line", d.path)
	}
	info.Skipped, info.Digest = d.reader.Skipped, digest.String()
	return info, nil
}

func (info *FileInfo) add(e entry) {
	info.Output = cmp.Or(info.Output, e.turns[0].output)
	info.NeedsChat = info.NeedsChat || e.needsChat
	info.HasFields = info.HasFields || e.turns[0].fields != nil
}

func (d *dataset) close() {
	if d.reader != nil {
		d.reader.Close()
		d.reader = nil
	}
}

// row returns the next row that has something to send.
func (d *dataset) row() (e entry, err error) {
	if d.reader == nil {
		if d.reader, err = rows.Open(d.path, d.knows); err != nil {
			return e, err
		}
	}
	for {
		row, err := d.reader.Next()
		if err != nil {
			return e, err
		}
		if e, err = d.entry(row); err != nil || len(e.turns) > 0 {
			d.usable = true
			return e, d.reader.Wrap(err)
		}
		d.empty++ // the published ShareGPT files have conversations in which no human speaks
	}
}

// next returns the next conversation. Neighbouring rows of one session make one.
func (d *dataset) next() (e entry, err error) {
	if d.held != nil {
		e, d.held = *d.held, nil
	} else if e, err = d.row(); errors.Is(err, io.EOF) {
		d.close()
		d.pass++
		if e, err = d.row(); errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s became empty during the run", d.path)
		}
	}
	for err == nil && e.session != "" && len(e.turns) < maxTurns {
		var more entry
		if more, err = d.row(); errors.Is(err, io.EOF) {
			return e, nil
		} else if more.session != e.session {
			d.held = &more
			break
		}
		e.turns, e.needsChat = append(e.turns, more.turns...), e.needsChat || more.needsChat
	}
	return e, err
}

// maxTurns bounds what one session can hold in memory.
const maxTurns = 1000
