package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This file holds every way of reading a real socket to the same results.

type opener func(Options) (*Client, *Payload)

// onBothPaths runs a test with the poller, where there is one, and with net/http alone.
func onBothPaths(t *testing.T, test func(*testing.T, opener)) {
	for _, portable := range []bool{!hasSockets, true} {
		t.Run(fmt.Sprint("portable=", portable), func(t *testing.T) {
			test(t, func(o Options) (*Client, *Payload) {
				c, p := open(t, o)
				c.pool.portable = portable
				return c, p
			})
		})
	}
}

// overEachProtocol also varies what is on the wire. serve starts a server and a client for it.
func overEachProtocol(t *testing.T, test func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload))) {
	for _, protocol := range []string{"plain", "TLS", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			onBothPaths(t, func(t *testing.T, open opener) {
				test(t, func(h http.Handler, o Options) (*Client, *Payload) {
					s, _ := counted(t, h, func(s *httptest.Server) {
						s.EnableHTTP2 = protocol == "HTTP2"
						if protocol == "plain" {
							s.Start()
						} else {
							s.StartTLS()
						}
					})
					o.URL, o.TLS = s.URL, &tls.Config{InsecureSkipVerify: true}
					return open(o)
				})
			})
		})
	}
}

func TestEveryFaultOfAStreamOnEveryPath(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		var body atomic.Value
		c, p := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			text := body.Load().(string)
			script(text[:len(text)/2], text[len(text)/2:])(w, r)
		}), Options{})
		for name, want := range framings {
			body.Store(want.body)
			assert.Equal(t, seen{want.chunks, -1, -1, -1, want.end}, see(c.Do(t.Context(), p)), name)
		}
	})
}

func TestStallsAndCancellingOnEveryPath(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		for _, h := range []http.Handler{script(text("a"), time.Hour), script(time.Hour)} {
			c, p := serve(h, Options{Timeout: 20 * ms})
			assert.Equal(t, KindTimeout, c.Do(t.Context(), p).Err.Kind)
		}

		ctx, cancel := context.WithCancel(t.Context())
		freed := make(chan struct{})
		c, p := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			script(text("a"))(w, r)
			cancel()
			<-r.Context().Done()
			close(freed)
		}), Options{})
		assert.Equal(t, KindCancelled, c.Do(ctx, p).Err.Kind)
		<-freed

		c, p = serve(script(text("a"), finish, done, time.Hour), Options{})
		c.heldOpen.Store(mostHeldOpen)
		assert.Nil(t, c.Do(t.Context(), p).Err, "a whole reply on a stream left open")

		c, p = serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			script(text("a"))(w, r)
			panic(http.ErrAbortHandler)
		}), Options{})
		assert.Equal(t, KindReset, c.Do(t.Context(), p).Err.Kind)

		c, p = serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				script(strings.Repeat(text("a"), 100))(w, r)
			}
		}), Options{})
		assert.Equal(t, KindEndless, c.Do(t.Context(), p).Err.Kind)
	})
}

func TestLargeBodiesBothWaysOnEveryPath(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("word ", 2<<20)
	overEachProtocol(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		c, _ := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"content":"%s"},"finish_reason":"stop"}],`+
				`"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, large[:1<<20], n)
		}), Options{NoStream: true})
		p, err := c.Prepare(Request{Messages: []Message{{Role: "user", Content: large}}, MaxTokens: 8, KeepText: true})
		require.NoError(t, err)
		r := c.Do(t.Context(), p)
		require.Nil(t, r.Err)
		assert.Equal(t, []int{len(p.Body()), 1 << 20}, []int{*r.Usage.Prompt, len(r.Text)})
	})
}

// rawServer answers each request with the same bytes, and counts its connections. It closes after each if told to.
func rawServer(t *testing.T, reply string, closes bool) (address string, conns *atomic.Int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	conns = new(atomic.Int64)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			conns.Add(1)
			serving.Go(func() {
				defer func() { _ = c.Close() }()
				for in, more := bufio.NewReader(c), true; more; more = !closes {
					req, err := http.ReadRequest(in)
					if err != nil {
						return
					}
					_, _ = io.Copy(io.Discard, req.Body)
					_, _ = io.WriteString(c, reply)
				}
			})
		}
	})
	return "http://" + l.Addr().String(), conns
}

func TestEveryFramingOfHTTP(t *testing.T) {
	t.Parallel()
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	body := text("a") + finish + done
	whole := fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	for name, c := range map[string]struct {
		reply  string
		closes bool
		end    string
		conns  int64
	}{
		"chunked": {chunked + whole, false, "stop", 1},
		"extensions and trailers": {chunked + fmt.Sprintf("%X;a=b\r\n%s\r\n0\r\nX-Sum: 1\r\n\r\n", len(body), body),
			false, "stop", 1},
		"an early hint first":   {"HTTP/1.1 103 Early Hints\r\n\r\n" + chunked + whole, false, "stop", 1},
		"a length":              {ok + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(body)) + body, false, "stop", 1},
		"until it closes":       {"HTTP/1.0 200 OK\r\n\r\n" + body, true, "stop", 3},
		"says that it closes":   {ok + "Connection: close\r\n" + chunked[len(ok):] + whole, true, "stop", 3},
		"closes without a word": {chunked + whole, true, "stop", 3},
		"cut inside a chunk": {chunked + "ffff\r\n" + text("a"),
			true, "reset: the connection broke: unexpected EOF", 3},
		"a bad chunk size": {chunked + "zz\r\n", false, "reset: the connection broke", 3},
		"an error": {"HTTP/1.1 429 Too Many\r\nContent-Length: 4\r\n\r\nslow", false,
			"rate_limited: slow", 1},
		"not HTTP": {"SSH-2.0-OpenSSH\r\n", true, "reset: the connection broke", 3},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPaths(t, func(t *testing.T, open opener) {
				address, conns := rawServer(t, c.reply, c.closes)
				client, p := open(Options{URL: address, Timeout: time.Minute})
				for range 3 {
					assert.Contains(t, see(client.Do(t.Context(), p)).end, c.end)
				}
				assert.Equal(t, c.conns, conns.Load())
			})
		})
	}
}

func TestARefusalBeforeTheRequestIsReadIsNamed(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, open opener) {
		s, _ := counted(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "too long", http.StatusRequestEntityTooLarge)
		}), (*httptest.Server).Start)
		c, _ := open(Options{URL: s.URL})
		p, err := c.Prepare(Request{
			Messages: []Message{{Role: "user", Content: strings.Repeat("word ", 4<<20)}}, MaxTokens: 8,
		})
		require.NoError(t, err)
		assert.EqualError(t, c.Do(t.Context(), p).Err, "http_413: too long")
	})
}

func TestAProxyIsUsedOnBothPaths(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, open opener) {
		var asked atomic.Value
		server, _ := counted(t, script(text("a"), finish, done), (*httptest.Server).Start)
		proxy, _ := counted(t, &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { asked.Store(r.In.RequestURI) },
			Transport: server.Client().Transport,
		}, (*httptest.Server).Start)
		c, p := open(Options{URL: server.URL + "/v1"})
		c.pool.transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
		assert.Nil(t, c.Do(t.Context(), p).Err)
		assert.Equal(t, server.URL+"/v1", asked.Load())
	})
}
