package results

import (
	"math"

	"gonum.org/v1/gonum/stat"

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
}

// ServerView sums up the samples: means over the inner window if there is one, else over the level.
type ServerView struct {
	Samples    int      `json:"samples"`
	Running    float64  `json:"running"`
	Waiting    float64  `json:"waiting"`
	PeakKV     *float64 `json:"peak_kv_cache_usage"`
	PrefixHits *float64 `json:"prefix_hit_share"`
	// Noise is the standard error of Running + Waiting.
	Noise float64 `json:"-"`
}

func viewOf(samples []Sample, little stats.Little) *ServerView {
	var v ServerView
	var totals []float64
	for _, s := range samples {
		if s.KVUsage != nil && (v.PeakKV == nil || *s.KVUsage > *v.PeakKV) {
			v.PeakKV = s.KVUsage
		}
		if s.PrefixHits != nil {
			v.PrefixHits = s.PrefixHits
		}
		if w := little.Window; w == nil || s.At >= w[0] && s.At <= w[1] {
			v.Running, v.Waiting, totals = v.Running+s.Running, v.Waiting+s.Waiting, append(totals, s.Running+s.Waiting)
		}
	}
	if v.Samples = len(totals); v.Samples < 2 {
		return nil
	}
	n := float64(v.Samples)
	v.Running, v.Waiting, v.Noise = v.Running/n, v.Waiting/n, stat.StdDev(totals, nil)/math.Sqrt(n)
	return &v
}
