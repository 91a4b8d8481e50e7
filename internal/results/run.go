// Package results is the saved documents as plain data: a run, a probe, a comparison and a selftest.
//
// Their JSON keys are a promise to users, so fields are only ever added. The package judges nothing,
// counts no records and touches no files.
package results

import (
	"encoding/json"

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
	// Incidents are in the order of time. The list is nil if none were looked for, as in a prediction.
	Incidents  []Incident `json:"incidents,omitzero"`
	Recoveries []Recovery `json:"recoveries,omitempty"`
	Trend      *Trend     `json:"trend,omitempty"`
	// ServerLatency is nil unless the server timed its replies.
	ServerLatency *ServerLatency `json:"server_latency,omitempty"`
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
	// AudioHour is set in place of those, where requests make no tokens and have a sound.
	AudioHour float64 `json:"per_audio_hour,omitempty"`
}

// Group is the figures and verdicts of a set of requests.
type Group struct {
	stats.Figures
	SLOs []slo.Result `json:"slos"`
	// Assumed is the verdict on [AssumedSLO], for a level or a stage with requests that it holds for.
	Assumed *slo.Result `json:"assumed_slo,omitempty"`
}

// OnlySpeech reports whether every first output was a sound, so that TTFT says no more than first audio does.
func (g *Group) OnlySpeech() bool { return g.FirstAudio != nil && g.FirstAudio.Count == g.TTFT.Count }

// FirstOutput is the name under which its TTFT is shown.
func (g *Group) FirstOutput() string {
	if g.OnlySpeech() {
		return "First audio"
	}
	return "TTFT"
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
	// RecordedUntil is set while it goes on. Every request that fell due before then has its record.
	RecordedUntil stats.Time `json:"recorded_until_ms,omitempty"`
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
