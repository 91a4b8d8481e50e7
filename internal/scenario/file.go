package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/scenarios"
)

// File is the text of a scenario.
type File struct {
	// Name leads its errors, and its folder is where its paths count from.
	Name string
	// Label is the run's, unless the scenario or a flag sets one.
	Label   string
	Text    []byte
	BuiltIn bool
}

const maxFile = 1 << 20

// Find reads a file or, if there is none of that name, a built-in scenario.
func Find(name string) (File, error) {
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		// The path that a built-in one has in the repository works anywhere.
		short := strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(name), "scenarios/"), ".yaml")
		if text, ok := scenarios.Read(short); ok && short+".yaml" != name {
			return File{Name: short, Label: short, Text: text, BuiltIn: true}, nil
		}
		return File{}, fmt.Errorf("%q is neither a file nor a built-in scenario; try one of: %s",
			name, strings.Join(scenarios.Names(), ", "))
	}
	text, err := readSmall(name)
	if err != nil {
		return File{}, err
	}
	return File{Name: name, Label: strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)), Text: text}, nil
}

// readSmall reads a file of settings.
func readSmall(name string) ([]byte, error) {
	text, err := textfile.ReadAll(name, maxFile+1)
	if err != nil {
		return nil, err
	} else if len(text) > maxFile {
		return nil, fmt.Errorf("%s is over the limit of 1 MB for settings; prompts go in a file named by --dataset",
			name)
	}
	return text, nil
}
