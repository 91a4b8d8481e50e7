package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/pkg/stats"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig runs commands in an empty folder. Its dialer reaches only the server that the test gave it.
type rig struct {
	*testing.T
	ctx  context.Context
	env  map[string]string
	dial target.Dialer
}

// virtual runs a test in virtual time.
func virtual(t *testing.T, test func(*rig)) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: t.Context(), env: map[string]string{"LOADTEST_URL": testnet.URL}}
		r.serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { t.Errorf("unexpected request for %s", req.URL) }))
		test(r)
	})
}

// skipIfShort marks a test that is mostly arithmetic or parsing, and very slow under the race detector.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
}

// actual is a rig on the real clock and network. Its default address cannot be parsed, so each command must name its server.
func actual(t *testing.T) *rig {
	t.Chdir(t.TempDir())
	return &rig{T: t, ctx: t.Context(), env: map[string]string{"LOADTEST_URL": "none://"}}
}

func (r *rig) serve(h http.Handler) { r.dial = testnet.Serve(r.T, h) }

func (r *rig) simulator(spec string) http.Handler {
	config, err := experiment.ParseSimulator(spec)
	require.NoError(r, err)
	return sim.New(r.Context(), config)
}

func (r *rig) simulate(spec string) { r.serve(r.simulator(spec)) }

// interruptAfter sends the next command a Ctrl-C.
func (r *rig) interruptAfter(d time.Duration) {
	ctx, cancel := context.WithCancelCause(r.Context())
	time.AfterFunc(d, func() { cancel(Signal(2)) })
	r.ctx = ctx
}

type result struct {
	code           int
	stdout, stderr string
	took           time.Duration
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

// run splits its command line at spaces; further arguments are taken whole.
func (r *rig) run(line string, more ...string) result {
	var stdout, stderr lockedBuffer
	began := time.Now()
	app := App{Stdout: &stdout, Stderr: &stderr, Getenv: func(name string) string { return r.env[name] }, Dial: r.dial, VirtualTime: r.dial != nil}
	code := app.Run(r.ctx, append(strings.Fields(line), more...))
	r.ctx = r.Context()
	return result{code, stdout.String(), stderr.String(), time.Since(began)}
}

// decode runs a command with --json and requires its exit code.
func decode[T any](r *rig, code int, line string, more ...string) *T {
	r.Helper()
	res := r.run(line, append(more, "--json")...)
	require.Equal(r, code, res.code, res.stderr)
	document := new(T)
	require.NoError(r, json.Unmarshal([]byte(res.stdout), document), res.stderr)
	return document
}

func (r *rig) json(code int, line string, more ...string) *results.Run {
	r.Helper()
	return decode[results.Run](r, code, line, more...)
}

func (r *rig) level(code int, line string) *results.Level {
	r.Helper()
	return r.json(code, line).Levels[0]
}

func (r *rig) records(dir string) (records []*stats.Record) {
	saved, err := store.Read(dir)
	require.NoError(r, err)
	require.NoError(r, saved.Records(func(rec *stats.Record) { records = append(records, rec) }))
	return records
}

func codes(l *results.Level) (list []string) {
	for _, w := range l.Warnings {
		list = append(list, string(w.Code))
	}
	return list
}

// oneLine undoes the wrapping of a report.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// asked is a chat request as a mock sees it.
type asked struct {
	Headers   http.Header
	Body      map[string]any
	Prompt    string
	MaxTokens int
	At        time.Time
}

// mock is a plain OpenAI-style server that logs what it is asked.
type mock struct {
	// answer, if set, handles requests for more than one token, which the preflight's are not.
	answer func(w *reply, n int)

	mu  sync.Mutex
	log []asked
}

// reply writes a mock's answer.
type reply struct {
	http.ResponseWriter
	asked
	ctx context.Context
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/v1/models"):
		_, _ = io.WriteString(w, `{"data":[{"id":"mock"}]}`)
		return
	case !strings.HasSuffix(r.URL.Path, "/v1/chat/completions"):
		http.NotFound(w, r)
		return
	}
	a := asked{Headers: r.Header, At: time.Now()}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &a.Body)
	limit, _ := a.Body["max_tokens"].(float64)
	a.MaxTokens = int(limit)
	for _, message := range a.Body["messages"].([]any) {
		a.Prompt += fmt.Sprint(message.(map[string]any)["content"], " ")
	}
	out := &reply{w, a, r.Context()}
	if a.MaxTokens <= 1 {
		out.stream(1, 0)
		return
	}
	m.mu.Lock()
	m.log = append(m.log, a)
	n := len(m.log)
	m.mu.Unlock()
	if m.answer == nil {
		out.stream(a.MaxTokens, ms)
	} else {
		m.answer(out, n)
	}
}

func (w *reply) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.ctx.Done():
	}
}

func (w *reply) send(format string, args ...any) {
	_, _ = fmt.Fprintf(w, "data: "+format+"\n\n", args...)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

// tokens sends each after a gap.
func (w *reply) tokens(n int, gap time.Duration) {
	for range n {
		w.sleep(gap)
		w.send(`{"choices":[{"delta":{"content":" re"}}]}`)
	}
}

func (w *reply) finish(prompt, output, cached int) {
	w.send(`{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`, prompt, output, cached)
}

func (w *reply) words() int { return len(strings.Fields(w.Prompt)) }

func (w *reply) stream(n int, gap time.Duration) {
	w.tokens(n, gap)
	w.finish(w.words(), n, 0)
}
