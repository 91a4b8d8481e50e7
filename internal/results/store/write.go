package store

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The files of a saved run.
const (
	RunFile     = "run.json"
	RecordsFile = "requests.jsonl"
	// lockFile is locked for as long as the run goes on. The system frees the lock if the process is killed.
	lockFile = ".running"
)

// FileName makes a label safe as part of a path.
func FileName(label string) string {
	name := []rune(strings.Trim(regexp.MustCompile(`[^\pL\pN._-]+`).ReplaceAllString(label, "-"), ".-"))
	return cmp.Or(string(name[:min(len(name), 50)]), "run")
}

// CheckFree returns an error if the folder already holds a run.
func CheckFree(dir string) error {
	for _, name := range []string{RunFile, RecordsFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%q already holds a run, which is never overwritten; give --out a new folder", dir)
		}
	}
	return nil
}

// Writer saves a run as it goes. It keeps its first error, so that a full disk
// does not stop the measuring. The methods of a nil Writer do nothing.
type Writer struct {
	Dir     string
	file    *os.File
	running *flock.Flock
	buffer  *bufio.Writer
	encoder *json.Encoder
	err     error
}

const stamp = "-20060102-150405"

// Create starts a saved run in dir or, if that is empty, in a new folder under results.
func Create(dir string, run *results.Run) (*Writer, error) {
	w := &Writer{Dir: dir}
	name := filepath.Join("results", FileName(run.Label)+time.Now().Format(stamp))
	if shard := run.Method.Shard; shard != nil { // so that one pattern finds them all
		name = filepath.Join("results", fmt.Sprintf("%s%s-shard%d", FileName(run.Label), run.Method.StartedAt.Format(stamp), shard.Index))
	}
	for n := 1; ; n++ {
		if dir == "" {
			w.Dir = strings.TrimSuffix(fmt.Sprintf("%s-%d", name, n), "-1")
		}
		if w.err = os.MkdirAll(w.Dir, 0o777); w.err != nil {
			return nil, w.failure()
		}
		w.file, w.err = os.OpenFile(filepath.Join(w.Dir, RecordsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if dir != "" || !errors.Is(w.err, fs.ErrExist) {
			break
		}
	}
	if w.err != nil {
		return nil, w.failure()
	}
	w.running = flock.New(filepath.Join(w.Dir, lockFile), flock.SetPermissions(0o644))
	_ = w.running.Lock() // where there are no locks, a run in progress reads as interrupted
	w.buffer = bufio.NewWriterSize(w.file, 64<<10)
	w.encoder = json.NewEncoder(w.buffer)
	if w.Checkpoint(run); w.err != nil {
		w.Discard()
		return nil, w.failure()
	}
	return w, nil
}

// Discard removes what was written, so that it does not block the next try.
func (w *Writer) Discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
	_ = os.Remove(filepath.Join(w.Dir, RunFile))
	w.unlock()
}

func (w *Writer) unlock() {
	_ = w.running.Close()
	_ = os.Remove(w.running.Path())
}

func (w *Writer) failure() error {
	if w.err == nil {
		return nil
	}
	return fmt.Errorf("the run cannot be saved (%w); free some space, or use another --out or --no-save", w.err)
}

// Add writes a record.
func (w *Writer) Add(r *stats.Record) {
	if w != nil && w.err == nil {
		w.err = w.encoder.Encode(r)
	}
}

// Flush hands the records so far to the system, where they outlive this process.
func (w *Writer) Flush() {
	if w != nil && w.err == nil {
		w.err = w.buffer.Flush()
	}
}

// Checkpoint saves a run that is still going.
func (w *Writer) Checkpoint(run *results.Run) {
	if w != nil {
		unfinished := *run
		unfinished.Interrupted = true
		w.save(&unfinished)
	}
}

func (w *Writer) save(run *results.Run) {
	w.Flush()
	w.err = cmp.Or(w.err, WriteFile(filepath.Join(w.Dir, RunFile), func(out io.Writer) error { return results.Encode(out, run) }))
}

// Close saves the finished run, and returns the first error of the whole writing.
func (w *Writer) Close(run *results.Run) error {
	if w == nil {
		return nil
	}
	w.Flush()
	w.err = cmp.Or(w.err, w.file.Close())
	w.save(run)
	w.unlock()
	return w.failure()
}

// WriteFile replaces a file atomically, so that a reader sees the old one or the new.
func WriteFile(path string, write func(io.Writer) error) error {
	temporary := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	f, err := os.Create(temporary)
	if err != nil {
		return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	buffer := bufio.NewWriter(f)
	if err = cmp.Or(write(buffer), buffer.Flush(), f.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// NewName returns a folder under results that does not exist yet.
func NewName(label string, at time.Time) string {
	name := filepath.Join("results", FileName(label)+at.Format(stamp))
	for n, dir := 2, name; ; n++ {
		if _, err := os.Lstat(dir); err != nil {
			return dir
		}
		dir = fmt.Sprintf("%s-%d", name, n)
	}
}
