package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script serves its steps in order: a duration is a pause, and a string is sent.
func script(steps ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for _, step := range steps {
			switch step := step.(type) {
			case string:
				_, _ = io.WriteString(w, step)
				w.(http.Flusher).Flush()
			case time.Duration:
				select {
				case <-time.After(step):
				case <-r.Context().Done():
					return
				}
			}
		}
	}
}

func open(t *testing.T, opts Options) (*Client, *Payload) {
	c, err := New(opts)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	p, err := c.Prepare(Request{Messages: []Message{{Role: "user", Content: "hi"}}, MaxTokens: 8})
	require.NoError(t, err)
	return c, p
}

func inVirtualTime(t *testing.T, h http.HandlerFunc) (r Result) {
	synctest.Test(t, func(t *testing.T) {
		c, p := open(t, Options{URL: testnet.URL, Dial: testnet.Serve(t, h), Timeout: time.Minute})
		r = c.Do(t.Context(), p)
	})
	return r
}

func TestOnlyOutputMovesTheClock(t *testing.T) {
	t.Parallel()
	role := `data: {"choices":[{"delta":{"role":"assistant","content":null}}]}` + "\n\n"
	usage := `data: {"choices":[],"usage":{"completion_tokens":3}}` + "\n\n"
	r := inVirtualTime(t, script(5*ms, role, 895*ms, text(""), ": ping\n\n", 1300*ms,
		text("a"), 20*ms, text("b"), 20*ms, text("c"), time.Second, finish, time.Second, usage, done))
	require.Nil(t, r.Err)
	assert.Equal(t, 2200*ms, r.First.Sub(r.Sent))
	assert.Equal(t, 2240*ms, r.Last.Sub(r.Sent))
	assert.Equal(t, 4240*ms, r.End.Sub(r.Sent))
	assert.Equal(t, []time.Duration{20 * ms, 20 * ms}, r.Gaps)
	assert.Equal(t, 3, *r.Usage.Output)
}

func TestReasoningIsOutputButNotTheAnswer(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{
		`"reasoning":"hm"`, `"reasoning_content":"hm"`, `"reasoning":"hm","reasoning_content":"hm"`,
	} {
		r := inVirtualTime(t,
			script(100*ms, `data: {"choices":[{"delta":{"content":"",`+fields+"}}]}\n\n", 800*ms, text("a"), finish))
		assert.Equal(t, 100*ms, r.First.Sub(r.Sent))
		assert.Equal(t, 900*ms, r.FirstAnswer.Sub(r.Sent))
		assert.Equal(t, 2, r.Chunks)
	}
}

func TestStalls(t *testing.T) {
	t.Parallel()
	r := inVirtualTime(t, script(text("a"), time.Hour))
	assert.Equal(t, KindTimeout, r.Err.Kind)
	assert.Equal(t, time.Minute, r.End.Sub(r.Sent))
	assert.Equal(t, KindTimeout, inVirtualTime(t, script(time.Hour)).Err.Kind)

	r = inVirtualTime(t, script(text("a"), finish, done, time.Hour))
	assert.Nil(t, r.Err, "a whole reply on a stream left open")
	assert.Equal(t, linger, r.End.Sub(r.Sent))
}

func TestCancelling(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, p := open(t, Options{URL: testnet.URL, Dial: testnet.Serve(t, script(text("a"), time.Hour))})
		ctx, cancel := context.WithTimeout(t.Context(), 205*ms)
		defer cancel()
		r := c.Do(ctx, p)
		assert.Equal(t, KindCancelled, r.Err.Kind)
		assert.Equal(t, 205*ms, r.End.Sub(r.Sent))
	})
}

func TestFailuresHaveNames(t *testing.T) {
	t.Parallel()
	status := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "https://user:pw@other.invalid/login?token=secret")
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, h := range map[string]http.HandlerFunc{
		"rate_limited: slow down":                             status(429, `{"error":{"message":"slow down"}}`),
		"unauthorized: Unauthorized":                          status(401, ""),
		"http_422: bad field":                                 status(422, `{"detail":"bad field"}`),
		"redirect: redirected to https://other.invalid/login": status(307, ""),
		"html_page: status 502: an HTML page: Bad Gateway":    status(502, "<html><title>Bad Gateway</title>"),
		"reset: the connection broke: unexpected EOF": func(w http.ResponseWriter, r *http.Request) {
			script(text("a"))(w, r)
			panic(http.ErrAbortHandler)
		},
	} {
		assert.EqualError(t, inVirtualTime(t, h).Err, want)
	}
}

func TestRunningOutOfFilesIsTheClientsFault(t *testing.T) {
	t.Parallel()
	for errno, kind := range map[syscall.Errno]string{
		syscall.EMFILE: KindClientResources, syscall.EADDRNOTAVAIL: KindClientResources,
		syscall.ECONNREFUSED: KindConnect,
	} {
		c, p := open(t, Options{URL: testnet.URL, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)}
		}})
		assert.Equal(t, kind, c.Do(t.Context(), p).Err.Kind)
	}
}

func TestAStaleConnectionIsResentOnceAndCounted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		delays := map[int]time.Duration{2: 10 * ms, 4: 100 * ms, 6: 0, 7: 0} // before hanging up
		c, p := open(t, Options{URL: testnet.URL,
			Dial: testnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				calls++
				if delay, hangUp := delays[calls]; hangUp {
					time.Sleep(delay)
					panic(http.ErrAbortHandler)
				}
				script(50*ms, text("a"), finish)(w, r)
			}))})
		assert.False(t, c.Do(t.Context(), p).Resent)

		r := c.Do(t.Context(), p)
		assert.True(t, r.Err == nil && r.Resent)
		assert.Equal(t, 60*ms, r.First.Sub(r.Sent), "the clock kept running")

		r = c.Do(t.Context(), p)
		assert.True(t, r.Err != nil && !r.Resent, "after 100 ms the server had the request")

		require.Nil(t, c.Do(t.Context(), p).Err)
		assert.NotNil(t, c.Do(t.Context(), p).Err, "only once")
		assert.Equal(t, 7, calls)
	})
}

func TestBodies(t *testing.T) {
	t.Parallel()
	const messages = `[{"role":"system","content":"s"},{"role":"user","content":"u"}]`
	const usage = `"stream_options":{"include_usage":true}`
	for _, c := range []struct {
		opts  Options
		want  string
		limit int
	}{
		{Options{IgnoreEOS: true}, `"messages":` + messages + `,"max_tokens":8,"ignore_eos":true,` + usage, 8},
		{Options{MaxCompletionTokens: true}, `"messages":` + messages + `,"max_completion_tokens":8,` + usage, 8},
		{Options{API: Completions}, `"prompt":"s\nu","max_tokens":8,` + usage, 8},
		{Options{API: Anthropic}, `"system":"s","messages":[{"role":"user","content":"u"}],"max_tokens":8`, 8},
		{Options{API: Responses}, `"input":` + messages + `,"max_output_tokens":8`, 8},
		{
			Options{API: Ollama, ExtraBody: object{"options": object{"num_ctx": 512}, "think": false}},
			`"messages":` + messages + `,"options":{"num_predict":8,"num_ctx":512},"think":false`, 8,
		},
		{
			Options{
				ExtraBody: object{"max_completion_tokens": json.Number("3"), "stream_options": nil, "stop": []any{"x"}},
			},
			`"messages":` + messages + `,"max_completion_tokens":3,"stop":["x"]`, 3,
		},
	} {
		c.opts.URL, c.opts.Model = testnet.URL, "m"
		client, _ := open(t, c.opts)
		p, err := client.Prepare(Request{
			Messages: []Message{{Role: "system", Content: "s"}, {Role: "user", Content: "u"}}, MaxTokens: 8,
		})
		require.NoError(t, err)
		assert.JSONEq(t, `{"model":"m","stream":true,`+c.want+`}`, string(p.body))
		assert.Equal(t, c.limit, p.MaxTokens())
	}
}

func TestAnEarlierReplyIsAnOutputMessageInTheResponsesAPI(t *testing.T) {
	t.Parallel()
	c, _ := open(t, Options{URL: testnet.URL, API: Responses})
	p, err := c.Prepare(Request{Messages: []Message{{Role: "assistant", Content: "a"}}, MaxTokens: 8})
	require.NoError(t, err)
	assert.Contains(t, string(p.body),
		`[{"content":[{"text":"a","type":"output_text"}],"role":"assistant","type":"message"}]`)
}

// counted starts a server on loopback that counts its connections.
func counted(t *testing.T, h http.Handler, start func(*httptest.Server)) (*httptest.Server, *atomic.Int64) {
	var conns atomic.Int64
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	start(s)
	t.Cleanup(s.Close)
	return s, &conns
}

func TestConnectionsAreOpenedAheadAndKept(t *testing.T) {
	t.Parallel()
	for noReuse, want := range map[bool]int64{false: 16, true: 800} {
		s, conns := counted(t, script(text("a"), finish, done), (*httptest.Server).Start)
		c, p := open(t, Options{URL: s.URL, NoReuse: noReuse})
		require.NoError(t, c.Connect(t.Context(), 16))
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 50 {
					r := c.Do(t.Context(), p)
					assert.Nil(t, r.Err)
					assert.Equal(t, noReuse, r.Connect > 0)
					assert.True(t, slices.IsSortedFunc([]time.Time{r.Sent, r.First, r.Last, r.End}, time.Time.Compare))
				}
			})
		}
		wg.Wait()
		assert.Equal(t, want, conns.Load())
	}
}

func TestHTTP2StreamLimitDoesNotCapTheLoad(t *testing.T) {
	t.Parallel()
	const streams = 500
	var arrived atomic.Int64
	all := make(chan struct{})
	s, _ := counted(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 2, r.ProtoMajor)
		if arrived.Add(1) == streams {
			close(all)
		}
		select {
		case <-all:
			script(text("a"), finish)(w, r)
		case <-r.Context().Done():
		}
	}), func(s *httptest.Server) {
		s.EnableHTTP2, s.Config.HTTP2 = true, &http.HTTP2Config{MaxConcurrentStreams: 100}
		s.StartTLS()
	})

	untrusting, p := open(t, Options{URL: s.URL})
	assert.Equal(t, KindTLS, untrusting.Do(t.Context(), p).Err.Kind)

	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	c, p := open(t, Options{URL: s.URL, TLS: &tls.Config{RootCAs: roots}, Timeout: time.Minute})
	require.NoError(t, c.Connect(t.Context(), streams))
	var wg sync.WaitGroup
	for range streams {
		wg.Go(func() { assert.Nil(t, c.Do(t.Context(), p).Err) })
	}
	wg.Wait()
}

func TestNewHidesABadURL(t *testing.T) {
	t.Parallel()
	_, err := New(Options{URL: "ftp://user:secret@host"})
	require.Error(t, err)
	assert.False(t, strings.Contains(err.Error(), "secret"))
}

func TestConnectingAheadDoesNotMakeAnIdleConnectionYounger(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dials, dial := 0, testnet.Serve(t, script(text("a"), finish))
		c, p := open(t, Options{URL: testnet.URL,
			Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
				dials++
				return dial(ctx, network, address)
			}})
		for range 2 {
			require.NoError(t, c.Connect(t.Context(), 1))
			time.Sleep(maxIdle * 2 / 3)
		}
		require.Nil(t, c.Do(t.Context(), p).Err)
		assert.Equal(t, 2, dials, "the first was stale by then")
	})
}
