//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestPromptsHaveTheAskedLengthOnEveryAPI(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		for _, flags := range []string{"", "--api completions", "--api anthropic", "--api responses", "--prefix-tokens 200 --prefixes 2"} {
			dir := t.TempDir()
			// This model writes a token in under a millisecond. On a busy machine a short reply is read in one piece, and has no ITL.
			l := decode[results.Run](t, command(dir, url, "-c 2 -n 6 --prompt-tokens 30..500 --output-tokens 64 --out . "+flags), 0).Levels[0]
			assert.Equal(t, []int{6, 6 * 64, 6}, []int{l.Requests.OK, l.Tokens.Output, l.ITL.Count}, flags)
			saved, err := store.Read(dir)
			require.NoError(t, err)
			require.NoError(t, saved.Records(func(r *stats.Record) {
				assert.InDelta(t, r.AskedPrompt, *r.PromptTokens, max(3, 0.02*float64(r.AskedPrompt)), flags)
			}))
			assert.NotContains(t, warnings(l), "cache_hits", flags)
		}
	})
}

func TestConversationsFromAFile(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "talk"), []byte(`{"turns": ["hello there", "tell me more", "and then"]}`), 0o666))
		for _, api := range []string{"", "--api anthropic", "--api responses"} {
			turns := decode[results.Run](t, command(dir, url, "-c 1 -n 6 --output-tokens 8 --dataset talk "+api), 0).Levels[0].Turns
			require.Len(t, turns, 3)
			assert.Greater(t, *turns[2].PromptTokens, *turns[1].PromptTokens+8, "the reply is in the history")
		}
	})
}

func TestTheProbeOnOllama(t *testing.T) {
	c := decode[results.Probe](t, command(t.TempDir(), ollama(t, "tiny"), "probe --cold -n 3"), 0).Conditions
	require.Len(t, c, 4)
	warm, long, cached, cold := c[0], c[1], c[2], c[3]
	assert.InDelta(t, 1420, *long.PromptTokens, 28)
	assert.Less(t, *cached.Server.Prefill, *long.Server.Prefill)
	assert.Greater(t, *cold.Server.Load, *warm.Server.Load)
	assert.Greater(t, *cold.TTFT.P50, *cold.Server.Load)
}
