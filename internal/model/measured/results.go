package measured

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/told"
	"github.com/loadtest/loadtest/internal/results"
)

// This file finds the result files of other load testers, and tells whose they are.

// ErrUnknown is of a file that holds no measurements, such as a pattern finds beside those that do.
var ErrUnknown = errors.New("is no run, table of levels, or result of vLLM, SGLang, GuideLLM or AIPerf")

// Files lists those under a folder that may be results. Any other path stands for itself.
func Files(path string) (files []string) {
	for _, name := range []string{aiperfSummary, aiperfRecords} {
		// The rest of AIPerf's folder is its prompts, its logs, and each phase over again.
		if _, err := os.Stat(filepath.Join(path, name)); err == nil {
			return []string{filepath.Join(path, name)}
		}
	}
	entries, _ := os.ReadDir(path) // reading the path says what is wrong with it
	for _, entry := range entries {
		switch inner := filepath.Join(path, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			files = append(files, slices.DeleteFunc(Files(inner), func(file string) bool { return file == inner })...)
		case strings.Contains(filepath.Ext(strings.TrimSuffix(inner, ".gz")), "json"):
			files = append(files, inner)
		}
	}
	if files == nil {
		return []string{path}
	}
	return files
}

// ReadResults reads a file that another load tester wrote. Of any other, the error is [ErrUnknown].
func ReadResults(path, encoding string) (*Source, error) {
	objects, err := readObjects(path, encoding)
	if len(objects) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s %w", path, ErrUnknown))
	}
	t := toolOf(objects[0])
	switch {
	case t == nil:
		return nil, fmt.Errorf("%s %w", path, ErrUnknown)
	case err != nil:
		return nil, err
	case t == &aiperf:
		return readAIPerf(path, encoding, objects)
	}

	var levels []object
	for i, o := range objects {
		if toolOf(o) != t {
			return nil, fmt.Errorf("%s begins as the results of %s, but its object %d is something else; remove that",
				path, t.name, i+1)
		} else if t.levels == "" {
			levels = append(levels, o)
		}
		for _, item := range o.get(t.levels).Array() {
			level := item.Map()
			level["data"] = o.get(t.data)
			levels = append(levels, level)
		}
	}
	return t.source(path, levels, nil)
}

func toolOf(o object) *tool {
	for _, t := range tools {
		if o.get(t.mark).Exists() {
			return t
		}
	}
	if isAIPerfRecord(o) {
		return &aiperf
	}
	return nil
}

// source leaves out a level that cannot be fitted, with a warning. It returns an error if that leaves none.
// requests are those that a level has in a file of their own.
func (t *tool) source(path string, levels, requests []object) (*Source, error) {
	s := &Source{Path: disk.Name(path)}
	var firstErr error
	for i, o := range levels {
		place := path
		if len(levels) > 1 {
			place = fmt.Sprintf("level %d of %s", i+1, path)
		}
		if err := s.Server.Join(t.server(place, o)); err != nil {
			return nil, err
		}
		l, err := t.level(o, requests)
		if err != nil {
			firstErr, s.Lost = cmp.Or(firstErr, fmt.Errorf("%s: %w", place, err)), s.Lost+l.Failed
			s.warn(results.WarningLevelSkipped,
				"Left out %s. The reason: %v. Measure that load again.", human.Names(place), err)
			continue
		}
		if t.lacksSpread(o, &l) && l.dropTailsOfE2E() {
			s.warn(results.WarningEstimatedLengths,
				"Only the mean of E2E is used. The replies of %s differ in length, "+
					"and it tells only their mean. Save each request's details.", place)
		}
		if slices.ContainsFunc(l.Records, isCached) {
			s.Server.Told.PrefixCache = told.Limit(1)
		} else if o.has(t.sharing) {
			s.warn(results.WarningUnusedFields, "Cached prompts may pass for fast ones. The prompts of %s begin "+
				"alike, and it does not say what was cached of each. Measure with no shared prefix.", place)
		}
		s.Levels = append(s.Levels, l)
	}
	if s.Levels == nil {
		return nil, firstErr
	}
	return s, nil
}

func (s *Source) warn(code results.WarningCode, format string, args ...any) {
	s.Warnings = append(s.Warnings, results.Warningf(code, format, args...))
}
