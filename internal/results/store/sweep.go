package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/results"
)

// ReadSweep opens the sweep in a folder.
func ReadSweep(dir string) (*results.Sweep, error) {
	path := filepath.Join(dir, SweepFile)
	data, err := os.ReadFile(path) // it is not noted as an input, since --resume goes on writing it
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
	return WriteJSON(filepath.Join(dir, SweepFile), s)
}
