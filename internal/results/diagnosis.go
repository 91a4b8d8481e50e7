package results

// Diagnosis says what sets a level's latency.
type Diagnosis struct {
	Cause    Cause  `json:"cause"`
	Evidence string `json:"evidence"`
	// Streams is the most that decoded at once. If others were waiting meanwhile, it is also Slots.
	Streams int  `json:"streams"`
	Slots   *int `json:"slots"`
	// Knee marks the level of a sweep beyond which latency rises faster than throughput.
	Knee       bool     `json:"knee"`
	Arithmetic []string `json:"arithmetic,omitempty"`
	// Pause is the longest that the server stood still, where neither a queue nor other prompts explain it.
	Pause float64 `json:"pause_ms,omitempty"`
	// Backlog says, of a staged load, in which stage one built up, and whether it cleared.
	Backlog string `json:"backlog,omitempty"`
}

// Cause is what a diagnosis names. The manual has a row for each.
type Cause string

// The causes.
const (
	CauseClient     Cause = "client"
	CauseStalls     Cause = "stalls"
	CauseErrors     Cause = "errors"
	CauseBadReplies Cause = "bad_replies"
	CausePreemption Cause = "preemption"
	CauseEviction   Cause = "cache_eviction"
	CauseQueueing   Cause = "queueing"
	CauseUneven     Cause = "uneven"
	CauseBatching   Cause = "batching"
	CausePrefill    Cause = "prefill"
	CauseColdStart  Cause = "cold_start"
	CauseNone       Cause = "none"
	CauseUnknown    Cause = "unknown"
)

var causeTitles = map[Cause]string{
	CauseClient:     "Limited client.",
	CauseStalls:     "Stalls.",
	CauseErrors:     "Errors.",
	CauseBadReplies: "Bad replies.",
	CausePreemption: "Preemption.",
	CauseEviction:   "Cache eviction.",
	CauseQueueing:   "Queueing.",
	CauseUneven:     "Uneven speeds.",
	CauseBatching:   "Batching.",
	CausePrefill:    "Long prefill.",
	CauseColdStart:  "Cold start.",
	CauseNone:       "No bottleneck.",
	CauseUnknown:    "Unclear.",
}

// Title goes before the evidence. It is empty for a cause that only another release knows.
func (c Cause) Title() string { return causeTitles[c] }
