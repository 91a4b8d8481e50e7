//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func file(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

// kindsOfChat runs on a vLLM that has a tool parser.
func kindsOfChat(t *testing.T, vllm *engine) {
	t.Run("in one piece", func(t *testing.T) {
		for _, api := range []string{"chat", "responses", "anthropic"} {
			l, rise := counted(t, vllm, vllm.url, "--no-stream -c 2 -n 2 --prompt-tokens 48 --output-tokens 8 --api "+api)
			assert.Equal(t, []float64{rise("prompt_tokens_total"), rise("generation_tokens_total")}, []float64{float64(*l.Tokens.Prompt), float64(l.Tokens.Output)}, api)
			assert.InEpsilon(t, 1000*rise("e2e_request_latency_seconds_sum")/2, *l.E2E.Mean, 0.1, api)
		}
	})
	t.Run("a schema from a file", func(t *testing.T) {
		line := `-c 2 -n 4 --prompt-tokens 48 --extra-body {"temperature":0} --json-schema ` + file(t, "cities.json", cities)
		assert.Equal(t, stats.Requests{Sent: 4, OK: 4}, measure(t, vllm.url, line+" --output-tokens 24").Levels[0].Requests)
		assert.Equal(t, 4, measure(t, vllm.url, line+" --output-tokens 3").Levels[0].Requests.CutByLimit)
	})
	t.Run("an agent", func(t *testing.T) {
		tools := file(t, "tools.json", `[{"name":"weather","strict":true,"parameters":`+cities+`}]`)
		l := measure(t, vllm.url, "-c 2 -n 4 --turns 2 --prompt-tokens 48 --output-tokens 48 --slo task<5m --tools "+tools+
			` --extra-body {"temperature":0,"tool_choice":{"type":"function","function":{"name":"weather"}}}`).Levels[0]
		assert.Equal(t, []int{4, 2}, []int{l.Requests.OK, l.Task.Count}, "the server took its own calls back, with their results")
		assert.NotContains(t, warnings(l), "no_tool_calls")
		assert.Greater(t, *l.Turns[1].PromptTokens, *l.Turns[0].PromptTokens+48)
	})
	t.Run("users who leave", func(t *testing.T) {
		l := measure(t, vllm.url, "-c 2 -n 6 --prompt-tokens 48 --output-tokens 40 --abandon 50%@1500ms").Levels[0]
		require.Positive(t, l.Requests.Abandoned)
		assert.Equal(t, []any{0, new(true)}, []any{l.Requests.Failed, l.Server.FreedAbandoned})
	})
}

func TestVLLMsOtherModels(t *testing.T) {
	notInShort(t)
	embedder := startEngine(t, "vllm", []string{"MODEL=sentence-transformers/all-MiniLM-L6-v2"})
	reranker := startEngine(t, "vllm", []string{"MODEL=cross-encoder/ms-marco-MiniLM-L6-v2"})
	// Its KV cache is small, for the test of preemption.
	vision := startEngine(t, "vllm", []string{"MODEL=HuggingFaceTB/SmolVLM-256M-Instruct"}, "--max-model-len", "512", "--num-gpu-blocks-override", "17",
		"--limit-mm-per-prompt", `{"image":1}`, "--mm-processor-kwargs", `{"do_image_splitting":false}`, "--skip-mm-profiling")
	for _, e := range []*engine{embedder, reranker, vision} {
		awaitReady(t, e.url+"/health")
	}

	for api, e := range map[string]*engine{"embeddings": embedder, "rerank": reranker} {
		t.Run(api, func(t *testing.T) {
			l, rise := counted(t, e, e.url, "-c 2 -n 4 --prompt-tokens 48 --batch-size 8 --api "+api)
			assert.Equal(t, rise("prompt_tokens_total"), float64(*l.Tokens.Prompt))
			assert.InDelta(t, 8*48, *l.Lengths.Prompt.Mean, 8)
			assert.InDelta(t, 32, *l.Throughput.Inputs*l.Duration, 1e-6)
		})
	}
	t.Run("images", func(t *testing.T) {
		run := measure(t, vision.url, "-c 1 -n 2 --warmup 0 --images 1 --prompt-tokens 32 --output-tokens 4")
		assert.InDelta(t, 67, run.Method.Workload[0].ImageTokens, 3, "64 for its patches, and those that mark it")
		assert.Equal(t, []string{"few_samples"}, warnings(run.Levels[0]))
	})
	t.Run("a mix", func(t *testing.T) {
		mix := file(t, "rag.yaml", fmt.Sprintf(`{concurrency: 2, requests: 12, prompt-tokens: 32, output-tokens: 4, classes: [
			{name: embed, url: %q, api: embeddings}, {name: rerank, url: %q, api: rerank, batch-size: 4}, {name: answer}]}`, embedder.url, reranker.url))
		for _, class := range measure(t, vision.url, "run "+mix).Levels[0].Classes {
			assert.Positive(t, class.Requests.OK, class.Name)
			assert.Equal(t, class.Name == "answer", class.TTFT.Count > 0)
		}
	})
	t.Run("preemption", func(t *testing.T) {
		l := measure(t, vision.url, "-c 8 -n 8 --prompt-tokens 48 --output-tokens 64").Levels[0]
		t.Log(l.Diagnosis.Evidence)
		assert.Equal(t, results.CausePreemption, l.Diagnosis.Cause)
		assert.Equal(t, total(vision.metrics(), "vllm:num_preemptions_total"), *l.Server.Preemptions)
	})
}

func TestReplicasOfLlamaServer(t *testing.T) {
	notInShort(t)
	urls := llamaServer(t, "tiny", 2) + "," + llamaServer(t, "tiny", 2)
	l := measure(t, "", "--urls "+urls+" -c 2 -n 8 --turns 2 --prompt-tokens 64 --output-tokens 4").Levels[0]
	assert.Equal(t, []int{4, 4}, []int{l.Servers[0].Requests.OK, l.Servers[1].Requests.OK})
	assert.Greater(t, *l.Turns[1].CachedShare, 0.3, "each conversation stayed where its history was cached")
}

func TestEachKindOfChatOnTheSmallServers(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		for _, api := range []string{"chat", "completions", "anthropic", "responses"} {
			l := measure(t, url, "--no-stream -c 1 -n 2 --output-tokens 16 --api "+api).Levels[0]
			assert.Equal(t, []int{2, 0}, []int{l.E2E.Count, l.TTFT.Count}, api)
		}
	})
	// llama-server cannot build a grammar around the tiny model's chat template, so schemas are left to Ollama and vLLM.
	l := measure(t, ollama(t, "tiny"), "-c 1 -n 3 --output-tokens 200 --json-schema "+file(t, "cities.json", cities)).Levels[0]
	assert.Equal(t, 3, l.Requests.OK)
}
