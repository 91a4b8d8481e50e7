//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/profile"
)

// The sizes of make_tiny_gguf.py's tiny model, worked out from its shapes: F16 matrices, and F32 norms.
const (
	tinyKV      = 4 * 2 * 256 * 2
	tinyWeights = 2*4096*256*2 + 4*(4*256*256+3*256*768)*2 + 9*256*4
)

func llamaBuild(number string) string { return filepath.Join(tools, "llama-"+number) }

// llamaBuilds are those that are installed.
func llamaBuilds() []string {
	if testing.Short() {
		return []string{"9222"}
	}
	return []string{"5649", "8646", "9222"}
}

func profiling(t *testing.T, library, path, flags string) *exec.Cmd {
	return command(t.TempDir(), "none://", fmt.Sprintf("profile --threads 1 --llama-lib %s --model %s %s", library, path, flags))
}

func moduleNamed(t *testing.T, ph *profile.Phase, name string) profile.Module {
	i := slices.IndexFunc(ph.Modules, func(m profile.Module) bool { return m.Name == name })
	require.GreaterOrEqual(t, i, 0, "%s has no %s", ph.Name, name)
	return ph.Modules[i]
}

func TestProfileInEachLlamaBuild(t *testing.T) {
	for _, build := range llamaBuilds() {
		for _, c := range []struct{ batch, prompt, prefills int }{{1, 1, 1}, {1, 520, 2}, {3, 20, 3}} {
			t.Run(fmt.Sprint(build, c), func(t *testing.T) {
				flags := fmt.Sprintf("--batch %d --prompt-tokens %d --output-tokens 6 --context 1024 --gpu-layers 0", c.batch, c.prompt)
				p := decode[profile.Profile](t, profiling(t, llamaBuild(build), model("tiny"), flags), 0)
				prefill, decoding := p.Phase(profile.Prefill), p.Phase(profile.Decode)
				assert.Equal(t, []int{c.prefills, c.batch * c.prompt, 5, c.batch * 5}, []int{prefill.Passes, *prefill.Tokens, decoding.Passes, *decoding.Tokens})
				assert.Equal(t, c.batch, moduleNamed(t, prefill, "output").Calls)
				for _, m := range decoding.Modules {
					assert.Equal(t, 5, m.Calls, m.Name)
				}
				for _, name := range []string{"attn_norm", "attn_q", "rope", "kv_write", "attention", "attn_output", "ffn_gate", "ffn_act", "ffn_down"} {
					assert.Equal(t, 3, *moduleNamed(t, decoding, "blk.3."+name).Layer)
				}
				assert.Equal(t, int64(256*768*2), *moduleNamed(t, decoding, "blk.0.ffn_up").WeightsBytes)
				assert.Positive(t, *p.Overhead)

				var sum int64
				for _, w := range p.Weights {
					sum += w.Bytes
					assert.NotEqual(t, "(unused)", w.Name)
				}
				assert.Equal(t, []int64{tinyWeights, tinyWeights}, []int64{*p.WeightsBytes, sum})
				kv := int64(c.batch) * tinyKV
				assert.Equal(t, []int64{tinyKV, tinyKV / 4, 5 * kv, int64(c.prompt+5) * kv, 1024 * kv},
					[]int64{p.KVCache.BytesPerToken, p.KVCache.Layers[3].BytesPerToken, p.KVCache.GrowthBytes, p.KVCache.UsedBytes, p.KVCache.ReservedBytes})
			})
		}
	}
}

// shim builds a libllama that passes all but the given functions on to the real one.
func shim(t *testing.T, functions string) (dir string) {
	dir = t.TempDir()
	source, real := filepath.Join(dir, "shim.c"), filepath.Join(llamaBuild("9222"), "lib")
	require.NoError(t, os.WriteFile(source, []byte(`#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "llama.h"
#define REAL(f) ((__typeof__(&f))dlsym(RTLD_NEXT, #f))
`+functions), 0o666))
	out, err := exec.Command("cc", "-shared", "-fPIC", "-o", filepath.Join(dir, "libllama.so"), source, "-I", filepath.Join(real, "../include"),
		"-Wl,--no-as-needed,-rpath,"+real, filepath.Join(real, "libllama.so")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dir
}

func TestProfileSinglesOutAModuleMadeSlower(t *testing.T) {
	notInShort(t)
	library := shim(t, `
static ggml_backend_sched_eval_callback theirs;
static bool slowly(struct ggml_tensor *t, bool ask, void *data) {
	if (!ask && t->src[0] && !strcmp(t->src[0]->name, "blk.2.ffn_up.weight")) usleep(50000);
	return theirs(t, ask, data);
}
struct llama_context *llama_init_from_model(struct llama_model *m, struct llama_context_params p) {
	if (p.cb_eval) theirs = p.cb_eval, p.cb_eval = slowly;
	return REAL(llama_init_from_model)(m, p);
}`)
	p := decode[profile.Profile](t, profiling(t, library, model("tiny"), "--prompt hello --output-tokens 6"), 0)
	ph := p.Phase(profile.Decode)
	require.NotEmpty(t, ph.Outliers)
	assert.Equal(t, []string{"blk.2.ffn_up", "blk.2.ffn_up"}, []string{ph.Outliers[0].Name, ph.Modules[0].Name})
	assert.GreaterOrEqual(t, ph.Modules[0].TotalMs, 5*50.0)
	assert.Greater(t, *ph.Overhead, 1.15, "only the watched context was slowed")
}

func TestProfileRefusesALibraryThatItCannotTrust(t *testing.T) {
	for want, c := range map[string]struct {
		functions string
		code      int
	}{
		"never called the eval callback": {`struct llama_context *llama_init_from_model(struct llama_model *m, struct llama_context_params p) {
			p.cb_eval = 0; return REAL(llama_init_from_model)(m, p); }`, 2},
		"0 places could hold its eval callback": {`struct llama_context_params llama_context_default_params(void) {
			struct llama_context_params p = REAL(llama_context_default_params)(); p.type_k = GGML_TYPE_BF16; return p; }`, 2},
		"not laid out as we expect": {`static int moved;
			void llama_memory_clear(llama_memory_t m, bool data) { moved = 8; }
			const char *ggml_get_name(const struct ggml_tensor *t) { return t->name + moved; }`, 2},
		"llama.cpp crashed": {`int32_t llama_decode(struct llama_context *c, struct llama_batch b) { abort(); }`, 3},
	} {
		stdout, stderr := finish(t, profiling(t, shim(t, c.functions), model("tiny"), "--prompt-tokens 4"), c.code)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
	_, stderr := finish(t, profiling(t, filepath.Join(llamaBuild("9222"), "lib/libggml-base.so"), model("tiny"), ""), 2)
	assert.Contains(t, stderr, "it has no function llama_")
}

func TestProfileRefusesWhatTheModelCannotDo(t *testing.T) {
	whole, err := os.ReadFile(model("tiny"))
	require.NoError(t, err)
	cut := filepath.Join(t.TempDir(), "cut.gguf")
	for _, size := range []int{1000, len(whole) - 1000} {
		require.NoError(t, os.WriteFile(cut, whole[:size], 0o666))
		_, stderr := finish(t, profiling(t, llamaBuild("9222"), cut, ""), 2)
		assert.Contains(t, stderr, "cut short")
	}
	_, stderr := finish(t, profiling(t, llamaBuild("9222"), model("tiny"), "--prompt-tokens 9000"), 2)
	assert.Contains(t, stderr, "the model has 8192")
}

func TestProfileSetsBatchesSideBySide(t *testing.T) {
	notInShort(t)
	cmd := profiling(t, llamaBuild("9222"), model("tiny"), "--batch 1,2 --prompt-tokens 8 --output-tokens 3 --html p.html")
	stdout, _ := finish(t, cmd, 0)
	assert.Regexp(t, `(?s)SIDE BY SIDE.*KV growth.*tiny, batch 1 +10.5 MiB +4 KiB +8 KiB.*tiny, batch 2 +10.5 MiB +4 KiB +16 KiB`, stdout)
	assert.FileExists(t, filepath.Join(cmd.Dir, "p.html"))
}

func TestProfileOfAnOllamaModel(t *testing.T) {
	ollama(t, "small")
	stores, err := filepath.Glob(filepath.Join(t.TempDir(), "../*/.ollama/models")) // its home is another of this test's folders
	require.NoError(t, err)
	require.Len(t, stores, 1)
	cmd := command(t.TempDir(), "none://", "profile --model small:latest --prompt-tokens 4 --output-tokens 2")
	cmd.Env = append(cmd.Env, "OLLAMA_MODELS="+stores[0], "PATH="+filepath.Join(llamaBuild("8646"), "bin"))
	p := decode[profile.Profile](t, cmd, 0)
	assert.Len(t, p.KVCache.Layers, 12)
	assert.Contains(t, p.Method.Engine, "llama-8646", "the library beside the llama-server on PATH")
}

func TestProfileEndsItsCollectorOnASignal(t *testing.T) {
	// The collector sends the signal itself, so that it is sure to be running.
	pidFile := filepath.Join(t.TempDir(), "pid")
	library := shim(t, fmt.Sprintf(`#include <signal.h>
int32_t llama_decode(struct llama_context *c, struct llama_batch b) {
	FILE *f = fopen(%q, "w"); fprintf(f, "%%d", getpid()); fclose(f);
	kill(getppid(), SIGTERM);
	for (int i = 0; i < 600; i++) usleep(100000);
	return 1;
}`, pidFile))
	finish(t, profiling(t, library, model("tiny"), ""), 143)
	text, err := os.ReadFile(pidFile)
	require.NoError(t, err)
	var pid int
	_, err = fmt.Sscan(string(text), &pid)
	require.NoError(t, err)
	assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
}
