package measured

import (
	"fmt"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file says where each load tester writes what, and what it means by it.
// A path that ends as in [type].#(=="trace") is there only if the value passes that test.

// tool is the conventions of one load tester.
type tool struct {
	name string
	// mark is what only its files have. levels is their list, if one object holds several,
	// and data is what that object says of the prompts of all. Each level gets it as "data".
	mark, levels, data keys

	// clockStartsAtSend and startTogether are as in [Level]. staggered says that a level's figures lack its start.
	clockStartsAtSend, startTogether bool
	staggered                        keys

	// A level without a finite rate is a closed loop. One without users either sends all its requests at once,
	// if unlimited is set. shape is that of gamma-distributed gaps.
	rate, users, pattern, shape keys
	unlimited                   bool
	// unsteady says that no one rate or number of users describes the load.
	unsteady keys
	// sharing says that prompts begin alike, and several that the load went to several servers or models.
	sharing, several keys

	sent, succeeded, failed, cancelled keys
	prompt, output                     lengthKeys
	// uniform says that lengths were drawn evenly, and shortest is then the least as a share of the greatest.
	uniform, shortest keys

	// latencies have a * where the statistic goes. Their ITL is ours: a request's mean time between tokens.
	latencies                map[slo.Metric]timeKeys
	mean, median, percentile string
	requestRate, tokenRate   keys

	model keys
	// backend names the engine only if it is among engines. Other names are of a wire format that many speak.
	backend keys
	engines map[string]string

	requests requestKeys
}

// lengthKeys give the tokens of the successful requests: in all, or as statistics.
type lengthKeys struct{ total, mean, deviation, most keys }

type timeKeys struct {
	keys
	unit time.Duration
}

// requestKeys say where single requests are.
type requestKeys struct {
	// lists hold an object for each request. With inColumns, each key below is a list with an item for each instead.
	lists     map[stats.Outcome]keys
	inColumns bool

	sent, ended, ttft, itl, e2e, gaps timeKeys
	prompt, output, cached, chunks    keys
	failed, cancelled, laterTurn      keys
	// phase is "warmup" for a request that the figures leave out.
	phase keys
}

var tools = []*tool{&sglang, &vllm, &guideLLM, &aiperf}

// Its "itl" is the gaps between chunks, pooled over all requests, and is not read.
var vllm = tool{
	name: "vllm bench serve", mark: "tokenizer_id",
	clockStartsAtSend: true, startTogether: true,

	rate: "request_rate", users: "max_concurrency", shape: "burstiness", unlimited: true,
	unsteady: "ramp_up_strategy",

	sent: "num_prompts", succeeded: "completed", failed: "failed",
	prompt: lengthKeys{total: "total_input_tokens"},
	output: lengthKeys{total: "total_output_tokens"},

	latencies: map[slo.Metric]timeKeys{
		slo.TTFT: {"*_ttft_ms", time.Millisecond},
		slo.ITL:  {"*_tpot_ms", time.Millisecond},
		slo.E2E:  {"*_e2el_ms", time.Millisecond},
	},
	mean: "mean", median: "median", percentile: "p%v",
	requestRate: "request_throughput", tokenRate: "output_throughput",

	model:   "model_id",
	backend: "backend", engines: map[string]string{"tensorrt-llm": "tensorrt-llm"},

	requests: requestKeys{
		inColumns: true,
		sent:      timeKeys{"start_times", time.Second},
		ttft:      timeKeys{"ttfts", time.Second},
		gaps:      timeKeys{"itls", time.Second},
		prompt:    "input_lens", output: "output_lens", failed: "errors",
	},
}

// It began as a copy of vLLM's, and means the same by "itl" and "tpot".
var sglang = tool{
	name: "SGLang's bench_serving", mark: "total_output_tokens_retokenized",
	clockStartsAtSend: true, startTogether: true,

	rate: "request_rate", users: "max_concurrency", unlimited: true,
	unsteady: `request_rate.[@this].#(=="trace")`,
	sharing:  `dataset_name.[@this].#(=="generated-shared-prefix")`,

	succeeded: "completed", failed: `errors.#(!="")#|#`,
	prompt: vllm.prompt, output: vllm.output,
	uniform: `dataset_name.[@this].#(%"random*")`, shortest: "random_range_ratio",

	latencies: map[slo.Metric]timeKeys{
		slo.TTFT: vllm.latencies[slo.TTFT],
		slo.ITL:  vllm.latencies[slo.ITL],
		slo.E2E:  {"*_e2e_latency_ms", time.Millisecond},
	},
	mean: "mean", median: "median", percentile: "p%v",
	requestRate: "request_throughput", tokenRate: "output_throughput",

	model:   "server_info.served_model_name server_info.model_path",
	backend: "backend",
	engines: map[string]string{"sglang": "sglang", "sglang-native": "sglang", "trt": "tensorrt-llm"},

	requests: requestKeys{
		inColumns: true,
		ttft:      vllm.requests.ttft,
		gaps:      vllm.requests.gaps,
		prompt:    "input_lens", output: "output_lens", cached: "cached_tokens", failed: "errors",
	},
}

// Its "time_per_output_token" includes the TTFT, and is not read. Up to 0.3, "config" was "args" and "worker".
var guideLLM = tool{
	name: "GuideLLM", mark: "benchmarks.0.metrics.request_latency", levels: "benchmarks",
	data: "config.spec.data args.data", sharing: "data.0.prefix_buckets data.0.prefix_tokens",
	clockStartsAtSend: true, startTogether: true,
	staggered: "warmup_duration args.warmup_number args.warmup_duration",

	rate: "config.strategy.rate args.strategy.rate",
	users: "config.strategy.streams config.strategy.max_concurrency " +
		"args.strategy.streams args.strategy.max_concurrency",
	pattern:  "config.strategy.type_ args.strategy.type_",
	unsteady: `config.strategy.rampup_duration config.strategy.[type_].#(=="trace")`,

	succeeded: "metrics.request_totals.successful request_totals.successful",
	failed:    "metrics.request_totals.errored request_totals.errored",
	cancelled: "metrics.request_totals.incomplete request_totals.incomplete",
	prompt:    statistics("metrics.prompt_token_count.successful", "mean", "std_dev"),
	output:    statistics("metrics.output_token_count.successful", "mean", "std_dev"),

	latencies: map[slo.Metric]timeKeys{
		slo.TTFT: {"metrics.time_to_first_token_ms.successful.*", time.Millisecond},
		slo.ITL:  {"metrics.inter_token_latency_ms.successful.*", time.Millisecond},
		slo.E2E:  {"metrics.request_latency.successful.*", time.Second},
	},
	mean: "mean", median: "median", percentile: "percentiles.p%v",
	requestRate: "metrics.requests_per_second.successful.mean",
	tokenRate:   "metrics.output_tokens_per_second.successful.mean",

	model:   "config.backend.model worker.backend_model",
	backend: "config.backend.kind",
	engines: map[string]string{"vllm_python": "vllm", "vllm_python_async": "vllm", "vllm_python_batch": "vllm"},

	requests: requestKeys{
		lists: map[stats.Outcome]keys{
			stats.OK: "requests.successful", stats.Failed: "requests.errored", stats.Cancelled: "requests.incomplete",
		},
		sent:   timeKeys{"request_start_time start_time", time.Second},
		ended:  timeKeys{"request_end_time end_time", time.Second},
		ttft:   timeKeys{"time_to_first_token_ms", time.Millisecond},
		itl:    timeKeys{"inter_token_latency_ms", time.Millisecond},
		e2e:    timeKeys{"request_latency", time.Second},
		prompt: "prompt_tokens", output: "output_tokens", cached: "input_metrics.cached_tokens",
		chunks: "info.timings.token_iterations", laterTurn: "info.turn_index",
	},
}

// Its warm-up is a phase before the measured one. Older versions have "loadgen" in place of phases.
const (
	aiperfPhase   = "input_config.phases.@reverse.0."
	aiperfLoadgen = "input_config.loadgen."
)

// Its requests are in a file of their own.
var aiperf = tool{
	name: "AIPerf", mark: "input_config.endpoint",
	clockStartsAtSend: true, startTogether: true,

	rate:    aiperfPhase + "rate " + aiperfLoadgen + "request_rate",
	users:   aiperfPhase + "concurrency " + aiperfLoadgen + "concurrency",
	pattern: aiperfPhase + "type " + aiperfLoadgen + "arrival_pattern " + aiperfLoadgen + "request_rate_mode",
	shape:   aiperfPhase + "smoothness " + aiperfLoadgen + "arrival_smoothness",
	unsteady: aiperfPhase + "[concurrency_ramp,rate_ramp,rate_series,prefill_concurrency,users].0 " +
		aiperfPhase + `[type].#(=="fixed_schedule") input_config.phases.#(kind=="profiling")#|1 ` +
		aiperfLoadgen + "[concurrency_ramp_duration,request_rate_ramp_duration,prefill_concurrency,num_users].0 " +
		"input_config.input.fixed_schedule",
	sharing: "overall_usage_prompt_cache_read_pct.[avg].#(>10) input_config.datasets.0.prefix_prompts " +
		"input_config.input.prompt.prefix_prompt.length",
	several: "input_config.models.items.1 input_config.endpoint.model_names.1 input_config.endpoint.urls.1",

	succeeded: "request_count.avg", failed: "error_request_count.avg",
	prompt: statistics("input_sequence_length", "avg", "std"),
	output: statistics("output_sequence_length", "avg", "std"),

	latencies: map[slo.Metric]timeKeys{
		slo.TTFT: {"time_to_first_token.*", time.Millisecond},
		slo.ITL:  {"inter_token_latency.*", time.Millisecond},
		slo.E2E:  {"request_latency.*", time.Millisecond},
	},
	mean: "avg", median: "p50", percentile: "p%v",
	requestRate: "request_throughput.avg", tokenRate: "output_token_throughput.avg",

	model: "input_config.models.items.0.name input_config.endpoint.model_names.0",

	requests: requestKeys{
		sent:   timeKeys{"metadata.request_start_ns", time.Nanosecond},
		ended:  timeKeys{"metadata.request_end_ns", time.Nanosecond},
		ttft:   timeKeys{"metrics.time_to_first_token.value", time.Millisecond},
		e2e:    timeKeys{"metrics.request_latency.value", time.Millisecond},
		gaps:   timeKeys{"metrics.inter_chunk_latency.value", time.Millisecond},
		prompt: "metrics.input_sequence_length.value metrics.error_isl.value",
		output: "metrics.output_sequence_length.value",
		cached: "metrics.usage_prompt_cache_read_tokens.value",
		failed: "error", cancelled: "metadata.was_cancelled", laterTurn: "metadata.turn_index",
		phase: "metadata.phase_kind metadata.benchmark_phase",
	},
}

func statistics(of, mean, deviation keys) lengthKeys {
	return lengthKeys{mean: of + "." + mean, deviation: of + "." + deviation, most: of + ".max"}
}

// figure says where the tool has one of the [results.Latencies].
func (t *tool) figure(f results.Figure) timeKeys {
	statistic := fmt.Sprintf(t.percentile, f.Percentile())
	switch f.Percentile() {
	case results.Mean:
		statistic = t.mean
	case 50:
		statistic = t.median
	}
	at := t.latencies[f.Metric()]
	return timeKeys{keys(strings.Replace(string(at.keys), "*", statistic, 1)), at.unit}
}
