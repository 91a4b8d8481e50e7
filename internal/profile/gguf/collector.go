// Package gguf profiles a GGUF model from the safe side: it finds the model, the library and the collector,
// and runs the collector as a process of its own. It links nothing of llama.cpp.
package gguf

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
)

// Protocol changes whenever Request or Reply changes in a way that an older program would misread.
const Protocol = 2

// Request is what the collector reads on its standard input. The paths are absolute.
type Request struct {
	Protocol       int
	Library, Model string
	// Prompt, if set, takes the place of PromptTokens.
	Prompt                     string
	PromptTokens, OutputTokens int
	Batch, Threads             int
	// Context is the tokens that each sequence can hold; 0 for what it needs.
	Context int
	// StepTokens is the most prompt tokens in a pass.
	StepTokens int
	// FlashAttention is "on" or "off", and KVType one of KVTypes. Either is empty for the library's default.
	FlashAttention, KVType string
	// GPULayers is nil for the library's default.
	GPULayers *int
}

// Reply is a line of the collector's standard output: progress, and at last a profile or an error with its exit code.
type Reply struct {
	Say     string           `json:",omitempty"`
	Error   string           `json:",omitempty"`
	Code    int              `json:",omitempty"`
	Profile *profile.Profile `json:",omitempty"`
}

const collectorName = "loadtest-gguf"

// findCollector looks beside this program, and then in the folders of PATH.
func findCollector(getenv func(string) string) (string, error) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		return "", errors.New("--model needs Linux or macOS; on Windows, run it under WSL")
	}
	dirs := filepath.SplitList(getenv("PATH"))
	if self, err := os.Executable(); err == nil {
		target, _ := filepath.EvalSymlinks(self)
		dirs = append([]string{filepath.Dir(self), filepath.Dir(target)}, dirs...)
	}
	path := findProgram(collectorName, dirs)
	if path != "" {
		return path, nil
	}
	return "", fmt.Errorf("--model needs %s, which is neither beside loadtest nor on PATH; "+
		"it comes in the same release archive, or run go install ./cmd/%[1]s in a clone of loadtest", collectorName)
}

// findProgram passes over relative folders, so that nothing is run from wherever the user happens to be.
func findProgram(name string, dirs []string) string {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// collect runs the collector.
func collect(ctx context.Context, collector string, req Request, say func(string)) (*profile.Profile, error) {
	req.Protocol = Protocol
	input, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, collector, "collect")
	cmd.Dir = filepath.Dir(req.Library) // ggml loads backends from the working folder too
	var stderr bytes.Buffer
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w; it needs glibc or macOS, and a build for this machine",
			collector, err)
	}
	var last Reply
	for replies := json.NewDecoder(stdout); last.Profile == nil && last.Error == ""; {
		last = (Reply{})
		if replies.Decode(&last) != nil {
			last = Reply{}
			break
		}
		if last.Say != "" {
			say(last.Say)
		}
	}
	_ = stdout.Close()
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case last.Error != "":
		return nil, exit.With(max(last.Code, exit.Usage), errors.New(last.Error))
	case err != nil:
		return nil, fmt.Errorf("llama.cpp crashed (%w%s); "+
			"check that the model fits in memory and that llama-server can run it, "+
			"or name another build with --llama-lib",
			err, lastWords(stderr.String()))
	case last.Profile == nil || len(last.Profile.Phases) == 0:
		return nil, fmt.Errorf("%s gave no profile; install the one that came with this loadtest", collector)
	}
	return last.Profile, nil
}

// lastWords picks the failed assertion, or else the signal, out of the stack dumps around it.
func lastWords(stderr string) string {
	for _, mark := range []string{"GGML_ASSERT", "what():", ".cpp:", ".c:", "SIG", "panic:", "error"} {
		for line := range strings.Lines(stderr) {
			if strings.Contains(line, mark) {
				return ": " + human.Cut(human.Line(line), 300)
			}
		}
	}
	return ""
}
