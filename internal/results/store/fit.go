package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/internal/results"
)

const (
	largestFit = 16 << 20
	fitRemedy  = "make one with loadtest fit --out FILE"
)

// ReadFit opens a file that loadtest fit saved.
func ReadFit(path string) (*results.Fit, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("no fit at %q (%w); %s", path, errors.Unwrap(err), fitRemedy)
	} else if info.IsDir() {
		return nil, fmt.Errorf(
			"%q is a folder, not a fit; if it is a saved run, make one with loadtest fit %[1]s --out FILE", path)
	}
	data, err := textfile.ReadAll(path, largestFit)
	if err != nil {
		return nil, err
	}
	return parseFit(path, data)
}

func parseFit(path string, data []byte) (*results.Fit, error) {
	_, err := results.KindOf(data, "fit")
	if errors.Is(err, results.ErrNewerFormat) {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w; %s", path, err, fitRemedy)
	}
	f := new(results.Fit)
	err = json.Unmarshal(data, f)
	if err == nil {
		err = f.Model.Validate()
	}
	for i := 0; err == nil && i < len(f.Alternatives); i++ {
		err = f.Alternatives[i].Validate()
	}
	for i := 0; err == nil && i < len(f.Levels); i++ {
		err = f.Levels[i].Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; %s", path, err, fitRemedy)
	}
	return f, nil
}

// ReserveFit finds, before any load, what would keep a fit from being saved. It may replace a fit, but nothing else.
func ReserveFit(path string) error {
	err := ReserveFile("out", cmp.Or(path, DefaultName("fit")+".json"), "fit.json", "fit")
	if err != nil || path == "" {
		return err
	}
	if _, isFit := fitAt(path); !isFit {
		return fmt.Errorf("--out %q holds something other than a fit, and is not overwritten; name a new file", path)
	}
	return nil
}

// fitAt reads the fit that a new one would replace, without making it an input. It is nil if the place is empty.
// ok is false if something else is there.
func fitAt(path string) (f *results.Fit, ok bool) {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil, true
	} else if info.Size() > largestFit {
		return nil, false
	}
	data, err := os.ReadFile(path)
	if err == nil {
		f, err = parseFit(path, bytes.TrimPrefix(data, []byte("\ufeff")))
	}
	return f, err == nil
}

// How far a fit can be trusted, from least to most.
const (
	fitCutShort = iota // its check could not be made
	fitPoor
	fitUnchecked
	fitPartial // it leaves out failures or pauses
	fitGood
)

func trust(f *results.Fit) int {
	switch checked := f.Check != nil && len(f.Check.Measured) > 0; {
	case f.Poor() && !checked:
		return fitCutShort
	case f.Poor():
		return fitPoor
	case !checked:
		return fitUnchecked
	case f.Faults.Failed > 0 || f.Faults.Pause > 0:
		return fitPartial
	}
	return fitGood
}

// WriteFit saves a fit at the path or, if that is empty, under results. It returns where.
// If a better fit is at the path, that is kept, and the new one is saved beside it.
func WriteFit(path string, f *results.Fit) (savedAt string, err error) {
	if path == "" {
		return disk.WriteNew(DefaultName("fit")+".json", encoded(f))
	}
	earlier, isFit := fitAt(path)
	// Of two that were cut short, the earlier may have come much further.
	if !isFit || earlier != nil && (trust(f) < trust(earlier) || trust(f) == fitCutShort) {
		return disk.WriteNew(path, encoded(f))
	}
	return path, WriteJSON(path, f)
}
