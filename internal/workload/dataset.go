package workload

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/loadtest/loadtest/internal/base/human"
)

// dataset reads a user's prompts, round and round.
type dataset struct {
	ctx context.Context // ends a search for the next row
	parser
	reader *feed
	held   *entry // read ahead, to find the end of a session
	pass   int
	// These count the rows that were passed over: those with nothing to send, and those of failed requests.
	empty, failed int
}

// checkDataset reads the start of the file, so that a broken row there stops the run before it begins.
func checkDataset(ctx context.Context, p parser) (FileInfo, error) {
	found := newFindings(p)
	p.found = found
	d := dataset{ctx: ctx, parser: p}
	defer d.close()
	seen, last, turns := map[string]bool{}, "", 0
	for d.reader == nil || !found.enough(d.reader, found.digest.rows) {
		e, err := d.row()
		found.Whole = errors.Is(err, io.EOF)
		if found.Whole {
			break
		} else if err != nil {
			return FileInfo{}, err
		} else if found.isTotal(e) {
			return FileInfo{}, d.reader.Wrap(errors.New("the row is the total of those above it; remove it"))
		}
		goesOn := seen[e.session]
		if goesOn && e.session != last {
			return FileInfo{}, d.reader.Wrap(fmt.Errorf("session %q goes on after another's rows; sort the file by "+
				"session, or send each row by itself with --map session=", human.Cut(e.session, 40)))
		} else if !goesOn {
			turns = 0
		}
		found.hasLongSession = found.hasLongSession || turns >= maxTurns
		found.HasConversations = found.HasConversations || len(e.turns) > 1 || goesOn
		seen[e.session], last = e.session != "", e.session
		turns += len(e.turns)
		found.add(0, e)
	}
	found.failed = d.failed
	if found.requests == 0 && d.failed > 0 {
		return FileInfo{}, errOnlyFailures
	} else if found.requests == 0 {
		return FileInfo{}, fmt.Errorf("%s has no prompts; put one on each line", p.path)
	}
	return found.finish(d.reader, "")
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
		d.reader, err = openFeed(d.ctx, d.parser)
		if err != nil {
			return e, err
		}
	}
	for {
		row, err := d.reader.Next()
		if err != nil {
			return entry{}, err
		}
		switch e, err := d.reader.entry(row); {
		case err != nil:
			return e, d.reader.Wrap(err)
		case e.failed:
			d.failed++
		case len(e.turns) == 0: // the published ShareGPT files have conversations in which no human speaks
			d.empty++
		default:
			return e, nil
		}
	}
}

// rowOrAgain returns the next row, which after the last is the first.
func (d *dataset) rowOrAgain() (entry, error) {
	if held := d.held; held != nil {
		d.held = nil
		return *held, nil
	}
	e, err := d.row()
	if errors.Is(err, io.EOF) {
		d.close()
		d.pass++
		e, err = d.row()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s became empty during the run", d.path)
	}
	return e, err
}

// next returns the next conversation. Neighbouring rows of one session make one.
func (d *dataset) next() (entry, error) {
	e, err := d.rowOrAgain()
	for err == nil && e.session != "" && len(e.turns) < maxTurns {
		more, err := d.row()
		switch {
		case errors.Is(err, io.EOF):
			return e, nil
		case err != nil:
			return e, err
		case more.session != e.session:
			d.held = &more
			return e, nil
		}
		e.turns, e.needsChat = append(e.turns, more.turns...), e.needsChat || more.needsChat
	}
	return e, err
}

// maxTurns bounds what one session can hold in memory.
const maxTurns = 1000
