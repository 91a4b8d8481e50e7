package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/internal/results"
)

const largestSaved = 64 << 20

// set is the document of several profiles.
type set struct {
	Kind     string     `json:"kind"`
	Format   int        `json:"format"`
	Profiles []*Profile `json:"profiles"`
}

// Document is what --json prints: the profile, or a set if there are several.
func Document(profiles []*Profile) any {
	if len(profiles) == 1 {
		return profiles[0]
	}
	return set{"profiles", results.Format, profiles}
}

// OpenFile opens an input, and explains why if it cannot.
func OpenFile(path string) (*os.File, error) {
	f, err := disk.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w; check the path", path, errors.Unwrap(err))
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		_ = f.Close()
		return nil, fmt.Errorf("%q is a folder; name a file in it", path)
	}
	return f, nil
}

// Read opens what Document saved.
func Read(path string) ([]*Profile, error) {
	const hint = "a saved profile is what loadtest profile --json prints; a model goes after --model, " +
		"and a trace after --trace"
	data, err := textfile.ReadAll(path, largestSaved+1)
	if err != nil {
		return nil, fmt.Errorf("%s; %s", cause(err), hint)
	}
	if len(data) > largestSaved {
		return nil, fmt.Errorf("%s is too large, at over %d MiB; %s", path, largestSaved>>20, hint)
	}
	kind, err := results.KindOf(data, "profile", "profiles")
	if errors.Is(err, results.ErrNewerFormat) {
		return nil, fmt.Errorf("%s %w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w; %s", path, err, hint)
	}
	var all set
	if kind == "profiles" {
		err = json.Unmarshal(data, &all)
	} else {
		all.Profiles = []*Profile{{}}
		err = json.Unmarshal(data, all.Profiles[0])
	}
	if err == nil {
		err = check(all.Profiles)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; make the profile again", path, err)
	}
	return all.Profiles, nil
}

// cause leaves out a remedy that is meant for data sets.
func cause(err error) string {
	if e, ok := errors.AsType[*textfile.Error](err); ok {
		return strings.TrimSuffix(err.Error(), "; "+e.Remedy)
	}
	return err.Error()
}

func check(profiles []*Profile) error {
	if len(profiles) == 0 || slices.Contains(profiles, nil) {
		return errors.New("a profile is missing")
	}
	for _, p := range profiles {
		if len(p.Phases) == 0 {
			return errors.New("it has no phases")
		}
		for i, ph := range p.Phases {
			impossible := func(m Module) bool { return m.TotalMs < 0 || m.TotalMs > ph.TotalMs }
			switch {
			case !slices.Contains(Phases, ph.Name) || p.Phase(ph.Name) != &p.Phases[i]:
				return fmt.Errorf("the phase %q is unknown or repeated", ph.Name)
			case ph.TotalMs <= 0 || ph.Attributed < 0 || ph.Attributed > 1 ||
				slices.ContainsFunc(ph.Modules, impossible):
				return fmt.Errorf("the times of %s are impossible", ph.Name)
			}
		}
	}
	return nil
}
