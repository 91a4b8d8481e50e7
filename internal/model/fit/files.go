package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/measured"
	"github.com/loadtest/loadtest/internal/model/told"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// FromFiles fits a model to saved runs, other load testers' results and tables of levels.
// Its method lacks what only the caller knows.
func FromFiles(ctx context.Context, paths []string, encoding string) (*results.Fit, error) {
	in := inputs{encoding: encoding, seen: map[string]bool{}}
	var others []string
	for _, path := range paths {
		if !store.IsRun(path) {
			others = append(others, path)
		} else if err := in.addRun(ctx, path); err != nil {
			return nil, err
		}
	}
	if err := in.addOthers(ctx, others); err != nil {
		return nil, err
	}
	if in.Observations == nil {
		return nil, fmt.Errorf("no level of %s has enough successful requests to fit on; "+
			"measure again, or fit live with --url", paths[0])
	}

	method := results.FitMethod{Source: "table", Model: in.server.Setting("model")}
	method.Server.Kind, in.Told = in.server.Setting("engine"), in.server.Told
	if in.firstRun != nil {
		method = MethodOf(&in.firstRun.Method, "runs")
		in.Told.Slots = cmp.Or(told.Limit(method.Server.Slots), in.Told.Slots)
	}
	in.Engine = method.Server.Kind
	doc := in.FitAndCheck(ctx)
	doc.Method, doc.Warnings = method, append(doc.Warnings, in.warnings...)
	return doc, ctx.Err()
}

// inputs gathers what files say of one server.
type inputs struct {
	Fitter
	encoding string
	server   measured.Server
	firstRun *store.Saved
	seen     map[string]bool
	warnings []results.Warning
}

func (in *inputs) addRun(ctx context.Context, path string) error {
	saved, err := store.Read(path)
	if err != nil {
		return err
	}
	saved.Cancel, in.firstRun = ctx.Done(), cmp.Or(in.firstRun, saved)
	if err := checkRun(saved, &in.server); err != nil {
		return err
	}
	return in.addLevelsOf(saved)
}

// addOthers leaves out what a pattern such as results/* finds beside the measurements, unless it finds nothing else.
func (in *inputs) addOthers(ctx context.Context, paths []string) error {
	var files, unknown []string
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("cannot read %s (%w); check the path", path, errors.Unwrap(err))
		}
		files = append(files, measured.Files(path)...)
	}
	var firstUnknown error
	for _, path := range files {
		source, err := measured.ReadResults(path, in.encoding)
		// A table beside saved runs is most likely their own --csv, and would count each level twice.
		if errors.Is(err, measured.ErrUnknown) && in.firstRun == nil {
			source, err = measured.ReadTable(ctx, path, in.encoding)
		}
		if errors.Is(err, measured.ErrUnknown) {
			unknown, firstUnknown = append(unknown, path), cmp.Or(firstUnknown, err)
			continue
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := in.addSource(source); err != nil {
			return err
		}
	}
	if len(unknown) == len(files) && in.firstRun == nil {
		return firstUnknown
	}
	if unknown != nil {
		in.warn(results.WarningLevelSkipped, "These files were not used: %s. They hold no results that we know. "+
			"Check their format.", human.Names(unknown...))
	}
	return nil
}

func (in *inputs) addSource(s *measured.Source) error {
	if in.seen[s.Path] {
		return nil
	}
	in.seen[s.Path], in.warnings = true, append(in.warnings, s.Warnings...)
	if s.Lost > 0 {
		in.CountFailures(filepath.Base(s.Path), s.Lost, s.Lost, unknownKind, nil)
	}
	for i := range s.Levels {
		in.addLevel(&s.Levels[i])
	}
	return in.server.Join(s.Server)
}

// MethodOf describes a fit to the server of a run.
func MethodOf(m *results.Method, source string) results.FitMethod {
	return results.FitMethod{
		Source: source, URL: m.URL, API: m.API, Model: m.Model, Server: m.Server, Simulated: m.Simulated,
	}
}

// checkRun returns an error unless the run is all the load of one server, and the same server as before.
func checkRun(s *store.Saved, server *measured.Server) error {
	m := &s.Method
	switch {
	case m.Predicted:
		return fmt.Errorf("%s is a prediction, and a model is fitted only to measurements; leave it out", s.Dir)
	case m.HasAudio():
		return fmt.Errorf("%s: %w", s.Dir, results.ErrAudioModel)
	case !m.Whole():
		return fmt.Errorf("%s holds only a part of its load; "+
			"join all its shards with loadtest merge, and fit on that", s.Dir)
	case !m.OneServer():
		return fmt.Errorf("%s went to several servers or models, and a fit is of one; measure one by itself", s.Dir)
	}
	return cmp.Or(server.Note(s.Dir, "model", m.Model), server.Note(s.Dir, "engine", m.Server.Kind),
		server.Note(s.Dir, "quantization", m.Server.Quantization),
		server.Note(s.Dir, "slots", human.When(m.Server.Slots > 0, "%d", m.Server.Slots)))
}

// PrefixTokens gives the shared prefix of each of a run's classes, for [FromRecords].
func PrefixTokens(m *results.Method) func(class string) int {
	return func(class string) int { return m.ClassOf(class).PrefixTokens }
}

// Keep reports whether a level's record may be needed for its replay. That bounds the memory for a long level.
func Keep(r *stats.Record, load results.Load) bool {
	return r.Seq < 2*MostReplayed+8**cmp.Or(load.Concurrency, new(0))
}

func (in *inputs) addLevelsOf(s *store.Saved) error {
	records := make([][]*stats.Record, len(s.Levels))
	err := s.Records(func(r *stats.Record) {
		if Keep(r, s.Levels[r.Level].Load) {
			records[r.Level] = append(records[r.Level], r)
		}
	})
	for i, l := range s.Levels {
		name := fmt.Sprintf("%s, %s", s.Label, l.Load)
		in.CountLevel(l, records[i])
		o := FromRecords(name, l.Load, records[i], PrefixTokens(&s.Method))
		switch {
		case l.Disturbed:
			in.warn(results.WarningLevelSkipped,
				"%q was left out. The server's profiler slowed it. Run it unprofiled.", name)
		case o == nil:
			in.warn(results.WarningLevelSkipped, "%q was left out. "+
				"Too many of its requests failed, or their prompts were not counted. Check it for errors.", name)
		default:
			in.Observations = append(in.Observations, o)
		}
	}
	return err
}

func (in *inputs) warn(code results.WarningCode, format string, args ...any) {
	in.warnings = append(in.warnings, results.Warningf(code, format, args...))
}
