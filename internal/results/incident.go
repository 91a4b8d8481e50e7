package results

import (
	"github.com/loadtest/loadtest/pkg/stats"
)

// Incident is a time in which the server did clearly worse than it did around it, under the same load.
type Incident struct {
	Kind IncidentKind `json:"kind"`
	// From and To count from the run's start, as a level's Start does.
	From stats.Time `json:"from_ms"`
	To   stats.Time `json:"to_ms"`
	// Requests counts those that failed or were delayed by it.
	Requests int `json:"requests"`
	// NormalAfter is the time from To until latency was normal again. It is nil if the level ended first.
	NormalAfter *stats.Time `json:"normal_after_ms"`
	// Delay is the time that requests waited for their first output beyond the usual until then, added up.
	Delay stats.Time `json:"delay_ms"`
}

// Recovery is how long the server took to get over a stage of higher load.
type Recovery struct {
	Stage string `json:"stage"`
	// From is when the load was back down.
	From stats.Time `json:"from_ms"`
	// NormalAfter is the time from then until latency was as before the stage. It is nil if the level ended first.
	NormalAfter *stats.Time `json:"normal_after_ms"`
}

// Trend is a slow, steady change of a latency under a constant load. Its times are in milliseconds.
type Trend struct {
	Metric string `json:"metric"`
	// Early and Late are typical of the first and the last quarter.
	Early   float64 `json:"early_ms"`
	Late    float64 `json:"late_ms"`
	PerHour float64 `json:"change_per_hour_ms"`
}

// IncidentKind says what went wrong. The manual has a row for each.
type IncidentKind string

// The kinds of incident.
const (
	IncidentOutage IncidentKind = "outage" // every request failed
	IncidentStall  IncidentKind = "stall"  // requests were waiting, and no output came
	IncidentErrors IncidentKind = "errors" // far more requests failed than usual
	IncidentSlow   IncidentKind = "slow"   // output came, but far later than usual
)

// Length is how long it lasted.
func (i Incident) Length() stats.Time { return i.To - i.From }

// IsOverBy reports whether latency was normal again by that time.
func (i Incident) IsOverBy(t stats.Time) bool {
	return i.NormalAfter != nil && i.To+*i.NormalAfter <= t
}
