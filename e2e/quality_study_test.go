//go:build e2e && study

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// SmolLM2-135M is the hard case: forced past its end it loops by itself, and it gets some questions wrong.
const briefReplies = " --output-tokens 32 -q --no-save"

func smolOnLlamaServer(t *testing.T) (url string) {
	file := filepath.Join(t.TempDir(), "smol.gguf")
	folder := filepath.Join(tools, "engines/models/HuggingFaceTB/SmolLM2-135M-Instruct")
	python := filepath.Join(tools, "python/bin/python")
	out, err := exec.Command(python, "convert_gguf.py", folder, file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return llamaServer(t, "tiny", 32, "--model", file, "--ctx-size", "8192") // of each flag, the last counts
}

func smolOnVLLM(t *testing.T, flags ...string) (url string) {
	e := startEngine(t, "vllm", nil, append(flags, "--max-model-len", "512")...)
	awaitReady(t, e.url+"/health")
	return e.url
}

func TestStudyOfRepliesOnSoundEngines(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"llama-server": smolOnLlamaServer,
		"vllm":         func(t *testing.T) string { return smolOnVLLM(t) },
	} {
		t.Run(name, func(t *testing.T) {
			const runs = 20
			url, alarms := start(t), 0
			var all results.Replies
			for i := range runs {
				// Greedy replies loop the most, and sampled ones get the most questions wrong.
				line := fmt.Sprintf(`--check -c 32 -n 32 --prompt-tokens 56 --extra-body {"temperature":%d}`, i%2)
				run, code := anyAnswer[results.Run](t, command(t.TempDir(), url, line+briefReplies), 0, 1)
				alarms += code
				for _, l := range run.Levels {
					all = all.Plus(&l.Quality.Replies)
				}
				t.Logf("run %d: %s; idle %+v; so far %+v",
					i+1, run.Answer.Headline, run.Method.Questions.CodeWords, all)
			}
			assert.Zero(t, alarms, "false alarms in %d runs", runs)
		})
	}
}

// The results are in docs/reference/quality.md.
func TestStudyOfRepliesOnABrokenEngine(t *testing.T) {
	url := smolOnVLLM(t, "--worker-cls", "broken_worker.BrokenWorker")

	// A sound engine loops too, so a few dozen replies do not always show the rise.
	const greedy = `-c 4,12 -n 120 --prompt-tokens 56 --extra-body {"temperature":0}`
	run, _ := anyAnswer[results.Run](t, command(t.TempDir(), url, greedy+briefReplies), 1)
	t.Logf("%v\n%+v", run.Answer.All(), run.Levels[1].Quality.Replies)
	assert.False(t, run.Levels[0].BadReplies())
	assert.Equal(t, results.CauseBadReplies, run.Levels[1].Diagnosis.Cause)

	// With so many tokens, the block holds the end of a prompt, and nothing of its reply.
	const checked = "--check -c 12 -n 60 --prompt-tokens 64"
	run, _ = anyAnswer[results.Run](t, command(t.TempDir(), url, checked+briefReplies), 1)
	t.Log(run.Answer.All())
	assert.Positive(t, run.Levels[0].Quality.Crossed+run.Levels[0].Quality.Wrong)
}
