//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/results"
)

func TestMoreSlotsShortenTheWaitAndSlowEachStream(t *testing.T) {
	notInShort(t)
	cmd := command(t.TempDir(), "none://", "sweep --vary slots=1,4,many -c 4 -n 24 --prompt-tokens 24 --output-tokens 64 --launch")
	cmd.Args = append(cmd.Args, filepath.Join(llamaBuild("9222"), "bin/llama-server")+" -m "+model("tiny")+" -t 1 -c 2048 -np {slots} --port {port}")
	s := decode[results.Sweep](t, cmd, 0)
	one, four, broken := s.Variants[0].Best.Figures, s.Variants[1].Best.Figures, s.Variants[2]
	assert.Less(t, four["ttft_ms.p50"], one["ttft_ms.p50"]/2)
	assert.Greater(t, four["itl_ms.p50"], one["itl_ms.p50"])
	assert.Equal(t, results.VariantLaunchFailed, broken.Outcome)
	assert.NotEmpty(t, broken.LogTail)
}

func TestARealServerIsFittedAndPredicted(t *testing.T) {
	notInShort(t)
	dir, url := t.TempDir(), llamaServer(t, "tiny", 2)
	// So short a fit on a shared machine may be called poor, and is saved all the same.
	_ = command(dir, url, "fit --budget 15s --out fit.json").Run()
	const load = "-c 4 -n 24 --prompt-tokens 64 --output-tokens 48"
	predicted, _ := anyAnswer[results.Run](t, command(dir, "none://", "predict fit.json "+load), 0, 4)
	assert.Equal(t, 2, predicted.Method.Server.Slots)
	ratio := *predicted.Levels[0].E2E.P50 / *measure(t, url, load).Levels[0].E2E.P50
	assert.True(t, ratio > 1.0/3 && ratio < 3, "%v", ratio)
}

func TestTheProfilersSwitchesInEachLlamaBuild(t *testing.T) {
	notInShort(t)
	for _, build := range llamaBuilds() {
		profiles := func(flags string) []*profile.Profile {
			all := decode[struct{ Profiles []*profile.Profile }](t, profiling(t, llamaBuild(build), model("tiny"), "--prompt-tokens 40 --output-tokens 3 "+flags), 0).Profiles
			require.Len(t, all, 2)
			return all
		}
		flash := profiles("--flash-attn off,on")
		assert.Equal(t, []bool{false, true}, []bool{*flash[0].Method.FlashAttention, *flash[1].Method.FlashAttention}, build)
		assert.EqualValues(t, 2*4096*256+4*(4*256*256+3*256*768)+9*256, flash[0].Method.Parameters)
		cache := profiles("--cache-type f16,q8_0 --ubatch-size 32")
		assert.Equal(t, []int64{tinyKV, tinyKV / 64 * 34}, []int64{cache[0].KVCache.BytesPerToken, cache[1].KVCache.BytesPerToken}, build)
		assert.Equal(t, 2, cache[0].Phase(profile.Prefill).Passes)
	}
}
