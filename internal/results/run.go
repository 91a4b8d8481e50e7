// Package results is the saved documents as plain data: a run, a probe, a comparison and a selftest.
//
// Their JSON keys are a promise to users, so fields are only ever added. The package judges nothing,
// counts no records and touches no files.
package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Run is run.json.
type Run struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	Label  string `json:"label"`
	// Interrupted is true on disk until the run has ended, so that a killed run says so.
	Interrupted bool `json:"interrupted"`
	// InProgress is never saved. A reader sets it if the run is still going.
	InProgress bool `json:"in_progress,omitempty"`
	// Partial marks a merged run that lacks some shards.
	Partial bool `json:"partial,omitempty"`
	// Error says why the run could not go on.
	Error    string    `json:"error,omitempty"`
	Method   Method    `json:"method"`
	Levels   []*Level  `json:"levels"`
	Capacity *Capacity `json:"capacity,omitempty"`
	// Answer is the judge's, for those who read the JSON. It is made again whenever the run is opened.
	Answer *Answer `json:"answer,omitempty"`
}

// Method is how a run was measured.
type Method struct {
	URL string `json:"url"`
	// Replicas are the servers of --urls, which a record's replica counts from 1.
	Replicas     []string          `json:"replicas,omitempty"`
	API          string            `json:"api"`
	Model        string            `json:"model"`
	Simulated    bool              `json:"simulated"`
	Predicted    bool              `json:"predicted"`
	Seed         uint64            `json:"seed"`
	StartedAt    time.Time         `json:"started_at"`
	Command      string            `json:"command"`
	Version      string            `json:"version"`
	Server       Server            `json:"server"`
	Workload     []Class           `json:"workload"`
	Conversation *Conversation     `json:"conversation,omitempty"`
	ExtraBody    json.RawMessage   `json:"extra_body,omitempty"`
	IgnoreEOS    bool              `json:"ignore_eos"`
	SLOs         []SLO             `json:"slos"`
	Notes        map[string]string `json:"notes"`
	CostPerHour  float64           `json:"cost_per_hour,omitempty"`
	Chain        int               `json:"chain,omitempty"`
	Settle       bool              `json:"settle,omitempty"`
	Shard        *Shard            `json:"shard,omitempty"`
	Merged       *Merged           `json:"merged,omitempty"`
	// Setup is the load and the workload, for holding against another run's.
	Setup Setup `json:"setup,omitempty"`
	// Prediction is set if the run is predicted, and so no request was sent.
	Prediction *Prediction `json:"prediction,omitempty"`
	// Variant has the values that a sweep gave this run.
	Variant map[string]string `json:"variant,omitempty"`
	// MinTime is --min-time, if it was given.
	MinTime *stats.Time `json:"min_time_ms,omitempty"`
	// Repetition counts from 1, among the runs of --repeat.
	Repetition int `json:"repetition,omitempty"`
	// PairID is shared by the two runs that compare --vs measured in alternation.
	PairID string `json:"pair_id,omitempty"`
	// WarmUpCut says that --start-at came before the warm-up had ended.
	WarmUpCut bool `json:"warm_up_cut,omitempty"`
	// WarmUpFailures is set if some of the warm-up's requests failed.
	WarmUpFailures *WarmUpFailures `json:"warm_up_failures,omitempty"`
	// FileWarnings are about the data sets or the trace. Each level repeats them.
	FileWarnings []Warning `json:"file_warnings,omitempty"`
	// MetricsURL is set if the user named one.
	MetricsURL string `json:"metrics_url,omitempty"`
	// SilentMetrics are those of several that gave nothing, and were left out.
	SilentMetrics []string `json:"silent_metrics_urls,omitempty"`
	// WarmITL is the ITL of the warm-up's lone requests.
	WarmITL float64 `json:"warm_itl_ms,omitempty"`
	// WarmLoad is the least time that the server reported for loading in the warm-up, which is 0 on most.
	WarmLoad *float64 `json:"warm_load_ms,omitempty"`
	// Check says that the load had questions, and Questions is what the idle server made of the first ones.
	Check     bool     `json:"check,omitempty"`
	Questions *Replies `json:"idle_questions,omitempty"`
	// WarmReplies are the brief ones of the default warm-up. IdleReplies are those of a longer one with one user.
	WarmReplies *Replies `json:"warm_up_replies,omitempty"`
	IdleReplies *Replies `json:"idle_replies,omitempty"`
	// PrefixCache says that the server is known to have one.
	PrefixCache bool `json:"prefix_cache,omitempty"`
	// NaturalLength says that replies were meant to end by themselves.
	NaturalLength bool `json:"natural_length,omitempty"`
	// Calibrated says that prompt lengths were set by the server's own counts.
	Calibrated     bool `json:"calibrated"`
	TemplateTokens int  `json:"template_tokens"`
}

// DefaultMinTime is the default of --min-time.
const DefaultMinTime = 30 * time.Second

// LeastTime is the shortest level that a verdict should rest on.
func (m *Method) LeastTime() time.Duration {
	if m.MinTime == nil {
		return DefaultMinTime
	}
	return time.Duration(*m.MinTime)
}

// WarmUpFailures counts the failures among the requests that are in no figure.
type WarmUpFailures struct {
	Failed int `json:"failed"`
	Sent   int `json:"sent"`
	// Kind and Example are those of the commonest error.
	Kind    string `json:"kind"`
	Example string `json:"example"`
}

// Server is what the server told of itself.
type Server struct {
	Kind         string `json:"kind"`
	Version      string `json:"version,omitempty"`
	Quantization string `json:"quantization,omitempty"`
	Context      int    `json:"context,omitempty"`
	Slots        int    `json:"slots,omitempty"`
	// AnyModel says that the model is not on the server's list, and that a made-up name worked too.
	AnyModel bool `json:"any_model,omitempty"`
}

// The modes of load.
const (
	Closed = "closed"
	Open   = "open"
)

// Load is what a level asked for.
type Load struct {
	Mode string `json:"mode"`
	// Concurrency is the workers of a closed loop, or the cap of an open one.
	Concurrency *int     `json:"concurrency"`
	Rate        *float64 `json:"rate"`
	Arrivals    string   `json:"arrivals,omitempty"`
	MaxRate     float64  `json:"max_rate,omitempty"`
	// An open loop has a Rate, Stages or a Trace. A closed one has a Trace if its users play that trace's sessions.
	Stages []Stage `json:"stages,omitempty"`
	Trace  *Trace  `json:"trace,omitempty"`
	// Replicas is set in a prediction for a list of them.
	Replicas int `json:"replicas,omitempty"`
}

// Stage is a stretch of an open loop, whose rate moves evenly from Rate to EndRate.
type Stage struct {
	Name     string     `json:"name"`
	Duration stats.Time `json:"duration_ms"`
	Rate     float64    `json:"rate"`
	EndRate  float64    `json:"end_rate"`
	// SLOs, unless nil, take the place of the run's and its classes'. An empty list leaves the stage unjudged.
	SLOs []SLO `json:"slos,omitzero"`
}

// Trace is how a trace was replayed.
type Trace struct {
	Speed   float64    `json:"speed"`
	From    stats.Time `json:"from_ms"`
	To      stats.Time `json:"to_ms,omitempty"`
	TooLong string     `json:"too_long"`
	// Scale multiplies its sessions. In place of that, Sessions are kept alive at any time.
	Scale    float64    `json:"scale,omitempty"`
	Sessions int        `json:"sessions,omitempty"`
	MaxPause stats.Time `json:"max_pause_ms,omitempty"`
	Shrink   float64    `json:"shrink,omitempty"`
}

// HasOwnEnd reports whether the load changes over time, and ends by itself.
func (l Load) HasOwnEnd() bool { return l.Stages != nil || l.Trace != nil && l.Trace.Sessions == 0 }

// Sessions counts those of a level that had a request, and those that ran to their end with no failure.
type Sessions struct {
	Started  int `json:"started"`
	Finished int `json:"finished"`
	// HeldTokens is the mean size of the histories of all that were alive, with what they share counted once.
	HeldTokens *float64 `json:"held_tokens"`
}

// Level is one load and its results.
type Level struct {
	Load Load `json:"load"`
	// Block counts from 1, where compare --vs cut each load into blocks.
	Block int `json:"block,omitempty"`
	Derived
	// Ranges are those of a predicted level.
	Ranges map[Figure]Range `json:"ranges,omitempty"`
	// Extrapolated says what a predicted level asks of the server that its fit never saw.
	Extrapolated string    `json:"extrapolated,omitempty"`
	Diagnosis    Diagnosis `json:"diagnosis"`
	Warnings     []Warning `json:"warnings"`
	Observed
}

// Derived is all that follows from a level's records.
type Derived struct {
	Group
	Lengths  Lengths   `json:"lengths"`
	Sessions *Sessions `json:"sessions,omitempty"`
	// Quality is nil if no reply was looked at.
	Quality *Quality `json:"quality,omitempty"`
	Cost    *Cost    `json:"cost,omitempty"`
	Classes []Part   `json:"classes,omitempty"`
	Stages  []Part   `json:"stages,omitempty"`
	// Servers are those of --urls, and Models those of --row-models.
	Servers []Part      `json:"servers,omitempty"`
	Models  []Part      `json:"models,omitempty"`
	Turns   []Turn      `json:"turns,omitempty"`
	Server  *ServerView `json:"server,omitempty"`
	GPU     *GPUView    `json:"gpu,omitempty"`
}

// Part is the share of a level that belongs to one class, stage, server or model.
type Part struct {
	Name string `json:"name"`
	Group
}

// Turn is the figures of one turn of the conversations.
type Turn struct {
	// Turn counts from 1. Turn MaxTurn stands for all later ones too.
	Turn         int           `json:"turn"`
	TTFT         stats.Summary `json:"ttft_ms"`
	PromptTokens *float64      `json:"mean_prompt_tokens"`
	CachedShare  *float64      `json:"cached_share"`
}

// MaxTurn bounds the turns that are told apart.
const MaxTurn = 20

// Cost is the price of a million tokens at the level's throughput, in the currency of Method.CostPerHour.
type Cost struct {
	Output float64  `json:"per_million_output_tokens,omitempty"`
	Total  *float64 `json:"per_million_tokens"` // prompt and output together
}

// Group is the figures and verdicts of a set of requests.
type Group struct {
	stats.Figures
	SLOs []slo.Result `json:"slos"`
	// Assumed is the verdict on [AssumedSLO], for a level or a stage with requests that it holds for.
	Assumed *slo.Result `json:"assumed_slo,omitempty"`
}

// Observed is what only the run itself could see.
type Observed struct {
	Start stats.Time `json:"start_ms"`
	// Stagger is the time over which a closed loop's users started, if it was set.
	Stagger stats.Time `json:"stagger_ms,omitempty"`
	// Late is how long after --start-at the level began; in a merged run, the longest.
	Late stats.Time `json:"late_ms,omitempty"`
	// Stopped is why sending ended; empty while it goes on.
	Stopped      string `json:"stopped"`
	PeakInFlight int    `json:"peak_in_flight"`
	// Skipped counts rows of a file that were not sent: too long for the context, or with nothing to send.
	Skipped int `json:"rows_skipped"`
	// Stall is how late this process was for a timer that it set every 10 ms; in a merged run, the worst shard's.
	Stall      stats.Summary `json:"client_stall_ms"`
	Samples    []Sample      `json:"server_series,omitempty"`
	GPUSamples []GPUSample   `json:"gpu_series,omitempty"`
	// Recheck counts the replies to those of the level's requests that were then sent again, one at a time.
	Recheck *Replies `json:"recheck,omitempty"`
	// Engine is what a model knows of its own state in a predicted level.
	Engine *EngineView `json:"engine,omitempty"`
	// Sampled is set if a predicted load was too long to simulate. The level's counts are then those of a part of it.
	Sampled *Sampled `json:"sampled,omitempty"`
	// Disturbed says that the server's own profiler ran, and slowed it.
	Disturbed     bool           `json:"disturbed,omitempty"`
	ServerProfile *ServerProfile `json:"server_profile,omitempty"`
	// GaugesLag says that the server refreshes the counts in Samples only now and then.
	GaugesLag bool `json:"server_gauges_lag,omitempty"`
	// Gaps is a stats.Histogram, kept encoded because that is far smaller.
	Gaps json.RawMessage `json:"gap_histogram"`
}

// Sampled is the whole of a load, of which a level has a part.
type Sampled struct {
	Requests int        `json:"whole_requests"`
	Duration stats.Time `json:"whole_duration_ms"`
	// Busiest is the part of a trace. Of any other load, the long stages were shortened.
	Busiest *Stretch `json:"busiest,omitempty"`
	// Saturated says that the servers hardly get through one of those, so that a backlog would grow in its full time.
	Saturated bool `json:"saturated,omitempty"`
}

// The reasons for a level to stop sending.
const (
	StoppedRequests    = "requests"
	StoppedDuration    = "duration"
	StoppedTraceEnd    = "trace_end"
	StoppedSettled     = "settled"
	StoppedBudget      = "budget"
	StoppedInterrupted = "interrupted"
	StoppedFailing     = "failing"
	StoppedInFlight    = "max_in_flight"
	StoppedResources   = "client_resources"
	StoppedInput       = "bad_input"
)

// Failures counts the requests that failed with that kind of error.
func (g *Group) Failures(kind string) int {
	for _, e := range g.Errors {
		if e.Kind == kind {
			return e.Count
		}
	}
	return 0
}

// UsersStalled reports whether half of a closed loop's users, or more, ended on a stalled request.
// A stuck user sends no more, so the share of failed requests cannot show a server that has stopped.
func (l *Level) UsersStalled() bool {
	return l.Load.Mode == Closed && l.Load.Concurrency != nil && 2*l.Failures(stats.KindStalled) >= *l.Load.Concurrency
}

// Warned reports whether the level has a warning with that code.
func (l *Level) Warned(code WarningCode) bool { return HasWarning(l.Warnings, code) }

// Lengths sets what was asked against what was obtained, over successful requests.
type Lengths struct {
	Prompt      Length   `json:"prompt"`
	Output      Length   `json:"output"`
	CachedShare *float64 `json:"cached_share"`
	// ReusableShare is what a prefix cache would have held if it never evicted anything.
	ReusableShare *float64 `json:"reusable_share"`
	// Clipped counts the requests, successful or not, that were shortened to fit the context.
	Clipped int `json:"clipped"`
}

// Length is in tokens. Asked is a mean.
type Length struct {
	Asked *float64 `json:"asked"`
	Mean  *float64 `json:"mean"`
	Min   *int     `json:"min"`
	Max   *int     `json:"max"`
}

// String names the load for people.
func (l Load) String() string {
	if replicas := l.Replicas; replicas > 0 {
		l.Replicas = 0
		return l.String() + " on " + human.Counted(replicas, "replica")
	}
	var text string
	switch {
	case l.Rate != nil:
		text = fmt.Sprintf("rate %.6g/s", *l.Rate)
	case l.Trace != nil && l.Trace.Sessions > 0:
		return human.Counted(l.Trace.Sessions, "session")
	case l.Trace != nil && l.Trace.Scale > 0:
		text = fmt.Sprintf("%.6g times the trace", l.Trace.Scale)
		text += human.When(l.Trace.Speed != 1, " at speed %v", l.Trace.Speed)
	case l.Trace != nil:
		text = fmt.Sprintf("trace at speed %v", l.Trace.Speed)
	case l.Stages != nil:
		text = "staged load"
	case l.Concurrency != nil:
		return fmt.Sprintf("concurrency %d", *l.Concurrency)
	}
	if l.Concurrency != nil {
		text += fmt.Sprintf(", cap %d", *l.Concurrency)
	}
	return text
}

// Same reports whether two loads ask for the same amount, whatever the pattern of their arrivals.
func (l Load) Same(other Load) bool {
	amount := func(l Load) Load {
		a := Load{Rate: l.Rate, Concurrency: l.Concurrency, Replicas: l.Replicas}
		if l.Trace != nil {
			a.Trace = &Trace{Speed: l.Trace.Speed, Scale: cmp.Or(l.Trace.Scale, 1)}
		}
		if l.Stages != nil {
			a.Stages = []Stage{}
		}
		return a
	}
	return reflect.DeepEqual(amount(l), amount(other))
}

// Amount is a load's rate, scale or users, or 0 if it has none of those.
func (l Load) Amount() float64 {
	switch {
	case l.Rate != nil:
		return *l.Rate
	case l.Trace != nil && l.Trace.Scale > 0:
		return l.Trace.Scale
	case l.Concurrency != nil:
		return float64(*l.Concurrency)
	}
	return 0
}

// AmountName words that amount, for any load but a rate.
func (l Load) AmountName() string {
	switch {
	case l.Trace != nil && l.Trace.Scale > 0:
		return human.Number(l.Trace.Scale) + " times the trace"
	case l.Trace != nil && l.Trace.Sessions > 0:
		return human.Counted(l.Trace.Sessions, "session")
	case l.Mode == Open:
		return "a cap of " + human.Count(int(l.Amount()))
	}
	return human.Counted(int(l.Amount()), "user")
}
