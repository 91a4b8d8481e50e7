// Package disk is the one place that creates, replaces, moves and removes files and folders.
//
// It never writes over a file that the command reads, or into a folder that another command holds.
// It does not look at what a file says.
package disk

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
)

// WriteError is a failure to save, as on a full disk. It says nothing about what was measured.
type WriteError struct {
	Path string
	Err  error
}

func (e *WriteError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// failed names the path as the user knows it, which may not be the one that the system was given.
func failed(path string, err error) error {
	if err == nil {
		return nil
	}
	return &WriteError{path, cmp.Or(errors.Unwrap(err), err)}
}

// The user's umask narrows these.
const fileMode, folderMode = 0o666, 0o777

// resolve gives the absolute path of the file that a write would reach, whether or not that exists.
func resolve(path string) string {
	const mostLinks = 40
	for range mostLinks {
		dir, name := filepath.Split(path) // Dir would clean away a "..", which after a link leads elsewhere
		target, err := os.Readlink(path)
		if err != nil {
			if actual, err := filepath.EvalSymlinks(dir + "."); err == nil {
				path = filepath.Join(actual, name)
			}
			break
		}
		path = target
		if !filepath.IsAbs(target) {
			path = dir + target
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here) // if either fails, the path stays relative
	return filepath.Join(here, path)
}

// Name is that of the file that a write to the path would reach, through any links.
func Name(path string) string { return filepath.Base(resolve(path)) }

var descriptor = regexp.MustCompile(`^/(dev/(stdout$|stderr$|fd/)|proc/)`)

// isStream reports whether the path is a pipe, a device or an open descriptor, which is written to and not replaced.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (!info.Mode().IsRegular() || descriptor.MatchString(path))
}

func makeParent(path string) error {
	dir, _ := filepath.Split(path)
	return failed(path, os.MkdirAll(cmp.Or(dir, "."), folderMode))
}

// createBeside makes an empty, hidden file in the same folder, from where it can be renamed.
func createBeside(path string) (*os.File, error) {
	name := filepath.Join(filepath.Dir(path), fmt.Sprintf(".loadtest-%016x.tmp", rand.Uint64()))
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
}

// pour writes to an open file.
func pour(f *os.File, path string, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(f)
	err := write(buffer)
	// Flush repeats any error of writing, so what is left of err is the caller's own.
	return cmp.Or(failed(path, buffer.Flush()), err)
}

// fill also closes it.
func fill(f *os.File, path string, write func(io.Writer) error) error {
	return cmp.Or(pour(f, path, write), failed(path, f.Close()))
}

// printedTo returns the standard stream that is redirected to the file, if one is.
// Opened a second time, the file would be written over by what is printed next.
func printedTo(path string) *os.File {
	file, err := os.Stat(path)
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		info, closed := stream.Stat()
		if err == nil && closed == nil && os.SameFile(file, info) {
			return stream
		}
	}
	return nil
}

// Replace writes a whole file. A reader sees the old one or the new, and a failure leaves the old.
func Replace(path string, write func(io.Writer) error) error {
	if err := Spare(path); err != nil {
		return err
	}
	return replace(path, write)
}

func replace(path string, write func(io.Writer) error) error {
	if stream := printedTo(path); stream != nil {
		return pour(stream, path, write)
	} else if isStream(path) {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return failed(path, err)
		}
		return fill(f, path, write)
	}
	target := resolve(path)
	f, err := createBeside(target)
	if err != nil {
		return failed(path, err)
	}
	if old, err := os.Stat(target); err == nil {
		_ = f.Chmod(old.Mode().Perm()) // a private file stays so, where the file system has modes
	}
	err = fill(f, path, write)
	if err == nil {
		err = failed(path, os.Rename(f.Name(), target))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// numbered gives name, name-2, name-3 and so on.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, n)
}

// WriteNew writes a whole file under a name that nothing has: the path itself, or else that with a number.
func WriteNew(path string, write func(io.Writer) error) (string, error) {
	ending := filepath.Ext(path)
	for n := 1; ; n++ {
		name := numbered(path[:len(path)-len(ending)], n) + ending
		f, err := create(name)
		_, there := os.Lstat(name)
		if errors.Is(err, fs.ErrExist) && there == nil {
			continue
		} else if err != nil {
			return "", err
		}
		if err := fill(f, name, write); err != nil {
			_ = os.Remove(name)
			return "", err
		}
		return name, nil
	}
}

// create fails if anything has the name.
func create(path string) (*os.File, error) {
	if err := makeParent(path); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	return f, failed(path, err)
}

// Log opens a file to add to, or makes it. It takes no lock, since on Windows that would keep readers out.
func Log(path string) (*os.File, error) {
	if err := Spare(path); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	return f, failed(path, err)
}

// Shared is a file that several commands add to, one at a time.
type Shared struct {
	*os.File
	lock lockFile
}

// Append opens a file, or makes it. It waits for any other command that has it open, and keeps them out until Close.
func Append(path string) (Shared, error) {
	if err := Spare(path); err != nil {
		return Shared{}, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return Shared{}, failed(path, err)
	} else if isStream(path) {
		return Shared{File: f}, nil
	}
	// The lock is a file beside it. On Windows and SMB, a lock on the file itself would keep out our own writes.
	dir, name := filepath.Split(resolve(path))
	for {
		lock := newLockFile(filepath.Join(dir, "."+name+".lock"))
		if err := lock.Lock(); err != nil || lock.isInPlace() { // some clusters' file systems have no locks
			return Shared{f, lock}, nil
		}
		_ = lock.Close()
	}
}

// Close lets the next command in.
func (s Shared) Close() error {
	if s.lock.Flock != nil {
		defer s.lock.release()
	}
	return s.File.Close()
}
