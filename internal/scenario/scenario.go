// Package scenario is the one description of a test, which flags and YAML both fill.
//
// It finds settings that contradict each other. It opens no data set and contacts no server.
package scenario

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/signin"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/schema"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Scenario says what to measure and how.
type Scenario struct {
	Target target.Options
	// URLs replace Target.URL, with replicas that take the arrivals in turn.
	URLs   []string
	versus *versus
	// SessionHeader, if set, carries each conversation's id.
	SessionHeader string
	// Sim is a preset of the simulator, with any settings; empty for a real server.
	Sim       string
	Model     string
	API       client.API
	IgnoreEOS *bool
	Timeout   time.Duration
	// MetricsURLs are as they were given, and may be just "off".
	MetricsURLs []string
	// ServerProfile is how long the server's own profiler runs in the last level.
	ServerProfile time.Duration

	Concurrency []int
	Rates       []float64
	Stages      []results.Stage
	Trace       workload.Trace
	// Scales and Sessions list the levels of a trace.
	Scales   []float64
	Sessions []int
	// Replicas lists the fleets of a prediction.
	Replicas    []int
	Context     int
	Arrivals    Arrivals
	MaxRate     float64
	Stagger     time.Duration
	Limit       Limit
	WarmUp      *Limit // nil for the default
	Grace       *time.Duration
	MaxInFlight int
	MaxOutage   time.Duration // 0 for the default
	Settle      bool
	Check       bool
	MinTime     *time.Duration // nil for the default
	// Searching says that a capacity search chooses the loads.
	Searching bool
	Shard     *Shard
	StartAt   time.Time

	// Class describes all requests, unless there is a Mix. Its SLOs hold for all of them either way.
	Class
	Mix         []Class
	Seed        uint64
	CostPerHour float64
	Chain       int

	// Repeat is the number of runs to make, and Repetition is which of them this is, from 1; both are 0 for one.
	Repeat, Repetition int

	// SentBefore says that the server has just been sent the same files.
	SentBefore bool
	// Salt, if set, makes the prompts those of the run that has it.
	Salt uint64
	// Sweep is set if the scenario may have variants, and Variant has the values of the one that this is.
	Sweep   *Sweep
	Variant map[string]string

	Label    string
	Notes    map[string]string
	Out      string
	NoSave   bool
	SaveText bool

	// file names the one that it was loaded from, if any.
	file string
}

// Class is a kind of request and the objectives that it must meet.
type Class struct {
	workload.Class
	SLOs     []results.SLO
	NoStream bool
	// Validator checks replies against the class's Schema.
	Validator *schema.Validator
	Endpoint  Endpoint

	// keys has the line of each key that the file gives the class, or gives at its top.
	keys map[string]int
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
		Target: target.Options{Keyring: new(signin.Keyring)},
		Trace:  workload.Trace{Speed: 1, TooLong: workload.Clip},
		Class:  Class{Class: workload.Default, SLOs: []results.SLO{}}, Seed: 1,
		Label: "run", Notes: map[string]string{},
	}
}

const (
	mostRepeats = 100
	mostURLs    = 64
)

type rule struct {
	broken bool
	text   string
}

// Open reports whether the load is an open loop.
func (s *Scenario) Open() bool {
	return len(s.Rates) > 0 || len(s.Stages) > 0 || s.Trace.Path != "" && s.Sessions == nil
}

// HasLoad reports whether the user named one.
func (s *Scenario) HasLoad() bool { return s.Open() || s.Concurrency != nil || s.Sessions != nil }

// MostUsers is this process's share of the highest --concurrency or --sessions.
func (s *Scenario) MostUsers() int {
	return s.Share().Of(slices.Max(slices.Concat([]int{0}, s.Concurrency, s.Sessions)))
}

// HasSLOs reports whether there is anything to judge.
func (s *Scenario) HasSLOs() bool {
	staged := slices.ContainsFunc(s.Stages, func(stage results.Stage) bool { return len(stage.SLOs) > 0 })
	return len(s.SLOs) > 0 || staged || slices.ContainsFunc(s.Mix, func(c Class) bool { return len(c.SLOs) > 0 })
}

// Checks reports whether replies must be held against known answers. A limit on wrong ones asks for that too.
func (s *Scenario) Checks() bool {
	all := slices.Clone(s.SLOs)
	for _, stage := range s.Stages {
		all = append(all, stage.SLOs...)
	}
	for _, c := range s.Mix {
		all = append(all, c.SLOs...)
	}
	return s.Check || slices.ContainsFunc(all, func(o results.SLO) bool { return o.Metric == slo.Wrong })
}

// Expects reports whether a file's own answers are checked.
func (s *Scenario) Expects() bool {
	return slices.ContainsFunc(s.Classes(), func(c Class) bool { return c.File.Map.Expects() })
}

// Validate finds settings that contradict each other.
func (s *Scenario) Validate() error {
	traced := s.Trace.Path != ""
	rules := []rule{
		{s.Sim != "" && s.Target.URL != "", "--sim and --url both name the server; leave out one"},
		{s.URLs != nil && s.Sim+s.Target.URL != "", "--urls names the servers; leave out --url and --sim"},
		{len(s.URLs) > mostURLs,
			fmt.Sprintf("--urls is over the limit of %d servers; name their router instead", mostURLs)},
		{len(s.MetricsURLs) > 1 && slices.Contains(s.MetricsURLs, "off"),
			"--metrics-url off contradicts the others; leave out one"},
		{s.ServerProfile > 0 && (s.Searching || s.URLs != nil || s.Shard != nil),
			"--server-profile is for one client, one server and a load of your own; leave it out, or name that load"},
		{s.NoSave && s.Out != "", "--out and --no-save contradict each other; leave out one"},
		{s.Open() && !s.Searching && s.MaxRate > 0, "--max-rate is for closed loops; in an open loop, lower --rate"},
		{s.Open() && s.Stagger > 0, "--stagger is for closed loops; leave it out, or use --concurrency without --rate"},
		{len(s.Rates)+len(s.Stages) == 0 && !s.Searching && s.Arrivals.kind != "poisson",
			"--arrivals shapes an open loop; add a rate, as in --rate 2/s"},
		{len(s.Rates) > 1 && len(s.Concurrency) > 1,
			"only one of --rate and --concurrency may be a list; try --rate 1,2,4 --concurrency 8"},
		{len(s.Rates) > 0 && len(s.Stages) > 0, "rate and stages both set the load; leave out one"},
		{traced && len(s.Rates)+len(s.Stages) > 0,
			"a trace has its own times; leave out the rate, and scale it with --scale 2"},
		{traced && (s.Dataset != "" || s.Mix != nil || s.Turns != nil || s.PrefixTokens > 0 || s.Prompt != nil),
			"a trace has its own requests; leave out --dataset, --prompt-tokens, --prefix-tokens, --turns and classes"},
		{s.Settle && !s.HasSLOs(), `--settle waits for a verdict; add an SLO, as in --slo "ttft<200ms@p95"`},
		{s.Settle && (traced && s.Sessions == nil || s.Stages != nil),
			"--settle needs a steady load; use --rate, --concurrency or --sessions"},
		{s.Repeat > 1 && !s.StartAt.IsZero(), "--repeat cannot use --start-at or --shard, " +
			"since only the first run has a set start; start each run by itself"},
		{s.Repeat > mostRepeats, fmt.Sprintf("--repeat is over the limit of %d runs; try 5", mostRepeats)},
		{!traced && (s.Trace != New().Trace || s.Scales != nil || s.Sessions != nil),
			"--speed, --scale, --sessions, --window, --max-pause, --shrink and --too-long are for a trace; " +
				"add --trace FILE"},
		{s.Scales != nil && s.Sessions != nil, "--scale and --sessions both set a trace's load; leave out one"},
		{s.Sessions != nil && s.Concurrency != nil, "--sessions is the number of users of a trace; " +
			"leave out --concurrency"},
		{len(s.Scales) > 1 && len(s.Concurrency) > 1,
			"only one of --scale and --concurrency may be a list; try --scale 1,2,4 --concurrency 8"},
		{s.MostUsers() > s.MaxInFlight,
			fmt.Sprintf("so many users are over the limit of %d requests in flight; "+
				"if memory allows, raise --max-in-flight", s.MaxInFlight)},
	}
	for _, c := range s.Classes() {
		rules = append(rules,
			rule{c.Prefixes > 1 && c.PrefixTokens == 0, "--prefixes needs their length; add --prefix-tokens 1000"},
			rule{c.Think != nil && c.Turns == nil && c.Dataset == "" && s.Mix == nil,
				"--think-time is the pause between turns; add --turns 4"},
			rule{c.Column != "" && c.Dataset == "" && !traced, "--column names a field of a file; add --dataset FILE"})
	}
	for _, r := range slices.Concat(s.shardRules(), rules, s.fileRules()) {
		if r.broken {
			return errors.New(r.text)
		}
	}
	return nil
}

// Loads lists the levels to run.
func (s *Scenario) Loads() []results.Load {
	loads := s.loadsOfOneFleet()
	if len(s.Replicas) <= 1 {
		return loads
	}
	var each []results.Load
	for _, replicas := range s.Replicas {
		for _, load := range loads {
			load.Replicas = replicas
			each = append(each, load)
		}
	}
	return each
}

func (s *Scenario) loadsOfOneFleet() (loads []results.Load) {
	var open []results.Load
	switch {
	case s.Sessions != nil:
		for _, n := range s.Sessions {
			loads = append(loads, s.LoadOf(float64(n), true))
		}
	case s.Scales != nil:
		for _, scale := range s.Scales {
			open = append(open, s.LoadOf(scale, false))
		}
	case s.Trace.Path != "":
		open = append(open, s.LoadOf(0, false))
	case len(s.Stages) > 0:
		open = append(open, results.Load{Mode: results.Open, Stages: s.Stages, Arrivals: s.Arrivals.String()})
	case len(s.Rates) == 0:
		workers := s.Concurrency
		if len(workers) == 0 {
			workers = []int{1, 2, 4, 8}
		}
		for _, n := range workers {
			loads = append(loads, s.ClosedLoad(n))
		}
	}
	for _, rate := range s.Rates {
		open = append(open, s.OpenLoad(rate))
	}
	for _, load := range open {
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

// LoadOf is a number of users or a rate. Of a trace, it is a number of sessions or a scale.
func (s *Scenario) LoadOf(amount float64, closed bool) results.Load {
	load := s.OpenLoad(amount)
	if closed {
		load = s.ClosedLoad(int(amount))
	}
	t := s.Trace
	if t.Path == "" {
		return load
	}
	load.Trace = &results.Trace{
		Speed: t.Speed, From: stats.Time(t.From), To: stats.Time(t.To), TooLong: t.TooLong,
		MaxPause: stats.Time(t.MaxPause), Shrink: t.Shrink,
	}
	if closed {
		load.Trace.Sessions = int(amount)
	} else {
		load.Rate, load.Arrivals, load.Trace.Scale = nil, "", amount
	}
	return load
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
func (s *Scenario) Classes() []Class {
	if s.Mix != nil {
		return s.Mix
	}
	only := s.Class
	only.SLOs = nil // they are the run's
	return []Class{only}
}

// Repetitions lists the runs to make. Those of --repeat are saved in numbered folders under --out.
func (s *Scenario) Repetitions() (all []*Scenario) {
	if s.Repeat <= 1 || s.Repeat > mostRepeats { // Validate refuses the latter
		return []*Scenario{s}
	}
	for n := 1; n <= s.Repeat; n++ {
		each := *s
		each.Repetition = n
		if s.Out != "" {
			each.Out = filepath.Join(s.Out, strconv.Itoa(n))
		}
		all = append(all, &each)
	}
	return all
}
