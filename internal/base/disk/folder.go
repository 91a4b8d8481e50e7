package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/loadtest/loadtest/internal/base/exit"
)

// LockFile is locked for as long as a command holds its folder. The system frees the lock if the process is killed.
const LockFile = ".running"

// Folder is one that this command holds, until it calls Release.
type Folder struct {
	Path string
	lock lockFile
	// made says that it did not exist before, and temporary that nothing in it is to be kept.
	made, temporary bool
}

// MakeDir makes a folder that any command may write into.
func MakeDir(dir string) error {
	if err := checkNoFileWanted(dir); err != nil {
		return err
	}
	return failed(dir, os.MkdirAll(dir, folderMode))
}

// CheckIdle returns an error if a command holds the folder.
func CheckIdle(dir string) error {
	lock := flock.New(filepath.Join(dir, LockFile), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	if free, err := lock.TryRLock(); err == nil && !free {
		return inUse(dir)
	}
	return nil
}

func inUse(dir string) error {
	return exit.Errorf(exit.Usage, "%q is in use by another loadtest, which is still running; "+
		"wait for its end, or give --out a new folder", dir)
}

// Claim takes a folder, and makes it if need be. It refuses one that another command holds.
func Claim(dir string) (*Folder, error) {
	_, err := os.Lstat(dir)
	return (&Folder{Path: dir, made: err != nil}).hold()
}

// ClaimNew makes and takes a folder that did not exist: name itself, or else that with a number.
func ClaimNew(name string) (*Folder, error) {
	if err := makeParent(name); err != nil {
		return nil, err
	}
	for n := 1; ; n++ {
		dir := numbered(name, n)
		if err := os.Mkdir(dir, folderMode); err == nil {
			return (&Folder{Path: dir, made: true}).hold()
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, failed(dir, err)
		}
	}
}

// Temporary makes a folder that Release removes, with all that is in it.
func Temporary() (*Folder, error) {
	dir, err := os.MkdirTemp("", "loadtest")
	if err != nil {
		return nil, failed(os.TempDir(), err)
	}
	return (&Folder{Path: dir, temporary: true}).hold()
}

func (f *Folder) hold() (*Folder, error) {
	// CheckIdle takes the lock for an instant, so one refusal proves nothing.
	const tries, pause = 5, 10 * time.Millisecond
	for range tries {
		if err := MakeDir(f.Path); err != nil {
			return nil, err
		}
		f.lock = newLockFile(filepath.Join(f.Path, LockFile))
		switch locked, err := f.lock.TryLock(); {
		case locked && f.lock.isInPlace():
			return f, nil
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return f, nil // the file system has no locks, or else the first write will say what is wrong
		}
		_ = f.lock.Close()
		time.Sleep(pause)
	}
	return nil, inUse(f.Path)
}

// Update is Replace for a file that this command made in the folder, which stays its own whoever has read it since.
func (f *Folder) Update(name string, write func(io.Writer) error) error {
	return replace(filepath.Join(f.Path, name), write)
}

// Remove takes back files that this command wrote in the folder.
func (f *Folder) Remove(names ...string) {
	for _, name := range names {
		_ = os.Remove(filepath.Join(f.Path, name))
	}
}

// Release lets others have the folder. One that was made for nothing is removed.
func (f *Folder) Release() {
	f.lock.release()
	if f.temporary {
		_ = os.RemoveAll(f.Path)
	} else if f.made {
		_ = syscall.Rmdir(f.Path) // it fails, as it should, unless the folder is empty
	}
}

// SetAside moves a folder to DIR-WHY-N, unless a command holds it.
func SetAside(dir, why string) error {
	if err := CheckIdle(dir); err != nil {
		return err
	}
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s-%s-%d", dir, why, n)
		if _, err := os.Lstat(aside); err != nil {
			return failed(dir, os.Rename(dir, aside))
		}
	}
}
