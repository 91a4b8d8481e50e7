package results

import (
	"cmp"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Sample is one reading of the server's /metrics. Nil means that the server has no such metric.
// In a long level it stands for those of the last few seconds: see [Sample.Merged].
type Sample struct {
	At      stats.Time `json:"at_ms"`
	Running float64    `json:"running"`
	Waiting float64    `json:"waiting"`
	KVUsage *float64   `json:"kv_cache_usage"`
	// PeakRunning and PeakWaiting are set if it stands for several readings.
	PeakRunning float64 `json:"peak_running,omitempty"`
	PeakWaiting float64 `json:"peak_waiting,omitempty"`
	// PrefixHits is the share of prompt tokens that came from the cache, since the level began.
	// PrefixQueries counts those tokens, or their blocks.
	PrefixHits    *float64 `json:"prefix_hit_share"`
	PrefixQueries float64  `json:"prefix_queries,omitempty"`
	// Preemptions counts the requests that it has put back in its queue, since the level began.
	Preemptions *float64 `json:"preemptions,omitempty"`
	// Generated counts the output tokens that it has made since then.
	Generated *float64 `json:"generated_tokens,omitempty"`
	// Corrupted counts the requests in which the model has given NaN since then.
	Corrupted *float64 `json:"corrupted_requests,omitempty"`
	// Acceptance is the share of draft tokens that speculative decoding kept.
	Acceptance *float64 `json:"speculative_acceptance,omitempty"`
}

// Merged stands for this sample and a later one, which has that share of their readings.
// It has the means and the peaks of the requests, the fullest KV cache, and the later time and counters.
func (s Sample) Merged(later Sample, share float64) Sample {
	both := later
	both.Running = s.Running + share*(later.Running-s.Running)
	both.Waiting = s.Waiting + share*(later.Waiting-s.Waiting)
	both.PeakRunning = max(s.Running, s.PeakRunning, later.Running, later.PeakRunning)
	both.PeakWaiting = max(s.Waiting, s.PeakWaiting, later.Waiting, later.PeakWaiting)
	both.KVUsage = higher(s.KVUsage, later.KVUsage)
	return both
}

func higher(a, b *float64) *float64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

// ServerView sums up the samples: means over the inner window if there is one, else over the level.
type ServerView struct {
	Samples    int      `json:"samples"`
	Running    float64  `json:"running"`
	Waiting    float64  `json:"waiting"`
	PeakKV     *float64 `json:"peak_kv_cache_usage"`
	Acceptance *float64 `json:"speculative_acceptance,omitempty"`
	// FreedAbandoned says whether it stopped working on the requests of users who left.
	// It is nil if the metrics do not tell.
	FreedAbandoned *bool    `json:"freed_abandoned,omitempty"`
	Preemptions    *float64 `json:"preemptions,omitempty"`
	PrefixHits     *float64 `json:"prefix_hit_share"`
}

// ServerLatency sets the server's own time for a whole request beside our E2E, over the successes that have both.
type ServerLatency struct {
	Total stats.Summary `json:"total_ms"`
	E2E   stats.Summary `json:"e2e_ms"`
}

// GPUSample is one reading of all the GPUs of the DCGM exporters. Nil means that they have no such metric.
type GPUSample struct {
	At   stats.Time `json:"at_ms"`
	GPUs int        `json:"gpus"`
	// Utilization is the mean, from 0 to 1. The rest are totals.
	Utilization *float64 `json:"utilization"`
	MemoryBytes *float64 `json:"memory_used_bytes"`
	Power       *float64 `json:"power_w"`
	Energy      *float64 `json:"energy_j"`
}

// Merged is like [Sample.Merged]. It has the mean utilization and power, the most memory, and the later energy.
func (s GPUSample) Merged(later GPUSample, share float64) GPUSample {
	mean := func(a, b *float64) *float64 {
		if a == nil || b == nil {
			return cmp.Or(a, b)
		}
		return new(*a + share*(*b-*a))
	}
	both := later
	both.Utilization, both.Power = mean(s.Utilization, later.Utilization), mean(s.Power, later.Power)
	both.MemoryBytes = higher(s.MemoryBytes, later.MemoryBytes)
	return both
}

// GPUView sums up those samples: means, but the most memory.
type GPUView struct {
	GPUs int `json:"gpus"`
	// Readings is how many times the exporter had something new during the level.
	Readings       int      `json:"readings"`
	Utilization    *float64 `json:"utilization"`
	MemoryBytes    *float64 `json:"memory_used_bytes"`
	Power          *float64 `json:"power_w"`
	JoulesPerToken *float64 `json:"joules_per_output_token"`
}

// ServerProfile is when the server's own profiler ran. Start is nil if it did not.
type ServerProfile struct {
	Start *stats.Time `json:"start_ms"`
	End   *stats.Time `json:"end_ms"`
	Error string      `json:"error,omitempty"`
}

// EngineView is what a modelled server went through.
type EngineView struct {
	// Running and Waiting are mean numbers of requests.
	Running     float64 `json:"running"`
	Waiting     float64 `json:"waiting"`
	Preemptions int     `json:"preemptions"`
	// PeakKV is the most of its KV cache that was in use, and 0 if that has no known size.
	PeakKV float64 `json:"peak_kv_cache_usage,omitempty"`
}
