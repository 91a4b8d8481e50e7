//go:build e2e

package e2e

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// engine is a real vLLM, SGLang or LiteLLM on the CPU.
type engine struct {
	name, port, url string
	cmd             *exec.Cmd
}

// startEngine returns at once, so that several can start side by side.
func startEngine(t *testing.T, name string, env []string, flags ...string) *engine {
	e := &engine{name: name, port: freePort(t)}
	e.url = "http://127.0.0.1:" + e.port
	e.cmd = exec.Command("engines/start-"+name, append([]string{filepath.Join(tools, "engines")}, flags...)...)
	e.cmd.Env = append(append(os.Environ(), "PORT="+e.port), env...)
	launch(t, e.cmd)
	return e
}

func (e *engine) metrics() string {
	_, page := get(e.url + "/metrics")
	return page
}

// total adds up a metric's series, without our parser.
func total(page, name string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		v, _ := strconv.ParseFloat(match[1], 64)
		sum += v
	}
	return sum
}

const smallLoad = "-c 2 -n 4 --prompt-tokens 48 --output-tokens 24 "

// counted runs a line at url, and tells by how much each of the engine's counters rose meanwhile.
func counted(t *testing.T, e *engine, url, line string) (_ *results.Level, rise func(name string) float64) {
	// The run asks for metrics once at its start, to see whose they are.
	// It next asks when its warm-up is over, which is where the engine's counts must start.
	var before string
	var asked atomic.Int64
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		page := e.metrics()
		if asked.Add(1) == 2 {
			before = page
		}
		_, _ = io.WriteString(w, page)
	}))
	l := measure(t, url, "--metrics-url "+relay.URL+"/metrics "+line).Levels[0]
	relay.Close()
	after := e.metrics()
	return l, func(name string) float64 { return total(after, e.name+":"+name) - total(before, e.name+":"+name) }
}

// holdsAgainst runs a load at url, and holds our counts and mean ITL against the engine's own.
func holdsAgainst(t *testing.T, e *engine, url, line string) *results.Level {
	l, rise := counted(t, e, url, line)
	assert.Equal(t, l.Requests.Sent, l.Requests.OK, "%v", l.Errors)
	assert.Equal(t, []float64{rise("prompt_tokens_total"), rise("generation_tokens_total")}, []float64{float64(*l.Tokens.Prompt), float64(l.Tokens.Output)})
	theirs := 1000 * rise("request_time_per_output_token_seconds_sum") / rise("request_time_per_output_token_seconds_count")
	if e.name == "sglang" {
		theirs = 1000 * rise("inter_token_latency_seconds_sum") / rise("inter_token_latency_seconds_count")
	}
	require.Equal(t, l.Requests.OK, l.ITL.Count, "%v", l.Warnings)
	t.Logf("%d tokens; ITL %.1f ms, the engine's %.1f ms (%+.1f%%)", l.Tokens.Output, *l.ITL.Mean, theirs, 100*(*l.ITL.Mean/theirs-1))
	require.False(t, math.IsNaN(theirs))
	assert.InEpsilon(t, theirs, *l.ITL.Mean, 0.1)
	return l
}

const (
	cities = `{"type":"object","properties":{"city":{"type":"string","enum":["Paris","Rome"]}},"required":["city"],"additionalProperties":false}`
	schema = `--extra-body {"temperature":0,"response_format":{"type":"json_schema","json_schema":{"name":"city","schema":` + cities + `}}}`
	tool   = `-c 2 -n 4 --prompt-tokens 48 --output-tokens 48 --extra-body {"temperature":0,"tools":[{"type":"function","function":{"name":"weather","strict":true,"parameters":` + cities +
		`}}],"tool_choice":{"type":"function","function":{"name":"weather"}}}`
)

func TestVLLM(t *testing.T) {
	vllm := startEngine(t, "vllm", nil, "--max-model-len", "2048", "--enable-auto-tool-choice", "--tool-call-parser", "hermes")
	awaitReady(t, vllm.url+"/health")

	t.Run("chat", func(t *testing.T) { holdsAgainst(t, vllm, vllm.url, smallLoad) })
	if testing.Short() {
		return
	}

	for name, flags := range map[string]string{
		"completions": smallLoad + "--api completions",
		"responses":   smallLoad + "--api responses", "messages": smallLoad + "--api anthropic",
		"a tool call": tool, "a tool call that is forced on": "--ignore-eos " + tool,
	} {
		t.Run(name, func(t *testing.T) { holdsAgainst(t, vllm, vllm.url, flags) })
	}
	t.Run("a schema", func(t *testing.T) {
		assert.Equal(t, map[string]int{"stop": 4}, holdsAgainst(t, vllm, vllm.url, smallLoad+schema).FinishReasons, "it was not forced past its end")
	})
	kindsOfChat(t, vllm)
	t.Run("the README", func(t *testing.T) { readmeCommands(t, vllm.url) })
	t.Run("LiteLLM", func(t *testing.T) { throughLiteLLM(t, vllm) })
}

// throughLiteLLM ends by killing vLLM.
func throughLiteLLM(t *testing.T, vllm *engine) {
	gateway := startEngine(t, "litellm", []string{"CHAT_PORT=" + vllm.port})
	awaitReady(t, gateway.url+"/health/liveliness")
	for name, flags := range map[string]string{"chat": "", "forced": "--ignore-eos", "a schema": schema, "a schema that is forced on": "--ignore-eos " + schema} {
		t.Run("through LiteLLM, "+name, func(t *testing.T) { holdsAgainst(t, vllm, gateway.url, smallLoad+"--model smol "+flags) })
	}
	t.Run("a name that LiteLLM does not know", func(t *testing.T) {
		_, stderr := finish(t, command(t.TempDir(), gateway.url, smallLoad+"--model nonesuch"), 3)
		assert.Contains(t, stderr, `no model "nonesuch"`)
	})
	t.Run("LiteLLM's rate limit", func(t *testing.T) {
		l := decode[results.Run](t, command(t.TempDir(), gateway.url, "-c 2 -d 10s --warmup 0 --prompt-tokens 32 --output-tokens 2 --model smol-limited"), 1).Levels[0]
		assert.Equal(t, 2, l.Requests.Failed, "each user is turned away once, and then waits")
		assert.Contains(t, warnings(l), "rate_limited")
	})
	t.Run("vLLM dies behind LiteLLM", func(t *testing.T) {
		go func() {
			// The warm-up sends one request at a time, so two are those of the level.
			for t.Context().Err() == nil && total(vllm.metrics(), "vllm:num_requests_running") < 2 {
				time.Sleep(100 * time.Millisecond)
			}
			time.Sleep(time.Second)
			_ = syscall.Kill(-vllm.cmd.Process.Pid, syscall.SIGKILL)
		}()
		l := decode[results.Run](t, command(t.TempDir(), gateway.url, "-c 2 -n 2 --prompt-tokens 48 --output-tokens 500 --model smol --ignore-eos"), 3).Levels[0]
		assert.Equal(t, []any{2, "stopped_short"}, []any{l.Requests.Failed, l.Errors[0].Kind})
		assert.NotContains(t, warnings(l), "prompt_truncated")
	})
}

func TestSpeculationAndSGLang(t *testing.T) {
	notInShort(t)
	vllm := startEngine(t, "vllm", nil, "--max-model-len", "2048",
		"--speculative-config", `{"method":"ngram","num_speculative_tokens":4,"prompt_lookup_max":3,"prompt_lookup_min":1}`)
	sglang := startEngine(t, "sglang", nil, "--context-length", "2048", "--max-running-requests", "4", "--nccl-port", freePort(t))
	awaitReady(t, vllm.url+"/health")
	awaitReady(t, sglang.url+"/health")
	dataset := func(rows string) string {
		return "-c 2 -n 4 --output-tokens 24 --dataset " + file(t, "prompts.txt", rows)
	}

	// Only chat has a running count, so messages shows that speculation is also read rightly without one.
	repetitive := dataset("Repeat this ten times: " + strings.Repeat("the cat sat on the mat and ", 6) + "\n")
	for _, api := range []string{"chat", "anthropic"} {
		t.Run("speculation on "+api, func(t *testing.T) {
			l := holdsAgainst(t, vllm, vllm.url, repetitive+` --extra-body {"temperature":0} --api `+api)
			assert.Less(t, l.Gap.Count, l.Tokens.Output*3/4, "chunks held several tokens")
			assert.Greater(t, *l.Server.Acceptance, 0.2)
		})
	}
	for name, flags := range map[string]string{"chat": "", "completions": "--api completions", "responses": "--api responses", "a schema": schema} {
		t.Run("SGLang, "+name, func(t *testing.T) { holdsAgainst(t, sglang, sglang.url, smallLoad+flags) })
	}
	t.Run("SGLang's gauges lag", func(t *testing.T) {
		l := measure(t, sglang.url, "-c 6 -d 20s --prompt-tokens 32 --output-tokens 3").Levels[0]
		require.NotNil(t, l.Little.ServerInSystem)
		assert.NotContains(t, warnings(l), "server_mismatch")
	})
	t.Run("SGLang has seen the data set", func(t *testing.T) {
		line := dataset(strings.Repeat("one two three ", 40) + "\n" + strings.Repeat("four five six ", 40) + "\n")
		assert.NotContains(t, warnings(measure(t, sglang.url, line).Levels[0]), "cache_hits")
		assert.Contains(t, warnings(measure(t, sglang.url, line).Levels[0]), "cache_hits")
	})
}
