package workload

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// dataset reads a user's prompts, round and round.
type dataset struct {
	ctx  context.Context // ends a search for the next row
	path string
	layout
	reader *feed
	held   *entry // read ahead, to find the end of a session
	pass   int
	empty  int // rows that had nothing to send
}

func newDataset(c *Class) *dataset {
	return &dataset{path: c.Dataset, layout: newLayout(c, c.Dataset)}
}

// check reads the start of the file, so that a broken row there stops the run before it begins.
func (d dataset) check() (FileInfo, error) {
	defer d.close()
	found := newFindings(d.path)
	d.found = found
	sessions, last, turns, whole := map[string]bool{}, "", 0, false
	for d.reader == nil || !found.enough(d.reader, 0) {
		e, err := d.row()
		if whole = errors.Is(err, io.EOF); whole {
			break
		} else if err != nil {
			return FileInfo{}, err
		}
		if sessions[e.session] && e.session != last {
			return FileInfo{}, d.reader.Wrap(fmt.Errorf("session %q goes on after another's rows; sort the file by session, "+
				"or send each row by itself with --map session=", human.Cut(e.session, 40)))
		}
		if !sessions[e.session] {
			turns = 0
		}
		if turns >= maxTurns && !results.HasWarning(found.Notices, results.WarningLongSession) {
			found.notice(results.WarningLongSession, "A session in %s is over the limit of 1,000 turns, and was sent as several conversations.", found.name)
		}
		found.HasConversations = found.HasConversations || len(e.turns) > 1 || sessions[e.session]
		sessions[e.session], last, turns = e.session != "", e.session, turns+len(e.turns)
		found.add(0, e)
	}
	if found.requests == 0 {
		return FileInfo{}, fmt.Errorf("%s has no prompts; put one on each line", d.path)
	}
	return found.finish(d.reader, "", whole)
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
		if d.reader, err = openFeed(d.ctx, d.path, d.layout, d.knows); err != nil {
			return e, err
		}
	}
	for {
		row, err := d.reader.Next()
		if err != nil {
			return e, err
		}
		if e, err = d.entry(row); err != nil || len(e.turns) > 0 {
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
