package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Writer saves a run as it goes. A full disk does not stop the measuring: if there is room again by the end, nothing is
// lost, and if not, the folder is that of a run that was killed when the disk filled.
// The methods of a nil Writer do nothing.
type Writer struct {
	Dir     string
	folder  *disk.Folder
	records *disk.Journal
	encoder *json.Encoder
	// lost is the error of a record that could not be encoded.
	lost error
}

// Create starts a saved run in dir or, if that is empty, in a new folder under results.
func Create(dir string, run *results.Run) (*Writer, error) {
	name := DefaultName(run.Label)
	shard := run.Method.Shard
	if shard != nil { // so that one pattern finds them all
		name = fmt.Sprintf("%s-shard%d", nameAt(run.Label, run.Method.StartedAt), shard.Index)
	}
	folder, err := Claim(dir, name)
	if err != nil {
		return nil, unsaved(err)
	}
	w := &Writer{Dir: folder.Path, folder: folder}
	if w.records, err = disk.NewJournal(filepath.Join(w.Dir, RecordsFile)); err != nil {
		folder.Release()
		return nil, unsaved(err)
	}
	w.encoder = json.NewEncoder(w.records)
	if err := w.save(unfinished(run)); err != nil {
		w.Discard()
		return nil, unsaved(err)
	}
	return w, nil
}

// unsaved adds the remedy to a failure of the disk. A refusal has its own.
func unsaved(err error) error {
	if err == nil || exit.Code(err) == exit.Usage {
		return err
	}
	return fmt.Errorf("the run cannot be saved (%w); free some space, or use another --out or --no-save", err)
}

// Discard removes what was written, so that it does not block the next try.
func (w *Writer) Discard() {
	_ = w.records.Close()
	w.folder.Remove(RecordsFile, RunFile)
	w.folder.Release()
}

// Add writes a record.
func (w *Writer) Add(r *stats.Record) {
	if w != nil && w.lost == nil {
		w.lost = w.encoder.Encode(r)
	}
}

// Flush hands the records so far to the system, where they outlive this process.
func (w *Writer) Flush() {
	if w != nil {
		_ = w.records.Flush() // Close tries again
	}
}

// Checkpoint saves a run that is still going.
func (w *Writer) Checkpoint(run *results.Run) {
	if w != nil {
		_ = w.save(unfinished(run)) // Close tries again
	}
}

func unfinished(run *results.Run) *results.Run {
	marked := *run
	marked.Interrupted = true
	return &marked
}

// save writes the records first, since a run.json that counts more than they hold would make both unreadable.
func (w *Writer) save(run *results.Run) error {
	if err := cmp.Or(w.lost, w.records.Flush()); err != nil {
		return err
	}
	return w.folder.Update(RunFile, encoded(run))
}

// Close saves the finished run.
func (w *Writer) Close(run *results.Run) error {
	if w == nil {
		return nil
	}
	defer w.folder.Release()
	err := unsaved(cmp.Or(w.save(run), w.records.Close()))
	if err != nil && IsRun(w.Dir) {
		return fmt.Errorf("%w\nwhat was written until then is kept; see it with loadtest report %s", err, w.Dir)
	}
	return err
}

// WriteJSON replaces a document.
func WriteJSON(path string, document any) error { return disk.Replace(path, encoded(document)) }

func encoded(document any) func(io.Writer) error {
	return func(w io.Writer) error { return results.Encode(w, document) }
}
