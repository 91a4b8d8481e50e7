//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// serverScript prints its key, leaves a child behind, and then behaves as its first argument says.
const serverScript = `#!/bin/sh
echo "args: $# $MODE key=$4"
sleep 600 &
echo $! >"child-$2"
case $1 in
oom) echo "CUDA error: out of memory"; exit 1 ;;
hangs) wait ;;
crashes) (until grep -qs . s/*crashes*/requests.jsonl; do sleep 0.02; done; kill -9 $$) &
  exec "$PROGRAM" serve --listen "$2" --step 100ms ;;
*) exec "$PROGRAM" serve --listen "$2" --slots "${1%% *}" --step 5ms ;;
esac
`

func sweepCommand(t *testing.T, values string, more ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{
		"sweep", "--json", "--out", "s", "-c", "4", "--output-tokens", "4", "--vary", "how=" + values,
		"--launch", "MODE='a b' PROGRAM=" + os.Args[0] + " sh server.sh {how} {port} --api-key hunter2hunter2",
	}, more...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "BE_LOADTEST=1", "LOADTEST_URL=none://", "GORACE=atexit_sleep_ms=0")
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "server.sh"), []byte(serverScript), 0o666))
	return cmd
}

func assertChildrenEnded(t *testing.T, dir string, want int) {
	files, _ := filepath.Glob(filepath.Join(dir, "child-*"))
	require.Len(t, files, want)
	for _, file := range files {
		text, _ := os.ReadFile(file)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		require.NoError(t, err)
		assert.Eventually(t, func() bool {
			state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
			return len(state) == 0 || state[0] == 'Z'
		}, 10*time.Second, 10*time.Millisecond)
	}
}

func TestASweepOutlivesItsServersAndLeavesNoneBehind(t *testing.T) {
	t.Parallel()
	cmd := sweepCommand(t, "1,oom,4 $(touch x); y,crashes", "-n", "24")
	out, err := cmd.Output()
	require.NoError(t, err)
	var s results.Sweep
	require.NoError(t, json.Unmarshal(out, &s))
	var outcomes []string
	for _, v := range s.Variants {
		outcomes = append(outcomes, v.Outcome)
		assert.Equal(t, v.Outcome == "ok", v.Rank != nil)
	}
	assert.Equal(t, []string{"ok", "launch_failed", "ok", "crashed"}, outcomes)
	assert.Contains(t, s.Variants[1].Error, "run out of memory")
	assert.Equal(t, []string{"args: 4 a b key=REDACTED", "CUDA error: out of memory"}, s.Variants[1].LogTail)
	assert.FileExists(t, filepath.Join(cmd.Dir, s.Variants[2].Run, "server.log"))
	assert.NoFileExists(t, filepath.Join(cmd.Dir, "x"))
	assertChildrenEnded(t, cmd.Dir, 4)

	require.NoError(t, filepath.WalkDir(filepath.Join(cmd.Dir, "s"), func(path string, _ os.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		assert.False(t, bytes.Contains(text, []byte("hunter2")), path)
		return err
	}))
}

func TestASearchGivesTheWinnersCommandAndNoSecret(t *testing.T) {
	t.Parallel()
	cmd := sweepCommand(t, "4", "-n", "4", "--warmup", "0", "--total-budget", "2m")
	cmd.Args = append(slices.DeleteFunc(cmd.Args, func(word string) bool { return word == "--json" }),
		"--vary", "k=sesame77,sesame88", "--exclude", "k=sesame88")
	cmd.Args[slices.Index(cmd.Args, "--launch")+1] += " --password {k}"
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Contains(t, strings.Join(strings.Fields(strings.ReplaceAll(string(out), "\\\n", "")), " "),
		"sh server.sh 4 '{port}' --api-key REDACTED --password REDACTED")
	require.NoError(t, filepath.WalkDir(filepath.Join(cmd.Dir, "s"), func(path string, _ os.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		assert.NotRegexp(t, "hunter2|sesame", path+string(text)+string(out), path)
		return err
	}))
}

func TestAServerThatNeverAnswersIsEnded(t *testing.T) {
	t.Parallel()
	cmd := sweepCommand(t, "hangs", "--launch-timeout", "300ms")
	out, _ := cmd.Output()
	assert.Equal(t, 3, cmd.ProcessState.ExitCode())
	assert.Contains(t, string(out), "raise --launch-timeout")
	assertChildrenEnded(t, cmd.Dir, 1)

	cmd = sweepCommand(t, "hangs")
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool {
		files, _ := filepath.Glob(filepath.Join(cmd.Dir, "child-*"))
		text, _ := os.ReadFile(append(files, "")[0])
		return len(text) > 0
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait()
	assert.Equal(t, 130, cmd.ProcessState.ExitCode())
	assertChildrenEnded(t, cmd.Dir, 1)
}
