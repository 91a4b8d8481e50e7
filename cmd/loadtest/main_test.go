//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/sim"
)

// These tests need a real process, so the test binary stands in for loadtest.
func TestMain(m *testing.M) {
	if os.Getenv("BE_LOADTEST") != "" {
		main()
	}
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs a shell line, in which "$0" is loadtest.
func start(t *testing.T, dir, line string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), "bash", "-c", line, os.Args[0])}
	p.Dir, p.Stdout, p.Stderr = dir, &p.stdout, &p.stderr
	p.Env = []string{"BE_LOADTEST=1", "LOADTEST_URL=none://", "GORACE=atexit_sleep_ms=0"}
	require.NoError(t, p.Start())
	return p
}

func (p *process) code() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

// running starts a long run, and returns once some records are on disk.
func running(t *testing.T) (p *process, dir string) {
	dir = t.TempDir()
	p = start(t, dir, `exec "$0" --sim -c 4 -d 1m --output-tokens 8 --out .`)
	require.Eventually(t, func() bool {
		records, _ := os.ReadFile(filepath.Join(dir, store.RecordsFile))
		return bytes.Count(records, []byte("\n")) >= 3
	}, 30*time.Second, 10*time.Millisecond)
	return p, dir
}

func TestASignalReportsAndSaves(t *testing.T) {
	t.Parallel()
	for signal, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		p, dir := running(t)
		require.NoError(t, p.Process.Signal(signal))
		assert.Equal(t, want, p.code())
		assert.Contains(t, p.stdout.String(), "INTERRUPTED")
		saved, err := store.Read(dir)
		require.NoError(t, err)
		assert.Equal(t, results.StoppedInterrupted, saved.Levels[0].Stopped)
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	// Writing rows to a pipe that is never read holds up the first signal's orderly end.
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "full"), 0o666))
	pipe, err := os.OpenFile(filepath.Join(dir, "full"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { _ = pipe.Close() }()
	_, err = pipe.Write(make([]byte, 64<<10))
	require.NoError(t, err)

	p := start(t, dir, `exec "$0" --sim -c 1 -d 1m --out run >full`)
	for _, ready := range []func(*store.Saved) bool{
		func(s *store.Saved) bool { return len(s.Levels) > 0 }, func(s *store.Saved) bool { return !s.Unfinished() },
	} {
		require.Eventually(t, func() bool {
			saved, err := store.Read(filepath.Join(dir, "run"))
			return err == nil && ready(saved)
		}, 30*time.Second, 10*time.Millisecond)
		require.NoError(t, p.Process.Signal(syscall.SIGINT))
	}
	assert.Equal(t, 130, p.code())
}

func TestAKilledRunCanBeReported(t *testing.T) {
	t.Parallel()
	p, dir := running(t)
	require.NoError(t, p.Process.Kill())
	p.code()
	path := filepath.Join(dir, store.RecordsFile)
	records, err := os.ReadFile(path)
	require.NoError(t, err)
	torn := records[:len(records)-20]
	require.NoError(t, os.WriteFile(path, torn, 0o666))

	p = start(t, dir, `"$0" report . --json`)
	require.Equal(t, 0, p.code(), &p.stderr)
	var run results.Run
	require.NoError(t, json.Unmarshal(p.stdout.Bytes(), &run))
	assert.True(t, run.Interrupted)
	assert.Equal(t, bytes.Count(torn, []byte("\n")), run.Levels[0].Requests.OK)
}

func TestAFullDiskStillGivesTheTable(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), `ulimit -f 16; "$0" --sim -c 8 -n 100 --prompt-tokens 8 --output-tokens 2`)
	assert.Equal(t, 3, p.code())
	assert.Contains(t, p.stdout.String(), "100 of 100 requests ok")
	assert.Contains(t, p.stderr.String(), "the run cannot be saved")
}

func simulator(t *testing.T, spec string, seen func(*http.Request)) string {
	config, err := live.ParseSimulator(spec)
	require.NoError(t, err)
	h := sim.New(t.Context(), config)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen(r)
		h.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func TestTheOpenFileLimitIsTheClientsFault(t *testing.T) {
	t.Parallel()
	url := simulator(t, "step=100ms", func(*http.Request) {})
	for _, load := range []string{"-c 1000", "--rate 2000"} {
		p := start(t, t.TempDir(), `ulimit -n 256; "$0" -n 1000 --warmup 0 --url `+url+" "+load)
		assert.Equal(t, 3, p.code())
		assert.Contains(t, p.stderr.String(), "ulimit -n")
		assert.NotContains(t, p.stdout.String(), "Errors")
	}
}

func TestAProxyIsHonouredAndOnlyTheTargetIsContacted(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	proxy := simulator(t, "quick", func(r *http.Request) {
		calls.Add(1)
		assert.True(t, strings.HasPrefix(r.RequestURI, "http://server.invalid/"), r.RequestURI)
	})
	p := start(t, t.TempDir(),
		"HTTP_PROXY="+proxy+" HTTPS_PROXY="+proxy+` "$0" --url server.invalid -c 2 -n 10 --output-tokens 2`)
	assert.Equal(t, 0, p.code(), &p.stderr)
	assert.Greater(t, calls.Load(), int64(10))
}

func TestSelftestMeasuresAgainstItsOwnServer(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), `"$0" selftest --max-rate 20 -d 200ms --json`)
	assert.Contains(t, []int{0, 3}, p.code(), "how accurate it is depends on the machine")
	var r results.Selftest
	require.NoError(t, json.Unmarshal(p.stdout.Bytes(), &r), &p.stderr)
	require.Len(t, r.Steps, 1)
	assert.NotNil(t, r.Steps[0].TTFT50)
	assert.Positive(t, r.Steps[0].Streams)
}

func TestAReaderThatLeavesDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := start(t, dir,
		`"$0" --sim -c 2 -n 20 --output-tokens 8 --out . --slo "ttft<1us" 2>&1 | true; exit ${PIPESTATUS[0]}`)
	assert.Equal(t, 1, p.code(), "the verdict's own code")
	saved, err := store.Read(dir)
	require.NoError(t, err)
	assert.Equal(t, []any{false, 20}, []any{saved.Interrupted, saved.Levels[0].Requests.OK})
}
