// Package told reads the limits that an engine tells of itself, whether it is asked now or a result file quotes it.
// A limit that it does not tell has no basis.
package told

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/results"
)

// Limit is a size that a server told, unless no server could mean it.
func Limit(value int) results.Limit {
	const most = 1 << 40
	if value <= 0 || value > most {
		return results.Limit{}
	}
	return results.Limit{Value: value, Basis: results.Told}
}

func toggle(on bool) results.Limit {
	if on {
		return Limit(1)
	}
	return results.Limit{Basis: results.Told}
}

// VLLM reads the labels of the metric vllm:cache_config_info.
func VLLM(labels map[string]string) (l results.Limits) {
	number := func(label string) int {
		n, _ := strconv.Atoi(labels[label]) // it may be "None"
		return n
	}
	stated, inBlocks := number("kv_cache_size_tokens"), number("num_gpu_blocks")*number("block_size")
	// The two differ where some layers keep only a window or a state. What fits then depends on the requests' lengths.
	const rounding = 0.02
	if stated == 0 || inBlocks == 0 || math.Abs(float64(stated-inBlocks)) <= rounding*float64(inBlocks) {
		l.KVTokens = Limit(cmp.Or(stated, inBlocks))
	}
	if caches, err := strconv.ParseBool(strings.ToLower(labels["enable_prefix_caching"])); err == nil {
		l.PrefixCache = toggle(caches)
	}
	return l
}

// SGLang reads the reply of /server_info.
func SGLang(reply []byte) (l results.Limits) {
	var info struct {
		AskedSlots     int   `json:"max_running_requests"`
		KVTokens       int   `json:"max_total_num_tokens"`
		Chunk          int   `json:"chunked_prefill_size"`
		NoCache        *bool `json:"disable_radix_cache"`
		Replicas       int   `json:"dp_size"`
		AttentionRanks int   `json:"attn_dp_size"`
		States         []struct {
			Slots int `json:"effective_max_running_requests_per_dp"`
		} `json:"internal_states"`
	}
	if json.Unmarshal(reply, &info) != nil {
		return l
	}
	// Under data parallelism the sizes are one rank's. The chunks do not add up, since one rank reads a whole prompt.
	ranks := max(1, info.Replicas, info.AttentionRanks)
	l.KVTokens = Limit(ranks * info.KVTokens)
	if ranks == 1 {
		l.Slots, l.TokenBudget = Limit(info.AskedSlots), Limit(info.Chunk)
	}
	// Memory may allow fewer requests than were asked for.
	if len(info.States) > 0 && info.States[0].Slots > 0 {
		l.Slots = Limit(ranks * info.States[0].Slots)
	}
	if info.NoCache != nil {
		l.PrefixCache = toggle(!*info.NoCache)
	}
	return l
}
