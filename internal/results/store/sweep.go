package store

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/results"
)

// SweepFile is in a sweep's folder, beside a folder for each variant.
const SweepFile = "sweep.json"

// ReadSweep opens the sweep in a folder.
func ReadSweep(dir string) (*results.Sweep, error) {
	path := filepath.Join(dir, SweepFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, err := results.KindOf(data, "sweep"); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	s := new(results.Sweep)
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return s, nil
}

// WriteSweep replaces it.
func WriteSweep(dir string, s *results.Sweep) error {
	return WriteFile(filepath.Join(dir, SweepFile), func(w io.Writer) error { return results.Encode(w, s) })
}
