package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/internal/results"
)

// ReadFit opens a file that loadtest fit saved.
func ReadFit(path string) (*results.Fit, error) {
	const remedy = "make one with loadtest fit --out FILE"
	if info, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("no fit at %q (%w); %s", path, errors.Unwrap(err), remedy)
	} else if info.IsDir() {
		return nil, fmt.Errorf("%q is a folder, not a fit; if it is a saved run, make one with loadtest fit %[1]s --out FILE", path)
	}
	file, err := textfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	const most = 16 << 20
	data, err := io.ReadAll(io.LimitReader(file, most))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if _, err := results.KindOf(data, "fit"); errors.Is(err, results.ErrNewerFormat) {
		return nil, fmt.Errorf("%s %w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w; %s", path, err, remedy)
	}
	f := new(results.Fit)
	if err = json.Unmarshal(data, f); err == nil {
		err = f.Model.Validate()
	}
	for i := 0; err == nil && i < len(f.Alternatives); i++ {
		err = f.Alternatives[i].Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; %s", path, err, remedy)
	}
	return f, nil
}

// CheckFitPath finds, before any load, what would keep a fit from being saved. It may replace a fit, but nothing else.
func CheckFitPath(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("--out %q is a folder, and a fit is one file; try --out %s", path, filepath.Join(path, "fit.json"))
	} else if err == nil && info.Size() > 0 {
		if _, err := ReadFit(path); err != nil {
			return fmt.Errorf("--out %q holds something other than a fit, and is not overwritten; name a new file", path)
		}
	}
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		var trial *os.File
		if trial, err = os.CreateTemp(filepath.Dir(path), ".fit"); err == nil {
			err = errors.Join(trial.Close(), os.Remove(trial.Name()))
		}
	}
	if err != nil {
		return fmt.Errorf("--out %q cannot be written (%w); name another place", path, err)
	}
	return nil
}
