//go:build linux || darwin

package gguf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/base/exit"
)

var header = "GGUF" + strings.Repeat("\x00", 20)

func put(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o777))
	return path
}

func env(name, value string) func(string) string {
	return func(asked string) string { return map[string]string{name: value}[asked] }
}

func TestAnOllamaModelIsFoundByName(t *testing.T) {
	store, sum := t.TempDir(), strings.Repeat("ab", 32)
	blob := put(t, store, "blobs/sha256-"+sum, header)
	manifest := `{"layers":[{"mediaType":"application/vnd.ollama.image.template","digest":"sha256:` +
		strings.Repeat("0", 64) +
		`"},{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:` + sum + `"}]}`
	for _, name := range []string{
		"registry.ollama.ai/library/llama3.2/latest", "registry.ollama.ai/ann/tuned/q4", "hf.co/Org/Model-GGUF/Q8_0",
	} {
		put(t, store, "manifests/"+name, manifest)
	}
	put(t, store, "manifests/registry.ollama.ai/library/big/cloud", `{"layers":[]}`)
	for _, name := range []string{"llama3.2", "llama3.2:latest", "ann/tuned:q4", "hf.co/Org/Model-GGUF:Q8_0"} {
		path, err := findModel(name, env("OLLAMA_MODELS", store))
		require.NoError(t, err)
		assert.Equal(t, blob, path)
	}
	_, err := findModel("llama3.2:1b", env("OLLAMA_MODELS", store))
	assert.ErrorContains(t, err, "Ollama has ann/tuned:q4, big:cloud, hf.co/org/model-gguf:q8_0, llama3.2")
	_, err = findModel("big:cloud", env("OLLAMA_MODELS", store))
	assert.ErrorContains(t, err, "no GGUF weights")
}

func TestWhatIsNoModelIsNamed(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		put(t, dir, "a", "version https://git-lfs.github.com/spec/v1"): "git lfs pull",
		put(t, dir, "b", `{"traceEvents":[]}`):                         "not a GGUF file",
		put(t, dir, "c", "GGUF"):                                       "cut short",
		dir:                                                            "is a folder",
		filepath.Join(dir, "d"):                                        "there is no file",
	} {
		_, err := findModel(path, env("OLLAMA_MODELS", dir))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheLibraryIsFound(t *testing.T) {
	prefix, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	library := put(t, prefix, "lib/libllama.so", "")
	put(t, prefix, "bin/llama-server", "")
	for _, c := range [][3]string{
		{library}, {prefix}, {filepath.Dir(library)},
		{"", "LOADTEST_LLAMA_LIB", prefix}, {"", "CONDA_PREFIX", prefix}, {"", "PATH", filepath.Join(prefix, "bin")},
	} {
		found, err := findLibrary(c[0], env(c[1], c[2]))
		require.NoError(t, err)
		assert.Equal(t, library, found, c)
	}
	_, err = findLibrary(t.TempDir(), env("CONDA_PREFIX", prefix))
	assert.ErrorContains(t, err, "there is no libllama", "a library that was not asked for must not stand in")
}

func TestACollectorThatFailsGivesNoProfile(t *testing.T) {
	for _, c := range []struct {
		script, want string
		code         int
	}{
		{`echo '{"Error":"cannot use it","Code":2}'; exit 2`, "cannot use it", exit.Usage},
		{
			`echo '{"Say":"Loading"}'; printf 'dump\nx.cpp:1: GGML_ASSERT(n) failed\n' >&2; kill -9 $$`,
			"GGML_ASSERT(n) failed", exit.Unmeasured,
		},
		{`echo '{"Profile":{"phases":[]}}'`, "gave no profile", exit.Unmeasured},
		{`echo hello`, "gave no profile", exit.Unmeasured},
	} {
		collector := put(t, t.TempDir(), collectorName, "#!/bin/sh\n"+c.script)
		p, err := collect(t.Context(), collector, Request{Library: collector}, func(string) {})
		assert.Nil(t, p)
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, c.code, exit.Code(err))
	}
}
