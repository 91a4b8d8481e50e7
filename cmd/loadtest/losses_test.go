//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

func TestAKilledSweepTakesItsWrappersChildrenWithIt(t *testing.T) {
	t.Parallel()
	cmd := sweepCommand(t, "hangs")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool {
		watched := exec.Command("pgrep", "-P", strconv.Itoa(cmd.Process.Pid), "-f", "watchdog").Run() == nil
		children, _ := filepath.Glob(filepath.Join(cmd.Dir, "child-*"))
		child, _ := os.ReadFile(append(children, "")[0])
		return watched && len(child) > 0
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), "its whole group, as a CI job's end does")
	_ = cmd.Wait()
	assertChildrenEnded(t, cmd.Dir, 1)
}

// fullDisk stops each file at 16 KB, which is enough for a run.json and some 40 records.
const fullDisk, brief = `ulimit -f 16; `, " --sim -c 8 -n 100 --prompt-tokens 8 --output-tokens 2 "

func TestWhatWasWrittenBeforeAFullDiskCanBeReported(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.Equal(t, 3, start(t, dir, fullDisk+`"$0"`+brief+"--out run").code())
	records, err := os.ReadFile(filepath.Join(dir, "run", store.RecordsFile))
	require.NoError(t, err)

	p := start(t, dir, `"$0" report run --json --html page.html`)
	require.Equal(t, 0, p.code(), &p.stderr)
	var run results.Run
	require.NoError(t, json.Unmarshal(p.stdout.Bytes(), &run))
	assert.True(t, run.Interrupted)
	assert.Equal(t, bytes.Count(records, []byte("}\n")), run.Levels[0].Requests.OK)
	assert.Greater(t, run.Levels[0].Requests.OK, 10)
}

func TestASweepGoesOnAfterAFullDisk(t *testing.T) {
	t.Parallel()
	const sweep = `"$0" sweep --vary seed=1,2 --resume` + brief
	dir := t.TempDir()
	p := start(t, dir, fullDisk+sweep+"--out s")
	assert.Equal(t, 3, p.code())
	assert.Contains(t, p.stderr.String(), "--resume tries it again")

	p = start(t, dir, sweep+"--out s")
	require.Equal(t, 0, p.code(), &p.stderr)
	s, err := store.ReadSweep(filepath.Join(dir, "s"))
	require.NoError(t, err)
	assert.Equal(t, []string{"ok", "ok"}, []string{s.Variants[0].Outcome, s.Variants[1].Outcome})
}

func TestAnExportToRedirectedOutputIsNotWrittenOver(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), `"$0"`+brief+`--junit /dev/stdout >both && echo "$(<both)"`)
	require.Equal(t, 0, p.code(), &p.stderr)
	assert.Regexp(t, `(?s)^<\?xml.*</testsuites>.*100 of 100 requests ok`, p.stdout.String())
}
