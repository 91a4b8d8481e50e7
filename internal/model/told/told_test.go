package told_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/model/told"
)

func TestSGLangsLimitsAreThoseInForceOverAllRanks(t *testing.T) {
	const sizes = `{"max_running_requests": 48, "max_total_num_tokens": 1000, "chunked_prefill_size": 512`
	const inForce = `, "internal_states": [{"effective_max_running_requests_per_dp": 4}]`
	for rest, want := range map[string][3]int{
		``:      {48, 1000, 512},
		inForce: {4, 1000, 512},

		inForce + `, "dp_size": 1, "attn_dp_size": 8`: {32, 8000, 0},
		inForce + `, "dp_size": 2`:                    {8, 2000, 0},
		`, "dp_size": 2`:                              {0, 2000, 0},
	} {
		l := told.SGLang([]byte(sizes + rest + "}"))
		assert.Equal(t, want, [3]int{l.Slots.Value, l.KVTokens.Value, l.TokenBudget.Value}, rest)
	}
}

func TestVLLMsCacheHasASizeOnlyIfAllLayersAreAlike(t *testing.T) {
	for stated, want := range map[string]int{"None": 30000, "29990": 29990, "24000": 0, "90000": 0} {
		l := told.VLLM(map[string]string{"kv_cache_size_tokens": stated, "num_gpu_blocks": "1875", "block_size": "16"})
		assert.Equal(t, told.Limit(want), l.KVTokens, stated)
	}
}
