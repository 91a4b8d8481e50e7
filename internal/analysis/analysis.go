// Package analysis draws a run's figures, verdicts, warnings and diagnosis from its records.
//
// A live run, a saved one and a merged one all go through [Analyser], so they cannot disagree.
// Nothing here or below touches the network or reads a clock.
package analysis

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Analyser concludes the levels of one run.
type Analyser struct {
	run *results.Run
	// evidence is kept of every level, since a later one can change the diagnosis of an earlier.
	evidence map[*results.Level]*tally.Evidence
}

// New starts on a run, which may still gain levels.
func New(run *results.Run) *Analyser {
	return &Analyser{run: run, evidence: map[*results.Level]*tally.Evidence{}}
}

// Conclude writes the figures of levels that have ended, and the warnings and the diagnosis of all.
// Every level of the run must have been through it by then.
func (a *Analyser) Conclude(tallies ...*tally.Tally) {
	for _, t := range tallies {
		a.evidence[t.Level()] = t.Fill()
		if a.run.Method.Predicted {
			makeInconclusive(t.Level())
		}
	}
	judge.Quality(a.run)
	diagnose.Annotate(a.run, a.evidence)
}

// makeInconclusive is for a predicted level. However many requests are simulated, only a measurement settles an SLO.
func makeInconclusive(l *results.Level) {
	for _, part := range slices.Concat([]results.Part{{Group: l.Group}}, l.Classes, l.Stages) {
		for i := range part.SLOs {
			part.SLOs[i].Conclusive, part.SLOs[i].Needed = false, nil
		}
		v := part.Assumed
		if v != nil {
			v.Conclusive, v.Needed = false, nil
		}
	}
}

// Watch lets a caller see a run's records as they are read, which saves reading them again. It may be nil.
type Watch func(*results.Run) func(*stats.Record)

// Start returns the function that is to get the run's records.
func (w Watch) Start(run *results.Run) func(*stats.Record) {
	if w == nil {
		return func(*stats.Record) {}
	}
	return w(run)
}

// Recount analyses a saved run again from its records, against the SLOs that its method now has.
func Recount(saved *store.Saved, watch Watch) error {
	tallies := make([]*tally.Tally, len(saved.Levels))
	for i, level := range saved.Levels {
		tallies[i] = tally.New(&saved.Method, level)
		if err := tallies[i].RestoreGaps(); err != nil {
			return err
		}
	}
	see := watch.Start(saved.Run)
	err := saved.Records(func(r *stats.Record) {
		tallies[r.Level].Add(r)
		see(r)
	})
	if err != nil {
		return err
	}
	New(saved.Run).Conclude(tallies...)
	return nil
}

// HoldToSameSLOs makes runs comparable. They all get the given SLOs or, without any, those of all the runs together.
func HoldToSameSLOs(runs []*store.Saved, slos []results.SLO) error {
	ofClass := map[string][]results.SLO{"": slos}
	for _, run := range runs {
		for _, goal := range run.Method.Goals() {
			s := results.SLO{Objective: goal.Objective}
			if len(slos) == 0 && !slices.Contains(ofClass[goal.Class], s) {
				ofClass[goal.Class] = append(ofClass[goal.Class], s)
			}
		}
	}
	for _, run := range runs {
		m, before := &run.Method, run.Method.Goals()
		m.SLOs = ofClass[""]
		for i, class := range m.Workload {
			if class.Name != "" {
				m.Workload[i].SLOs = ofClass[class.Name]
			}
		}
		if slices.Equal(before, m.Goals()) {
			continue
		}
		if err := cmp.Or(m.CheckSLOs(), Recount(run, nil)); err != nil {
			return err
		}
	}
	return nil
}
