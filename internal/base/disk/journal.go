package disk

import (
	"cmp"
	"os"
)

const (
	// journalBatch is how much a journal gathers for one write.
	journalBatch = 64 << 10
	// mostPending is how much it holds in memory while the disk is full: about 200,000 records.
	mostPending = 64 << 20
)

// Journal is a new file that only grows. What a full disk refuses is held, and written once there is room.
// The file never has a hole: it is always the start of what was given.
type Journal struct {
	file    *os.File
	pending []byte
	// err is that of the latest write, and gaveUp says that it is final.
	err    error
	gaveUp bool
}

// NewJournal fails if anything has the name, but for a pipe or a device.
func NewJournal(path string) (*Journal, error) {
	f, err := create(path)
	if info, missing := os.Stat(path); err != nil && missing == nil && !info.Mode().IsRegular() {
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		err = failed(path, err)
	}
	if err != nil {
		return nil, err
	}
	return &Journal{file: f}, nil
}

// Write never fails, so that the measuring goes on. Flush and Close tell whether all is on disk.
func (j *Journal) Write(data []byte) (int, error) {
	if !j.gaveUp {
		j.pending = append(j.pending, data...)
	}
	if len(j.pending) >= journalBatch && j.err == nil || len(j.pending) > mostPending {
		_ = j.Flush()
	}
	return len(data), nil
}

// Flush hands all so far to the system, where it outlives this process.
func (j *Journal) Flush() error {
	if len(j.pending) > 0 {
		n, err := j.file.Write(j.pending)
		j.err = failed(j.file.Name(), err)
		if n > 0 {
			j.pending = j.pending[:copy(j.pending, j.pending[n:])]
		}
		if len(j.pending) > mostPending {
			j.pending, j.gaveUp = nil, true
		}
	}
	return j.err
}

// Close flushes first.
func (j *Journal) Close() error { return cmp.Or(j.Flush(), failed(j.file.Name(), j.file.Close())) }
