package scrape

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachServersNames(t *testing.T) {
	llama, err := os.ReadFile("testdata/llama-server.txt")
	require.NoError(t, err)
	for name, c := range map[string]struct {
		page string
		want map[quantity]float64
	}{
		"llama-server": {string(llama), map[quantity]float64{running: 1, waiting: 21}},
		"vLLM, with two engines and another model": {`# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="m"} 3.0
vllm:num_requests_running{engine="1",model_name="m"} 4.0
vllm:num_requests_running{engine="0",model_name="other"} 50.0
vllm:num_requests_waiting{engine="0",model_name="m"} 2.0
vllm:num_requests_waiting_by_reason{engine="0",model_name="m",reason="capacity"} 2.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.25
vllm:kv_cache_usage_perc{engine="1",model_name="m"} 0.5
vllm:prefix_cache_hits_total{engine="0",model_name="m"} 1e+03
vllm:prefix_cache_queries_total{engine="0",model_name="m"} 4000.0
`, map[quantity]float64{running: 7, waiting: 2, kvUsage: 0.5, hits: 1000, queries: 4000}},
		"SGLang, on two ranks and under another name": {`sglang:num_running_reqs{model_name="/w/m",tp_rank="0"} 5
sglang:num_running_reqs{model_name="/w/m",tp_rank="1"} 5
sglang:num_queue_reqs{model_name="/w/m",tp_rank="0"} 9
sglang:token_usage{model_name="/w/m",tp_rank="0"} 0.3
sglang:cache_hit_rate{model_name="/w/m",tp_rank="0"} NaN`, map[quantity]float64{running: 5, waiting: 9, kvUsage: 0.3}},
		"TGI, with CRLF": {"tgi_queue_size 6\r\ntgi_batch_current_size 2\r\n", map[quantity]float64{running: 2, waiting: 6}},
		"a web page":     {"<html>tgi_queue_size 6</html>", map[quantity]float64{}},
	} {
		assert.Equal(t, c.want, parse([]byte(c.page), "m"), name)
	}
}

func TestPrefixHitsCountFromTheStartOfTheLevel(t *testing.T) {
	first := map[quantity]float64{hits: 900, queries: 1000}
	assert.Nil(t, sample(first, first, 0).PrefixHits)
	assert.Equal(t, 0.25, *sample(map[quantity]float64{hits: 950, queries: 1200}, first, 0).PrefixHits)
}
