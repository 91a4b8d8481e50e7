package scrape

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func captured(t *testing.T, name string) string {
	page, err := os.ReadFile("testdata/" + name + ".txt")
	require.NoError(t, err)
	return string(page)
}

func TestEachServersNames(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		page string
		want *reading
	}{
		"llama-server": {captured(t, "llama-server"), &reading{running: 1, waiting: 21}},
		"SGLang":       {captured(t, "sglang"), &reading{kvUsage: new(0.0), hits: 2807, queries: 6452, lags: true}},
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
`, &reading{running: 7, waiting: 2, kvUsage: new(0.5), hits: 1000, queries: 4000}},
		"SGLang, on two ranks and under another name": {
			`sglang:num_running_reqs{model_name="/w/m",tp_rank="0",moe_ep_rank="0"} 5
sglang:num_running_reqs{model_name="/w/m",tp_rank="1",moe_ep_rank="1"} 5
sglang:num_queue_reqs{model_name="/w/m",tp_rank="0"} 9
sglang:token_usage{model_name="/w/m",tp_rank="0"} NaN`, &reading{running: 5, waiting: 9, lags: true}},
		"SGLang, with every rank of two data-parallel groups": {`sglang:num_running_reqs{dp_rank="0",tp_rank="0"} 2
sglang:num_running_reqs{dp_rank="0",tp_rank="1"} 2
sglang:num_running_reqs{dp_rank="1",tp_rank="2"} 3
sglang:num_running_reqs{dp_rank="1",tp_rank="3"} 3`, &reading{running: 5, lags: true}},
		"TensorRT-LLM": {"trtllm_num_requests_running 1\n" +
			"trtllm_kv_cache_reused_blocks_total 3\ntrtllm_kv_cache_missed_blocks_total 9\n",
			&reading{running: 1, hits: 3, queries: 12}},
		"Dynamo, under both names and beside its engine": {`dynamo_frontend_inflight_requests{model="m"} 12
dynamo_frontend_inflight_requests{model="other"} 70
dynamo_frontend_active_requests{model="m"} 12
dynamo_frontend_queued_requests{model="m"} 4
vllm:num_requests_running 3`, &reading{running: 8, waiting: 4}},
		"Dynamo, before our model has queued anything": {`dynamo_frontend_inflight_requests{model="m"} 12
dynamo_frontend_queued_requests{model="other"} 30`, &reading{running: 12}},
		"TGI, with CRLF": {"tgi_queue_size 6\r\ntgi_batch_current_size 2\r\n", &reading{running: 2, waiting: 6}},
		"a web page":     {"<html>tgi_queue_size 6</html>", nil},
	} {
		assert.Equal(t, c.want, parse([]byte(c.page), "m"), name)
	}
}

func TestPrefixHitsCountFromTheStartOfTheLevel(t *testing.T) {
	t.Parallel()
	first := &reading{hits: 900, queries: 1000}
	assert.Nil(t, hitShare(first, first))
	assert.Equal(t, 0.25, *hitShare(first, &reading{hits: 950, queries: 1200}))
	assert.Nil(t, hitShare(first, &reading{hits: 5, queries: 2000}), "it is another replica's page")
}

func TestCountersGoOnAfterARestartAndNotAfterAnotherReplicasPage(t *testing.T) {
	t.Parallel()
	var s Source
	read := func(wasAway bool, preemptions float64) float64 {
		r := &reading{running: 3, preemptions: &preemptions}
		s.wasAway = wasAway
		s.countOn(r)
		assert.Equal(t, 3.0, r.running)
		return *r.preemptions
	}
	assert.Equal(t, []float64{7, 2, 9, 10, 11, 15, 17}, []float64{
		read(false, 7), read(false, 2), read(false, 9), read(true, 10), read(true, 1), read(false, 5), read(true, 2),
	})
}

func TestMergedReadingsOfGPUsKeepTheMeansAndTheMostMemory(t *testing.T) {
	t.Parallel()
	var b bin[results.GPUSample]
	for i, v := range []float64{100, 700, 100} {
		b.Merge(&bin[results.GPUSample]{results.GPUSample{Power: &v, MemoryBytes: &v, Energy: new(float64(i))}, 1})
	}
	assert.InDeltaSlice(t, []float64{300, 700, 2},
		[]float64{*b.sample.Power, *b.sample.MemoryBytes, *b.sample.Energy}, 1e-9)
}
