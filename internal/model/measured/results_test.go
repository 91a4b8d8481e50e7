package measured

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// Each tool's file is of the same level: two users, and four requests of 100 tokens in and 3 out.
// Their TTFTs are 30, 50, 30 and 30 ms, and a token takes 10 ms. What a tool calls ITL but we do not is 7.
const (
	vllmFile = `{"model_id": "m", "tokenizer_id": "m", "backend": "vllm", "num_prompts": 4, "request_rate": "inf",
"burstiness": 1.0, "max_concurrency": 2, "completed": 4, "total_input_tokens": 400, "total_output_tokens": 12,
"request_throughput": 33.3, "output_throughput": 100, "median_ttft_ms": 30, "mean_ttft_ms": 35,
"median_tpot_ms": 10, "median_itl_ms": 7, "median_e2el_ms": 50, "std_itl_ms": NaN}`
	sglangFile = `{"backend": "sglang-oai", "dataset_name": "random", "random_range_ratio": 1.0,
"request_rate": Infinity, "max_concurrency": 2, "completed": 4, "total_input_tokens": 400, "total_output_tokens": 12,
"total_output_tokens_retokenized": 11, "output_throughput": 100, "median_ttft_ms": 30, "mean_ttft_ms": 35,
"median_tpot_ms": 10, "median_itl_ms": 7, "median_e2e_latency_ms": 50, "concurrency": 1.8, "server_info": null}`
	details = `"input_lens": [100, 100, 100, 100], "output_lens": [3, 3, 3, 3], "ttfts": [0.03, 0.05, 0.03, 0.03],
"itls": [[0.007, 0.013], [0.007, 0.013], [0.007, 0.013], [0.007, 0.013]], "errors": ["", "", "", ""],
"generated_texts": ["NaN \" Infinity", "", "", ""]`

	guideMetrics = `"time_to_first_token_ms": {"successful": {"median": 30, "mean": 35}},
"inter_token_latency_ms": {"successful": {"median": 10}}, "time_per_output_token_ms": {"successful": {"median": 17}},
"request_latency": {"successful": {"median": 0.05}}, "output_tokens_per_second": {"successful": {"mean": 100}},
"prompt_token_count": {"successful": {"mean": 100}}, "output_token_count": {"successful": {"mean": 3}}`
	guideStrategy = `"strategy": {"type_": "concurrent", "streams": 2}`
	guideTotals   = `"request_totals": {"successful": 4, "errored": 0, "incomplete": 0}`
	guideFile     = `{"benchmarks": [{"config": {` + guideStrategy + `, "backend": {"model": "m"}},
"requests": {"successful": []}, "metrics": {` + guideTotals + `, ` + guideMetrics + `}}]}`
	oldGuideFile = `{"benchmarks": [{"args": {` + guideStrategy + `}, "worker": {"backend_model": "m"},
"requests": {"successful": []}, ` + guideTotals + `, "metrics": {` + guideMetrics + `}}]}`

	aiperfMetrics = `"request_count": {"avg": 4}, "time_to_first_token": {"p50": 30, "avg": 35},
"inter_token_latency": {"p50": 10}, "inter_chunk_latency": {"p50": 7}, "request_latency": {"p50": 50},
"output_token_throughput": {"avg": 100}, "input_sequence_length": {"avg": 100}, "output_sequence_length": {"avg": 3}`
	aiperfFile = `{"input_config": {"endpoint": {"type": "chat"}, "models": {"items": [{"name": "m"}]}, "phases": [
{"kind": "warmup", "concurrency": 1}, {"kind": "profiling", "type": "concurrency", "concurrency": 2}]},` +
		aiperfMetrics + `}`
	oldAIPerfFile = `{"input_config": {"endpoint": {"model_names": ["m"]}, "loadgen": {"concurrency": 2}},` +
		aiperfMetrics + `}`
)

var sentAt, ttfts = []float64{0, 0, 50, 70}, []float64{30, 50, 30, 30}

func with(file, members string) string { return strings.TrimSuffix(file, "}") + ", " + members + "}" }

func edit(file string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(file) }

// eachRequest fills the format with each one's time of sending, in units since the epoch, and its TTFT.
func eachRequest(format, between string, msPerUnit float64) string {
	var all []string
	for i := range sentAt {
		all = append(all, fmt.Sprintf(format, (1.7e12+sentAt[i])/msPerUnit, ttfts[i]))
	}
	return strings.Join(all, between)
}

func guideRequests(start string) string {
	return `"successful": [` + eachRequest(`{"`+start+`": %f, "time_to_first_token_ms": %v,
"inter_token_latency_ms": 10, "prompt_tokens": 100, "output_tokens": 3}`, ",", 1000) + "]"
}

var aiperfRequests = `{"metadata": {"request_start_ns": 1, "benchmark_phase": "warmup"}}` + "\n" + eachRequest(
	`{"metadata": {"request_start_ns": %.0f, "was_cancelled": false, "turn_index": 0}, "error": null, "metrics": {`+
		`"time_to_first_token": {"value": %v}, "inter_chunk_latency": {"value": [7, 13]},`+
		`"input_sequence_length": {"value": 100}, "output_sequence_length": {"value": 3}}}`, "\n", 1e-6)

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, text string) *Source {
	s, err := ReadResults(write(t, t.TempDir(), "r.json", text), "")
	require.NoError(t, err)
	return s
}

func TestEveryToolsFileGivesTheSameLevel(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		requests bool
	}{
		"vLLM":                       {vllmFile, false},
		"vLLM, a sweep's list":       {"[" + vllmFile + "]", false},
		"vLLM, detailed":             {with(vllmFile, details+`, "start_times": [9, 9, 9.05, 9.07]`), true},
		"older vLLM, detailed":       {with(vllmFile, details), true},
		"SGLang":                     {sglangFile, false},
		"SGLang, detailed":           {with(sglangFile, details), true},
		"GuideLLM":                   {guideFile, false},
		"GuideLLM, detailed":         {edit(guideFile, `"successful": []`, guideRequests("request_start_time")), true},
		"GuideLLM, a sample":         {edit(guideFile, `[]`, `[{"request_start_time": 1, "output_tokens": 9}]`), false},
		"older GuideLLM":             {oldGuideFile, false},
		"older GuideLLM, detailed":   {edit(oldGuideFile, `"successful": []`, guideRequests("start_time")), true},
		"AIPerf":                     {aiperfFile, false},
		"older AIPerf":               {oldAIPerfFile, false},
		"AIPerf, its requests alone": {aiperfRequests, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := read(t, c.text)
			require.Len(t, s.Levels, 1)
			l := s.Levels[0]
			assert.Equal(t, "concurrency 2: 4 of 100/3, 0 failed",
				fmt.Sprintf("%s: %d of %s/%s, %d failed", l.Load, l.Limit.Requests, l.Prompt, l.Output, l.Failed))
			assert.True(t, l.StartTogether && l.ClockStartsAtSend)
			assert.Empty(t, s.Warnings)
			assert.Empty(t, s.Server.Setting("engine"), "the backend is only a wire format")
			want := results.Figures{results.TTFTP50: 30, results.TTFTMean: 35, results.ITLP50: 10, results.E2EP50: 50}
			for figure, value := range want {
				assert.InDelta(t, value, l.Figures[figure], 0.001, figure)
			}
			if c.text != aiperfRequests {
				assert.InDelta(t, 100, l.Figures[results.TokenRate], 0)
			}
			require.Equal(t, c.requests, l.Records != nil)
			for i, r := range l.Records {
				assert.InDelta(t, sentAt[i], (*r.Sent - *l.Records[0].Sent).Ms(), 0.001)
				assert.InDelta(t, ttfts[i]+20, (*r.Last - *r.Sent).Ms(), 0.001)
			}
		})
	}
}

func TestEachToolsWordsForALoad(t *testing.T) {
	rate := func(text string) string {
		return edit(vllmFile, `"inf"`, "5", `1.0, "max_concurrency": 2`, text)
	}
	guide := func(text string) string { return edit(guideFile, `"concurrent", "streams": 2`, text) }
	phase := func(text string) string { return edit(aiperfFile, `"concurrency", "concurrency": 2`, text) }
	for text, want := range map[string]string{
		edit(vllmFile, `"max_concurrency": 2`, `"max_concurrency": null`): "concurrency 4 ",
		edit(vllmFile, `"max_concurrency": 2`, `"max_concurrency": 64`):   "concurrency 4 ",

		rate(`1.0, "max_concurrency": 2`):                      "rate 5/s, cap 2 poisson",
		rate("0.25"):                                           "rate 5/s gamma:2",
		rate("Infinity"):                                       "rate 5/s even",
		guide(`"synchronous"`):                                 "concurrency 1 ",
		guide(`"throughput", "max_concurrency": 3`):            "concurrency 3 ",
		guide(`"constant", "rate": 5, "max_concurrency": 512`): "rate 5/s even",
		guide(`"poisson", "rate": 5`):                          "rate 5/s poisson",
		phase(`"gamma", "rate": 5, "smoothness": 4`):           "rate 5/s gamma:0.5",
		edit(oldAIPerfFile, `"concurrency"`, `"request_rate"`): "rate 2/s poisson",
		with(vllmFile, details+`, "start_times": [1, 2, 3, 4], "ramp_up_strategy": "linear"`): "rate 1/s ",
	} {
		load := read(t, text).Levels[0].Load
		assert.Equal(t, want, load.String()+" "+load.Arrivals)
	}
	assert.False(t, read(t, edit(guideFile, `"config"`, `"warmup_duration": 5, "config"`)).Levels[0].StartTogether)
}

func TestLengthsAreThoseThatWereCounted(t *testing.T) {
	for text, want := range map[string]string{
		edit(sglangFile, `ratio": 1.0`, `ratio": 0.0`):                                "1..199",
		edit(sglangFile, `ratio": 1.0`, `ratio": 0.6`):                                "75..125",
		edit(sglangFile, `ratio": 1.0`, `ratio": 0.0`, `"random"`, `"custom"`):        "100",
		edit(aiperfFile, `h": {"avg": 100`, `h": {"avg": 100, "std": 20`):             "100~20",
		edit(aiperfFile, `h": {"avg": 100`, `h": {"avg": 100, "std": 90, "max": 700`): "lognormal:100~90..700",
	} {
		assert.Equal(t, want, read(t, text).Levels[0].Prompt.String())
	}
}

func TestFiguresThatWouldMisleadAreLeftOut(t *testing.T) {
	unstreamed := edit(sglangFile, `"median_ttft_ms": 30`, `"median_ttft_ms": 49.99`, `tpot_ms": 10`, `tpot_ms": 0`)
	assert.Equal(t, results.Figures{results.E2EP50: 50, results.TokenRate: 100}, read(t, unstreamed).Levels[0].Figures)

	cutOff := read(t, edit(guideFile, `"incomplete": 0`, `"incomplete": 2`)).Levels[0]
	assert.NotContains(t, cutOff.Figures, results.TokenRate)
	assert.Equal(t, []int{6, 0}, []int{cutOff.Limit.Requests, cutOff.Failed})

	varied := read(t, edit(vllmFile, `tokens": 12`, `tokens": 13`))
	assert.NotContains(t, varied.Levels[0].Figures, results.E2EP50)
	assert.Contains(t, varied.Warnings[0].Message, "tells only their mean")

	for _, shared := range []string{
		edit(sglangFile, `"random"`, `"generated-shared-prefix"`),
		with(guideFile, `"config": {"spec": {"data": [{"prefix_buckets": [{"prefix_tokens": 50}]}]}}`),
		with(aiperfFile, `"overall_usage_prompt_cache_read_pct": {"avg": 80}`),
	} {
		assert.Contains(t, read(t, shared).Warnings[0].Message, "begin alike")
	}
}

func TestFailuresAreCounted(t *testing.T) {
	for _, text := range []string{
		edit(vllmFile, `"num_prompts": 4`, `"num_prompts": 5`),
		with(sglangFile, `"errors": ["", "", "refused", "", ""]`),
		edit(guideFile, `"errored": 0`, `"errored": 1`),
		with(aiperfFile, `"error_request_count": {"avg": 1}`),
		aiperfRequests + `{"metadata": {"request_start_ns": 1.8e18}, "error": {"code": 503}}`,
	} {
		assert.Equal(t, 1, read(t, text).Levels[0].Failed, text)
	}
	s := read(t, vllmFile+"\n"+edit(vllmFile, `"completed": 4`, `"completed": 0`))
	assert.Equal(t, []int{1, 4}, []int{len(s.Levels), s.Lost})
	assert.Contains(t, s.Warnings[0].Message, "Left out level 2 of")
}

const serverInfo = `{"model_path": "m", "tp_size": 2, "api_key": "hunter2hunter2", "max_running_requests": 48,
"internal_states": [{"effective_max_running_requests_per_dp": 4}]}`

func TestWhatAFileSaysOfItsServer(t *testing.T) {
	s := read(t, edit(sglangFile, "null", serverInfo)).Server
	assert.Equal(t, []any{"m", "sglang", 4}, []any{s.Setting("model"), s.Setting("engine"), s.Told.Slots.Value})
	assert.NotContains(t, fmt.Sprint(s), "hunter2")

	s = read(t, with(sglangFile, details+`, "cached_tokens": [0, 0, 64, 64]`)).Server
	assert.Equal(t, results.Limit{Value: 1, Basis: results.Told}, s.Told.PrefixCache)

	s = read(t, with(vllmFile, `"framework": "TRT-LLM"`)).Server
	assert.Equal(t, "tensorrt-llm", s.Setting("engine"))

	s = read(t, edit(vllmFile, `"model_id": "m"`, `"model_id": "https://me:hunter2@host/m"`)).Server
	assert.NotContains(t, s.Setting("model"), "hunter2")
}

func TestWhatCannotBeFittedIsRefusedWithItsCause(t *testing.T) {
	withInfo := edit(sglangFile, "null", serverInfo)
	for text, want := range map[string]string{
		" \n":                              "r.json is empty",
		vllmFile[:90]:                      "r.json:1: the JSON that begins here is damaged",
		vllmFile + "\n\n" + vllmFile[:200]: "r.json:6: the JSON that begins here is damaged",
		vllmFile + sglangFile:              "its object 2 is something else",
		`{"kind": "fit"}`:                  ErrUnknown.Error(),

		edit(vllmFile, `"completed": 4`, `"completed": 0`):           "r.json: none of its requests succeeded",
		edit(vllmFile, `tokens": 12`, `tokens": 0`):                  "no output tokens",
		edit(vllmFile, "_ms", "_s"):                                  "no latencies",
		with(vllmFile, `"ramp_up_strategy": "linear"`):               "not one rate or number of users",
		edit(vllmFile, "33.3", `0.1, "mean_e2el_ms": 55`):            "not one rate or number of users",
		edit(sglangFile, "Infinity", `"trace"`):                      "not one rate or number of users",
		edit(guideFile, `"concurrent"`, `"trace"`):                   "not one rate or number of users",
		edit(aiperfFile, `"type": "concurrency"`, `"rate_ramp": 9`):  "not one rate or number of users",
		edit(aiperfFile, `"concurrency",`, `"fixed_schedule",`):      "not one rate or number of users",
		edit(aiperfFile, `"warmup"`, `"profiling"`):                  "not one rate or number of users",
		edit(guideFile, `"incomplete": 0`, `"incomplete": 9`):        "most of its requests were cut off",
		edit(oldAIPerfFile, `["m"]`, `["m", "n"]`):                   "several servers or models",
		vllmFile + edit(vllmFile, `"m"`, `"n"`):                      `model is "m" in level 1 of`,
		withInfo + edit(withInfo, `"tp_size": 2`, `"tp_size": 4`):    `tp_size is "2" in level 1 of`,
		with(vllmFile, `"tp": "2"`) + with(vllmFile, `"tp_size": 4`): `but "4" in level 2 of`,
	} {
		_, err := ReadResults(write(t, t.TempDir(), "r.json", text), "")
		assert.ErrorContains(t, err, want, text)
	}

	defer func(before int64) { mostBytes = before }(mostBytes)
	mostBytes = 100
	_, err := ReadResults(write(t, t.TempDir(), "r.json", vllmFile), "")
	assert.ErrorContains(t, err, "r.json is over the limit")
}

func TestAIPerfsFilesAreOneLevel(t *testing.T) {
	dir := t.TempDir()
	summary, records := write(t, dir, "a/"+aiperfSummary, aiperfFile), write(t, dir, "a/"+aiperfRecords, aiperfRequests)
	write(t, dir, "a/phases/warmup/"+aiperfSummary, aiperfFile)
	write(t, dir, "a/inputs.json", "{}")
	write(t, dir, "logs/a.log", "")
	assert.Equal(t, []string{summary}, Files(dir))

	bySummary, err := ReadResults(summary, "")
	require.NoError(t, err)
	byRecords, err := ReadResults(records, "")
	require.NoError(t, err)
	assert.Equal(t, bySummary, byRecords)
	assert.Len(t, bySummary.Levels[0].Records, 4)
}
