package scrape

import "slices"

// engine says where one kind of server keeps its metrics, and what it calls them.
// Of several names, the first that is on the page counts.
type engine struct {
	kind string // as the preflight names it, if it can tell
	path string
	// An engine gives either the running requests, or all that are in flight.
	running, inFlight, waiting []string
	kvUsage                    []string // from 0 to 1
	// Counters of the prefix cache: its hits, and either all its queries or its misses.
	hits, queries, misses []string
	// preemptions counts the requests that lost their place for want of KV cache.
	preemptions []string
	// generated counts output tokens.
	generated []string
	// corrupted counts the requests whose logits held NaN.
	corrupted []string
	// Speculative decoding has either two counters of tokens, or a gauge of the share accepted.
	drafted, accepted, acceptance []string
	// lags says that its gauges are refreshed only every so many steps.
	lags bool
}

// engines is tried in order, so a front end comes before the engines whose metrics it may pass on.
var engines = []engine{
	{ // Dynamo counts a request as queued until its first token, so prefill counts as waiting.
		path:     "/metrics",
		inFlight: []string{"dynamo_frontend_inflight_requests", "dynamo_frontend_active_requests"},
		waiting:  []string{"dynamo_frontend_queued_requests"},
	},
	{
		kind: "vllm", path: "/metrics",
		running:     []string{"vllm:num_requests_running"},
		waiting:     []string{"vllm:num_requests_waiting"},
		kvUsage:     []string{"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"},
		hits:        []string{"vllm:prefix_cache_hits_total"},
		queries:     []string{"vllm:prefix_cache_queries_total"},
		preemptions: []string{"vllm:num_preemptions_total"},
		generated:   []string{"vllm:generation_tokens_total"},
		corrupted:   []string{"vllm:corrupted_requests_total"},
		drafted:     []string{"vllm:spec_decode_num_draft_tokens_total"},
		accepted:    []string{"vllm:spec_decode_num_accepted_tokens_total"},
	},
	{ // SGLang's cache_hit_rate is of the last prefill only, so the counters are used.
		kind: "sglang", path: "/metrics", lags: true,
		running:     []string{"sglang:num_running_reqs"},
		waiting:     []string{"sglang:num_queue_reqs"},
		kvUsage:     []string{"sglang:token_usage"},
		hits:        []string{"sglang:cached_tokens_total"},
		queries:     []string{"sglang:prompt_tokens_total"},
		preemptions: []string{"sglang:num_retracted_requests_total"},
		acceptance:  []string{"sglang:spec_accept_rate"},
	},
	{
		kind: "tensorrt-llm", path: "/prometheus/metrics",
		running: []string{"trtllm_num_requests_running"},
		waiting: []string{"trtllm_num_requests_waiting"},
		kvUsage: []string{"trtllm_kv_cache_utilization"},
		hits:    []string{"trtllm_kv_cache_reused_blocks_total"},
		misses:  []string{"trtllm_kv_cache_missed_blocks_total"},
	},
	{ // NVIDIA NIM
		path:    "/v1/metrics",
		running: []string{"num_requests_running"},
		waiting: []string{"num_requests_waiting"},
		kvUsage: []string{"gpu_cache_usage_perc"},
	},
	{
		kind: "tgi", path: "/metrics",
		running: []string{"tgi_batch_current_size"},
		waiting: []string{"tgi_queue_size"},
	},
	{
		kind: "llama-server", path: "/metrics",
		running: []string{"llamacpp:requests_processing"},
		waiting: []string{"llamacpp:requests_deferred"},
	},
}

var (
	// modelLabels name the model that a series belongs to.
	modelLabels = []string{"model_name", "model"}
	// Series that differ only in replicaLabels report the same requests, from the ranks that share a model.
	replicaLabels = []string{"tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank"}
	// Where a series has one of partLabels empty, it is the total of those that have it set.
	partLabels = []string{"priority"}
)

// Paths lists where a server may keep its metrics, the likeliest for its kind first.
func Paths(kind string) (paths []string) {
	for _, e := range engines {
		if e.kind == kind {
			paths = append(paths, e.path)
		}
	}
	for _, e := range engines {
		if !slices.Contains(paths, e.path) {
			paths = append(paths, e.path)
		}
	}
	return paths
}
