package model

import (
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/workload"
)

// sample keeps the workload's first requests without their text, for loads that are each to start from the first.
type sample struct {
	workload *workload.Workload
	source   *workload.Source
	items    []workload.Item
	sizes    [][]workload.Size
}

func newSample(spec *level.Spec) *sample {
	w := spec.Workload.Apart()
	w.KeepSessions()
	return &sample{workload: w, source: spec.FirstSource(w)}
}

func (s *sample) close() {
	s.source.Close()
	s.workload.Close()
}

func (s *sample) readNext() error {
	item, err := s.source.Next()
	if err != nil {
		return err
	}
	s.sizes = append(s.sizes, s.source.Sizes(item))
	for i, t := range item.Turns {
		item.Turns[i] = workload.Turn{
			Prompt: t.Prompt, Output: t.Output, Step: t.Step, After: t.After, Pause: t.Pause, Prefix: t.Prefix,
			Shared: t.Shared, Clipped: t.Clipped, AbandonAfter: t.AbandonAfter,
		}
	}
	s.items = append(s.items, item)
	return nil
}

// sourceFor gives a plan its requests. Those of a trace depend on the load, and are made anew.
func (s *sample) sourceFor(plan *level.Plan) level.Source {
	if plan.Load.Trace != nil {
		return plan.Source(s.workload)
	}
	return &replay{sample: s}
}

// replay is one pass over a sample.
type replay struct {
	*sample
	taken int
}

func (r *replay) Next() (workload.Item, error) {
	if r.taken == len(r.items) {
		if err := r.readNext(); err != nil {
			return workload.Item{}, err
		}
	}
	r.taken++
	return r.items[r.taken-1], nil
}

func (r *replay) Sizes(item workload.Item) []workload.Size {
	return r.sizes[r.taken-1][:len(item.Turns)]
}

func (r *replay) History() []workload.Item { return nil }
