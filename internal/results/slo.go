package results

import (
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// SLO is an objective that is saved as its text, such as "ttft<200ms@p95", and parsed once when it is read.
type SLO struct{ slo.Objective }

// ParseSLO reads an objective.
func ParseSLO(text string) (SLO, error) {
	o, err := slo.Parse(text)
	return SLO{o}, err
}

// MarshalText writes the objective in its standard spelling.
func (s SLO) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (s *SLO) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSLO(string(text))
	return err
}

// Goal is an objective together with the requests that it holds for.
type Goal struct {
	slo.Objective
	Class string // empty for all requests
}

// Covers reports whether the goal holds for a request.
func (g Goal) Covers(r *stats.Record) bool { return g.Class == "" || g.Class == r.Class }

// String puts the class, if there is one, before the objective.
func (g Goal) String() string { return withClass(g.Class, g.Objective.String()) }

func withClass(class, objective string) string {
	if class == "" {
		return objective
	}
	return class + ": " + objective
}

// Goals lists the run's objectives, and then those of each class.
func (m *Method) Goals() (goals []Goal) {
	for _, s := range m.SLOs {
		goals = append(goals, Goal{Objective: s.Objective})
	}
	for _, class := range m.Workload {
		for _, s := range class.SLOs {
			goals = append(goals, Goal{s.Objective, class.Name})
		}
	}
	return goals
}

// Covered reports whether any objective holds for the requests of a class.
func (m *Method) Covered(class string) bool {
	return len(m.SLOs) > 0 || slices.ContainsFunc(m.Workload, func(c Class) bool { return c.Name == class && len(c.SLOs) > 0 })
}

// SetSLOs replaces all of a run's objectives, those of classes too. Its levels must then be counted again.
func (r *Run) SetSLOs(slos []SLO) {
	before := r.Method.Goals()
	r.Method.SLOs = slos
	for i := range r.Method.Workload {
		r.Method.Workload[i].SLOs = nil
	}
	// A search's answer was for the old ones, and so was the moment at which --settle stopped.
	r.Capacity = nil
	r.Method.Settle = r.Method.Settle && slices.Equal(before, r.Method.Goals())
}

// CheckSLOs returns an error if an SLO limits something that none of its requests can have.
func (m *Method) CheckSLOs() error {
	for _, goal := range m.Goals() {
		streams := m.Streams()
		if goal.Class != "" {
			streams = !m.ClassOf(goal.Class).NoStream
		}
		if goal.Metric.NeedsStream() && !streams {
			return fmt.Errorf("the SLO %q needs a streamed reply, and these come in one piece; limit e2e instead, as in \"e2e<1s@p95\"", goal)
		}
	}
	return nil
}
