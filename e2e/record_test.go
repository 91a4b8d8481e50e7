//go:build e2e

package e2e

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recordAgents runs engines/agent.py through the proxy, and returns the recording's path and what the proxy said.
func recordAgents(t *testing.T, e *engine, flags string) (path, said string) {
	path = filepath.Join(t.TempDir(), "agents.jsonl")
	proxy := command(t.TempDir(), e.url, "record --listen 0 --out "+path)
	pipe, err := proxy.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, proxy.Start())
	defer func() { _ = proxy.Process.Kill() }()
	out := bufio.NewReader(pipe)
	first, err := out.ReadString('\n')
	require.NoError(t, err)

	args := strings.Fields("engines/agent.py " + strings.TrimPrefix(first, "recording at ") + flags)
	finish(t, exec.Command(filepath.Join(tools, "engines/vllm/bin/python"), args...), 0)
	require.NoError(t, proxy.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(out)
	require.NoError(t, proxy.Wait())
	return path, string(rest)
}

// replaysTruly holds a replay against the engine's own counts of the original.
func replaysTruly(t *testing.T, e *engine, agentFlags, want string) {
	for name, flags := range map[string]string{"with usage": " --usage", "without usage": ""} {
		t.Run(name, func(t *testing.T) {
			before := e.metrics()
			path, said := recordAgents(t, e, agentFlags+flags)
			after := e.metrics()
			rise := func(name string) float64 { return total(after, "vllm:"+name) - total(before, "vllm:"+name) }
			prompt, output := rise("prompt_tokens_total"), rise("generation_tokens_total")
			cached := rise("prefix_cache_hits_total") / prompt
			assert.Contains(t, said, want)

			l := measure(t, e.url, "--trace "+path).Levels[0]
			t.Logf("original and replay: %.0f and %d in prompts, %.0f and %d in replies, %.1f%% and %.1f%% cached",
				prompt, *l.Tokens.Prompt, output, l.Tokens.Output, 100*cached, 100**l.Lengths.CachedShare)
			assert.InEpsilon(t, prompt, *l.Tokens.Prompt, 0.03)
			assert.InEpsilon(t, output, l.Tokens.Output, 0.03)
			assert.InDelta(t, cached, *l.Lengths.CachedShare, 0.03)
		})
	}
}

func TestARecordingReplaysTruly(t *testing.T) {
	notInShort(t)
	t.Run("the timed worker", func(t *testing.T) {
		vllm := startEngine(t, "vllm-timed", nil)
		awaitReady(t, vllm.url+"/health")
		replaysTruly(t, vllm, "", "36 requests in 4 sessions")
	})
	t.Run("real weights", func(t *testing.T) {
		vllm := startEngine(t, "vllm", nil, "--max-model-len", "2048", "--enable-prompt-tokens-details")
		awaitReady(t, vllm.url+"/health")
		replaysTruly(t, vllm, "--agents 2 --size 600 --reply 40", "18 requests")
	})
}
