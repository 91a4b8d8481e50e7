// Package rig runs whole commands in a test, so that a rule is tested beside its code and as a user meets it.
//
// It imports the command line, so only an external test package, such as judge_test, can use it.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/loadtest/loadtest/internal/cli"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// Main is a package's TestMain. It fails if a command has left a goroutine behind.
func Main(m *testing.M) {
	// A test's heap is tiny and all garbage, so by default it would be collected every few milliseconds.
	const gcPercent = 800
	debug.SetGCPercent(gcPercent)
	goleak.VerifyTestMain(m)
}

// Rig runs commands. Its dialer reaches only the server that the test gave it.
type Rig struct {
	*testing.T
	// Ctx is that of the next command.
	Ctx  context.Context
	Env  map[string]string
	Dial target.Dialer
	// fileless says that the working folder is not the test's own.
	fileless bool
}

// Virtual runs a test in virtual time, in an empty folder.
// The working folder belongs to the process, so the test cannot be parallel.
func Virtual(t *testing.T, test func(*Rig)) {
	t.Chdir(t.TempDir())
	inVirtualTime(t, test)
}

// Fileless is [Virtual] for a test that names no file, and so can be parallel. Its runs are saved out of sight.
func Fileless(t *testing.T, test func(*Rig)) {
	inVirtualTime(t, func(r *Rig) {
		r.fileless = true
		test(r)
	})
}

func inVirtualTime(t *testing.T, test func(*Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &Rig{T: t, Ctx: t.Context(), Env: map[string]string{"LOADTEST_URL": testnet.URL}}
		r.Serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			t.Errorf("unexpected request for %s", req.URL)
		}))
		test(r)
	})
}

// SkipIfShort marks a test that is mostly arithmetic or parsing, and very slow under the race detector.
func SkipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
}

// Actual is a rig on the real clock and network.
// Its default address cannot be parsed, so each command must name its server.
func Actual(t *testing.T) *Rig {
	t.Chdir(t.TempDir())
	return &Rig{T: t, Ctx: t.Context(), Env: map[string]string{"LOADTEST_URL": "none://"}}
}

func (r *Rig) Serve(h http.Handler) { r.Dial = testnet.Serve(r.T, h) }

func (r *Rig) Simulator(spec string) http.Handler {
	config, err := live.ParseSimulator(spec)
	require.NoError(r, err)
	return sim.New(r.Context(), config)
}

func (r *Rig) Simulate(spec string) { r.Serve(r.Simulator(spec)) }

// InterruptAfter sends the next command a Ctrl-C.
func (r *Rig) InterruptAfter(d time.Duration) {
	ctx, cancel := context.WithCancelCause(r.Context())
	time.AfterFunc(d, func() { cancel(cli.Signal(2)) })
	r.Ctx = ctx
}

type Result struct {
	Code           int
	Stdout, Stderr string
	Took           time.Duration
}

// lockedBuffer is written by the live view too.
type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

// Run splits its command line at spaces; further arguments are taken whole.
func (r *Rig) Run(line string, more ...string) Result {
	var stdout, stderr lockedBuffer
	began := time.Now()
	app := cli.App{
		Stdout: &stdout, Stderr: &stderr, Getenv: func(name string) string { return r.Env[name] },
		Dial: r.Dial, VirtualTime: r.Dial != nil,
	}
	args := append(strings.Fields(line), more...)
	if r.fileless && len(args) > 0 && !slices.Contains(args, "--no-save") {
		args = append(args, "--out", r.TempDir())
	}
	code := app.Run(r.Ctx, args)
	r.Ctx = r.Context()
	return Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String(), Took: time.Since(began)}
}

// Decode runs a command with --json and requires its exit code.
func Decode[T any](r *Rig, code int, line string, more ...string) *T {
	r.Helper()
	res := r.Run(line, append(more, "--json")...)
	require.Equal(r, code, res.Code, res.Stderr)
	document := new(T)
	require.NoError(r, json.Unmarshal([]byte(res.Stdout), document), res.Stderr)
	return document
}

func (r *Rig) JSON(code int, line string, more ...string) *results.Run {
	r.Helper()
	return Decode[results.Run](r, code, line, more...)
}

func (r *Rig) Level(code int, line string) *results.Level {
	r.Helper()
	return r.JSON(code, line).Levels[0]
}

// Beside starts a command, and returns a function that waits for its end.
func (r *Rig) Beside(line string) (wait func() Result) {
	own, done := *r, make(chan Result, 1)
	go func() { done <- own.Run(line) }()
	return func() Result { return <-done }
}

// Answered runs a command with --json, and gives its exit code and its document.
func Answered[T any](r *Rig, line string) (int, *T) {
	r.Helper()
	res := r.Run(line, "--json")
	document := new(T)
	require.NoError(r, json.Unmarshal([]byte(res.Stdout), document), "%s\n%s", line, res.Stderr)
	return res.Code, document
}
