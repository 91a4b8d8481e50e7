package disk

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/loadtest/loadtest/internal/base/exit"
)

// known is what the commands under way read, and mean to write. It belongs to the process, as the files do: an input
// is noted where it is opened, be that in a flag's parser or a data set's row, so that a new kind cannot be forgotten.
var known struct {
	sync.Mutex
	commands int
	inputs   map[string]os.FileInfo
	outputs  []output
}

// output is a file that a flag names. It has no flag if it is only one of the files of a folder.
type output struct{ flag, path, resolved string }

// Begin starts a command. Its inputs and outputs are remembered until it calls end, and no other command is under way.
func Begin() (end func()) {
	known.Lock()
	defer known.Unlock()
	known.commands++
	if known.commands == 1 {
		known.inputs = map[string]os.FileInfo{}
	}
	return func() {
		known.Lock()
		defer known.Unlock()
		known.commands--
		if known.commands == 0 {
			known.inputs, known.outputs = nil, nil
		}
	}
}

// NoteInputs keeps files from being written over. It passes over what is no regular file.
func NoteInputs(paths ...string) {
	for _, path := range paths {
		info, err := os.Stat(path)
		known.Lock()
		if err == nil && info.Mode().IsRegular() && known.commands > 0 {
			known.inputs[path] = info
		}
		known.Unlock()
	}
}

// Open is os.Open for an input.
func Open(path string) (*os.File, error) {
	NoteInputs(path)
	return os.Open(path)
}

// ReadFile is os.ReadFile for an input.
func ReadFile(path string) ([]byte, error) {
	NoteInputs(path)
	return os.ReadFile(path)
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Spare returns an error if the path is one of the inputs, under whatever name.
func Spare(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	known.Lock()
	defer known.Unlock()
	for input, was := range known.inputs {
		// The second look is because a new file can get the identity of one that has been deleted.
		if os.SameFile(info, was) && sameFile(path, input) {
			return exit.Errorf(exit.Usage, "writing %q would destroy the input %q; name another output", path, input)
		}
	}
	return nil
}

// Reserve finds, before any load, what would keep the flag's file from being written. It makes only the file's folder.
// A [WriteError] says that the place cannot be written to.
func Reserve(flag, path string) error {
	if err := makeParent(path); err != nil {
		return err
	}
	o := output{flag, path, resolve(path)}
	if err := cmp.Or(o.checkSpares(), o.enter()); err != nil || isStream(path) {
		return err
	}
	trial, err := createBeside(o.resolved)
	if err == nil {
		err = cmp.Or(trial.Close(), os.Remove(trial.Name()))
	}
	return failed(path, err)
}

// Expect is Reserve for a file that no flag names, such as the page in a run's folder. It makes nothing.
func Expect(path string) error {
	if _, err := os.Stat(path); err != nil {
		return nil // what does not exist is no input
	}
	o := output{path: path, resolved: resolve(path)}
	return cmp.Or(o.checkSpares(), o.enter())
}

func (o output) checkSpares() error {
	err := Spare(o.path)
	if err != nil && o.flag != "" {
		return fmt.Errorf("--%s: %w", o.flag, err)
	}
	return err
}

func (o output) enter() error {
	known.Lock()
	defer known.Unlock()
	for _, other := range known.outputs {
		twoFlags := o.flag != "" && other.flag != "" && other.flag != o.flag
		if twoFlags && (other.resolved == o.resolved || sameFile(other.path, o.path)) {
			return exit.Errorf(exit.Usage, "--%s and --%s both name %q; give each its own file",
				other.flag, o.flag, o.path)
		}
	}
	if known.commands > 0 {
		known.outputs = append(known.outputs, o)
	}
	return nil
}

func reserved() []output {
	known.Lock()
	defer known.Unlock()
	return known.outputs
}

// CheckReserved returns an error if a file that was read since is also an output. Call it before any load.
func CheckReserved() (err error) {
	for _, o := range reserved() {
		err = cmp.Or(err, o.checkSpares())
	}
	return err
}

// checkNoFileWanted returns an error if making the folder would take the name of a flag's file.
func checkNoFileWanted(dir string) error {
	const separator = string(filepath.Separator)
	folder := resolve(dir) + separator
	for _, o := range reserved() {
		if o.flag != "" && strings.HasPrefix(folder, o.resolved+separator) {
			return exit.Errorf(exit.Usage, "--%s %q is in the way of the folder %q; rename one", o.flag, o.path, dir)
		}
	}
	return nil
}
