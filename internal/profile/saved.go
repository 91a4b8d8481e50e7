package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/textfile"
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
	return set{"profiles", Format, profiles}
}

// OpenFile opens an input, and explains why if it cannot.
func OpenFile(path string) (*os.File, error) {
	f, err := os.Open(path)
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
	const hint = "a saved profile is what loadtest profile --json prints; a model goes after --model, and a trace after --trace"
	f, err := textfile.Open(path)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; ") // its advice is for data sets
		return nil, fmt.Errorf("%s; %s", cause, hint)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, largestSaved+1))
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; ")
		return nil, fmt.Errorf("%s is not a saved profile: %s; %s", path, cause, hint)
	}
	if len(data) > largestSaved {
		return nil, fmt.Errorf("%s is too large, at over %d MiB; %s", path, largestSaved>>20, hint)
	}
	// The format is read first, since a newer one may give a key another type.
	var head struct {
		Kind   string
		Format int
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, fmt.Errorf("%s is cut short, or is not a saved profile (%w); %s", path, err, hint)
	case head.Kind != "profile" && head.Kind != "profiles" || head.Format < 1:
		return nil, fmt.Errorf("%s is not a saved profile: its kind is %q and its format %d; %s", path, head.Kind, head.Format, hint)
	case head.Format > Format:
		return nil, fmt.Errorf("%s has format %d, and this loadtest reads up to %d; install a newer one", path, head.Format, Format)
	}
	var all set
	if head.Kind == "profiles" {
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
			case ph.TotalMs <= 0 || ph.Attributed < 0 || ph.Attributed > 1 || slices.ContainsFunc(ph.Modules, impossible):
				return fmt.Errorf("the times of %s are impossible", ph.Name)
			}
		}
	}
	return nil
}
