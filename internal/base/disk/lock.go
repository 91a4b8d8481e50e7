package disk

import (
	"os"

	"github.com/gofrs/flock"
)

// A lockFile exists only while it is held, or after its holder was killed.
type lockFile struct{ *flock.Flock }

func newLockFile(path string) lockFile {
	return lockFile{flock.New(path, flock.SetPermissions(0o644))}
}

// isInPlace is false if the last holder removed the file between our opening and our locking it.
func (l lockFile) isInPlace() bool {
	ours, err := l.Stat()
	there, missing := os.Stat(l.Path())
	return err == nil && missing == nil && os.SameFile(ours, there)
}

// release removes the file while it is locked, so that it cannot be the next holder's.
func (l lockFile) release() {
	err := os.Remove(l.Path())
	_ = l.Close()
	if err != nil { // Windows only removes a closed one
		_ = os.Remove(l.Path())
	}
}
