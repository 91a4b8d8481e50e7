package results

import (
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The routers of a modelled fleet.
const (
	RoundRobin = "round-robin"
	LeastBusy  = "least-busy"
	BySession  = "session"
	ByPrefix   = "prefix"
)

// Routers lists them all.
var Routers = []string{RoundRobin, LeastBusy, BySession, ByPrefix}

// RouterRules complete "a router that …".
var RouterRules = map[string]string{
	RoundRobin: "takes the replicas in turn",
	LeastBusy:  "picks the least busy",
	"":         "picks the least busy",
	BySession:  "keeps each session on one replica",
	ByPrefix:   "picks the longest cached prefix",
}

// Plan is plan.json: the fleets that a model says would serve a day within its SLOs.
type Plan struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	Label  string `json:"label"`
	Method Method `json:"method"`

	Load     Load       `json:"load"`
	Duration stats.Time `json:"duration_ms"`
	// Requests is about how many the day has. Whole says that all were simulated, and not only some windows.
	Requests int  `json:"requests"`
	Whole    bool `json:"simulated_whole"`
	// SLOWindow is 0 if the SLOs hold in each stage.
	SLOWindow stats.Time `json:"slo_window_ms,omitempty"`
	StartTime stats.Time `json:"start_time_ms"`

	// These three are under the method's router. The last two are nil if no fixed fleet holds.
	Fixed      *Choice  `json:"fixed"`
	Scheduled  *Choice  `json:"scheduled"`
	Autoscaled *Choice  `json:"autoscaled"`
	Routers    []Choice `json:"routers"`
	Divided    *Divided `json:"divided,omitempty"`

	Windows []Window `json:"windows"`
	// Rates is the day's load, in equal parts of its duration.
	Rates []float64 `json:"requests_per_s"`
	// Objective is the SLO whose latency each choice gives for the windows. It is nil if none limits a latency.
	Objective *SLO `json:"latency_slo,omitempty"`
	// Attainment has fixed fleets of several sizes, each in the worst of the windows that decide.
	Attainment []Attained `json:"attainment"`

	// Unjudged says why an SLO could not be judged, if one could not.
	Unjudged string `json:"unjudged,omitempty"`
	// Marginal says that no fleet would hold on a server that is slower by the fit's error.
	Marginal bool      `json:"marginal,omitempty"`
	Warnings []Warning `json:"warnings"`
	Answer   *Answer   `json:"answer,omitempty"`
}

// Choice is one way to serve the day.
type Choice struct {
	Router string `json:"router"`
	// Replicas is the most at any time. It is nil if no number of them holds, and then only Worst is set.
	Replicas *int `json:"replicas"`
	// IfOneLost is the fixed fleet that still holds without one of its replicas.
	IfOneLost int `json:"replicas_if_one_lost,omitempty"`
	// Range is what Replicas would be on other models that fit about as well.
	Range [2]int `json:"replicas_range,omitzero"`
	// MinReplicas is the fewest at any time. Of an autoscaler, these three are its settings.
	MinReplicas int     `json:"min_replicas,omitempty"`
	MaxReplicas int     `json:"max_replicas,omitempty"`
	Target      float64 `json:"target,omitempty"`
	// SpareOnly says that no autoscaler that holds is worth having, since the load rises faster than replicas start.
	SpareOnly bool `json:"spare_only,omitempty"`
	// TooLate is the window that a cheaper autoscaler misses.
	TooLate *Window `json:"cheaper_misses,omitempty"`

	ReplicaHours *float64 `json:"replica_hours"`
	Cost         *float64 `json:"cost"`
	Worst        Attained `json:"worst_window"`

	Steps []Step `json:"steps,omitempty"`
	// Latencies has one for each of the plan's windows, or nil where it is not known.
	Latencies []*float64 `json:"latency_ms,omitempty"`
}

// Step is a number of replicas, from a time on.
type Step struct {
	At       stats.Time `json:"at_ms"`
	Replicas int        `json:"replicas"`
}

// Window is a stretch of the day.
type Window struct {
	// Stage names the one that it is in, if the day has stages.
	Stage string `json:"stage,omitempty"`
	Stretch
}

// String is its stage, or its span as --window takes one.
func (w Window) String() string {
	if w.Stage != "" {
		return w.Stage
	}
	return human.Duration(time.Duration(w.From)) + ".." + human.Duration(time.Duration(w.To))
}

// Attained is how a fleet did in a window, against the objective that it came nearest to missing.
type Attained struct {
	Window
	Replicas  int    `json:"replicas"`
	Objective string `json:"objective"`
	// Attainment is the share of the requests within its limit, and Latency is that at its percentile.
	Attainment *float64 `json:"attainment"`
	Latency    *float64 `json:"latency_ms"`
	Met        bool     `json:"met"`
	// Backlog says that it counts as missed since the fleet hardly keeps up, so that a queue would go on growing.
	Backlog bool `json:"backlog,omitempty"`
}

// Divided is what a fleet's size is held against.
type Divided struct {
	// Replicas is the load, divided by the capacity of one replica alone.
	Replicas float64 `json:"replicas"`
	// These are the shares of the prompts' tokens that were cached.
	CachedAlone   float64 `json:"cached_share_alone"`
	CachedInFleet float64 `json:"cached_share_in_fleet"`
	// Brief says that the load is that of a short stage, and the capacity that of a steady one.
	Brief bool `json:"brief,omitempty"`
}
