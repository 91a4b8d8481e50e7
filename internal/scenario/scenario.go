// Package scenario is the one description of a test, which flags and YAML both fill.
package scenario

import (
	"errors"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// Scenario says what to measure and how.
type Scenario struct {
	Target    target.Options
	Sim       *sim.Config
	Model     string
	API       client.API
	IgnoreEOS *bool
	Timeout   time.Duration

	Concurrency []int
	Rates       []float64
	Arrivals    Arrivals
	MaxRate     float64
	Stagger     time.Duration
	Limit       Limit
	WarmUp      *Limit // nil for the default
	Grace       *time.Duration
	MaxInFlight int

	Class
	Seed uint64

	Label    string
	Notes    map[string]string
	Out      string
	NoSave   bool
	SaveText bool
}

// Class is a kind of request and the objectives that it must meet.
type Class struct {
	workload.Class
	SLOs []string
}

// Limit ends a level at whichever comes first. Zero fields are not set.
type Limit struct {
	Requests int
	Duration time.Duration
}

// New returns the defaults.
func New() *Scenario {
	return &Scenario{
		Timeout: 5 * time.Minute, Arrivals: Arrivals{kind: "poisson"}, MaxInFlight: 20_000,
		Class: Class{Class: workload.Default, SLOs: []string{}}, Seed: 1, Label: "run", Notes: map[string]string{},
	}
}

// Validate finds settings that contradict each other.
func (s *Scenario) Validate() error {
	open := len(s.Rates) > 0
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{s.Sim != nil && s.Target.URL != "", "--sim and --url both name the server; leave out one"},
		{s.NoSave && s.Out != "", "--out and --no-save contradict each other; leave out one"},
		{open && s.MaxRate > 0, "--max-rate is for closed loops; in an open loop, lower --rate"},
		{open && s.Stagger > 0, "--stagger is for closed loops; leave it out, or use --concurrency without --rate"},
		{!open && s.Arrivals.kind != "poisson", "--arrivals shapes an open loop; add a rate, as in --rate 2/s"},
		{len(s.Rates) > 1 && len(s.Concurrency) > 1, "only one of --rate and --concurrency may be a list; try --rate 1,2,4 --concurrency 8"},
		{s.Prefixes > 1 && s.PrefixTokens == 0, "--prefixes needs their length; add --prefix-tokens 1000"},
	} {
		if rule.broken {
			return errors.New(rule.text)
		}
	}
	for _, c := range s.Concurrency {
		if c > s.MaxInFlight {
			return fmt.Errorf(`--concurrency "%d" is over the limit of %d requests in flight; if memory allows, add --max-in-flight %[1]d`, c, s.MaxInFlight)
		}
	}
	return nil
}

// Loads lists the levels to run.
func (s *Scenario) Loads() (loads []results.Load) {
	if len(s.Rates) == 0 {
		workers := s.Concurrency
		if len(workers) == 0 {
			workers = []int{1, 2, 4, 8}
		}
		for _, n := range workers {
			loads = append(loads, s.ClosedLoad(n))
		}
	}
	for _, rate := range s.Rates {
		load := s.OpenLoad(rate)
		if len(s.Concurrency) == 0 {
			loads = append(loads, load)
		}
		for _, limit := range s.Concurrency {
			load.Concurrency = &limit
			loads = append(loads, load)
		}
	}
	return loads
}

// ClosedLoad is a closed loop of so many workers.
func (s *Scenario) ClosedLoad(workers int) results.Load {
	return results.Load{Mode: results.Closed, Concurrency: &workers, MaxRate: s.MaxRate}
}

// OpenLoad is an open loop at a rate.
func (s *Scenario) OpenLoad(rate float64) results.Load {
	return results.Load{Mode: results.Open, Rate: &rate, Arrivals: s.Arrivals.String()}
}

// Classes lists the kinds of request.
func (s *Scenario) Classes() []Class { return []Class{s.Class} }
