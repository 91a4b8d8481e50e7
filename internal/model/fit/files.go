package fit

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/loadtest/loadtest/internal/model/measured"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// FromFiles fits a model to saved runs and tables of levels. Its method lacks what only the caller knows.
func FromFiles(ctx context.Context, paths []string, encoding string) (*results.Fit, error) {
	var f Fitter
	var warnings []results.Warning
	method := results.FitMethod{Source: "table"}
	var first *store.Saved
	for _, path := range paths {
		if info, err := os.Stat(path); !store.IsRun(path) && (err != nil || !info.IsDir()) {
			levels, notes, err := measured.ReadTable(ctx, path, encoding)
			if err != nil {
				return nil, err
			}
			for i := range levels {
				o := fromFigures(&levels[i])
				f.Faults.Add(o.Name, o.requests+o.failed, o.failed, "of an unknown kind")
				f.Observations = append(f.Observations, o)
			}
			warnings = append(warnings, notes...)
			continue
		}
		saved, err := store.Read(path)
		if err != nil {
			return nil, err
		}
		saved.Cancel, first = ctx.Done(), cmp.Or(first, saved)
		if err := checkRun(saved, first); err != nil {
			return nil, err
		}
		for _, l := range saved.Levels {
			f.Faults.AddLevel(l)
		}
		observations, notes, err := fromRun(saved)
		if err != nil {
			return nil, err
		}
		f.Observations, warnings = append(f.Observations, observations...), append(warnings, notes...)
	}
	if f.Observations == nil {
		return nil, fmt.Errorf("no level of %s has enough successful requests to fit on; measure again, or fit live with --url", paths[0])
	}
	if first != nil {
		method = MethodOf(&first.Method, "runs")
		if slots := first.Method.Server.Slots; slots > 0 {
			f.Told.Slots = results.Limit{Value: slots, Basis: results.Told}
		}
	}
	doc := f.FitAndCheck(ctx)
	doc.Method, doc.Warnings = method, append(doc.Warnings, warnings...)
	return doc, ctx.Err()
}

// MethodOf describes a fit to the server of a run.
func MethodOf(m *results.Method, source string) results.FitMethod {
	return results.FitMethod{Source: source, URL: m.URL, API: m.API, Model: m.Model, Server: m.Server, Simulated: m.Simulated}
}

// checkRun returns an error unless the run is all the load of one server, and the same server as the first run's.
func checkRun(s, first *store.Saved) error {
	m, other := &s.Method, &first.Method
	switch {
	case m.Predicted:
		return fmt.Errorf("%s is a prediction, and a model is fitted only to measurements; leave it out", s.Dir)
	case !m.Whole():
		return fmt.Errorf("%s holds only a part of its load; join all its shards with loadtest merge, and fit on that", s.Dir)
	case !m.OneServer():
		return fmt.Errorf("%s went to several servers or models, and a fit is of one; measure one by itself", s.Dir)
	case m.Model != other.Model || m.Server.Kind != other.Server.Kind || m.Server.Slots != other.Server.Slots || m.Server.Quantization != other.Server.Quantization:
		return fmt.Errorf("%s and %s are of different servers, models or settings, and a fit is of one; fit each by itself", first.Dir, s.Dir)
	}
	return nil
}

// PrefixTokens gives the shared prefix of each of a run's classes, for [FromRecords].
func PrefixTokens(m *results.Method) func(class string) int {
	return func(class string) int { return m.ClassOf(class).PrefixTokens }
}

// Keep reports whether a level's record may be needed for its replay. That bounds the memory for a long level.
func Keep(r *stats.Record, load results.Load) bool {
	return r.Seq < 2*MostReplayed+8**cmp.Or(load.Concurrency, new(0))
}

func fromRun(s *store.Saved) (observations []*Observation, warnings []results.Warning, err error) {
	records := make([][]*stats.Record, len(s.Levels))
	err = s.Records(func(r *stats.Record) {
		if Keep(r, s.Levels[r.Level].Load) {
			records[r.Level] = append(records[r.Level], r)
		}
	})
	for i, l := range s.Levels {
		name := fmt.Sprintf("%s, %s", s.Label, l.Load)
		if l.Disturbed {
			warnings = append(warnings, results.Warning{Code: results.WarningLevelSkipped, Message: name + " was left out, since the server's profiler slowed it."})
		} else if o := FromRecords(name, l.Load, records[i], PrefixTokens(&s.Method)); o != nil {
			observations = append(observations, o)
		} else {
			warnings = append(warnings, results.Warning{Code: results.WarningLevelSkipped, Message: name + " was left out: too many of its requests failed, or their prompts were not counted."})
		}
	}
	return observations, warnings, err
}
