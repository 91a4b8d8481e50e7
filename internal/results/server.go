package results

import (
	"github.com/loadtest/loadtest/pkg/stats"
)

// Sample is one reading of the server's /metrics. Nil means that the server has no such metric.
type Sample struct {
	At      stats.Time `json:"at_ms"`
	Running float64    `json:"running"`
	Waiting float64    `json:"waiting"`
	KVUsage *float64   `json:"kv_cache_usage"`
	// PrefixHits is the share of prompt tokens that came from the cache, since the level began.
	PrefixHits *float64 `json:"prefix_hit_share"`
	// Preemptions counts the requests that it has put back in its queue, since the level began.
	Preemptions *float64 `json:"preemptions,omitempty"`
	// Generated counts the output tokens that it has made since then.
	Generated *float64 `json:"generated_tokens,omitempty"`
	// Acceptance is the share of draft tokens that speculative decoding kept.
	Acceptance *float64 `json:"speculative_acceptance,omitempty"`
}

// ServerView sums up the samples: means over the inner window if there is one, else over the level.
type ServerView struct {
	Samples    int      `json:"samples"`
	Running    float64  `json:"running"`
	Waiting    float64  `json:"waiting"`
	PeakKV     *float64 `json:"peak_kv_cache_usage"`
	Acceptance *float64 `json:"speculative_acceptance,omitempty"`
	// FreedAbandoned says whether it stopped working on the requests of users who left. It is nil if the metrics do not tell.
	FreedAbandoned *bool    `json:"freed_abandoned,omitempty"`
	Preemptions    *float64 `json:"preemptions,omitempty"`
	PrefixHits     *float64 `json:"prefix_hit_share"`
}
