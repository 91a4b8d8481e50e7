package record

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/pkg/client"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// running is a proxy in front of a test's server.
type running struct {
	*testing.T
	url, path string
	client    *http.Client
	warnings  chan string
	stop      func() (Summary, error)
}

func serverAt(t *testing.T, address string) *Server {
	to, err := target.New(target.Options{URL: address}, func(string) string { return "" }, nil)
	require.NoError(t, err)
	return NewServer(to)
}

func start(t *testing.T, h http.HandlerFunc, path string) *running {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &running{
		T: t, url: "http://" + l.Addr().String(), path: cmp.Or(path, filepath.Join(t.TempDir(), "out.jsonl")),
		client:   &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}},
		warnings: make(chan string, 8),
	}
	out, err := disk.NewJournal(r.path)
	require.NoError(t, err)
	o := Options{Server: serverAt(t, server.URL), Out: out, Warn: func(text string) { r.warnings <- text }}
	ctx, cancel := context.WithCancel(context.Background())
	serve := sync.OnceValues(func() (Summary, error) { return Serve(ctx, l, o) })
	go func() { _, _ = serve() }()
	r.stop = func() (Summary, error) {
		cancel()
		return serve()
	}
	t.Cleanup(func() { _, _ = r.stop() })
	return r
}

type response struct {
	StatusCode int
	Body       io.ReadCloser
}

func (r *running) send(path, body string, header ...string) response {
	req, err := http.NewRequest(http.MethodPost, r.url+path, strings.NewReader(body))
	require.NoError(r, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := r.client.Do(req)
	require.NoError(r, err)
	r.Cleanup(func() { _ = resp.Body.Close() })
	return response{resp.StatusCode, resp.Body}
}

func (r *running) post(path, body string, header ...string) string {
	return read(r.send(path, body, header...).Body)
}

func read(body io.Reader) string {
	data, _ := io.ReadAll(body)
	return string(data)
}

func (r *running) file() string {
	data, err := os.ReadFile(r.path)
	require.NoError(r, err)
	return string(data)
}

func (r *running) await(requests int) {
	isWritten := func() bool { return strings.Count(r.file(), "\n") > requests }
	require.Eventually(r, isWritten, time.Minute, time.Millisecond)
}

// lines ends the recording, and gives some fields of each request.
func (r *running) lines(fields string) (_ []string, s Summary) {
	s, err := r.stop()
	require.NoError(r, err)
	var lines []string
	for line := range strings.Lines(r.file()) {
		lines = append(lines, gjson.Get(line, "["+fields+"]").Raw)
	}
	return lines[1:], s
}

const (
	chat  = "/v1/chat/completions"
	hello = `{"stream":true,"messages":[{"role":"user","content":"Hello there"}]}`
	ended = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
)

func chunk(text string) string {
	return fmt.Sprintf(`data: {"choices":[{"delta":{"content":%q}}]}`+"\n\n", text)
}

func usage(prompt, output int) string {
	return fmt.Sprintf(`data: {"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\n", prompt, output)
}

func stream(w http.ResponseWriter, events ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, strings.Join(events, ""))
	w.(http.Flusher).Flush()
}

func answer(w http.ResponseWriter, r *http.Request) {
	read(r.Body)
	stream(w, chunk("Hi"), ended, usage(7, 2))
}

func TestEveryAPIIsRecordedAndNothingOfItsText(t *testing.T) {
	t.Parallel()
	config, err := sim.Parse("quick,step=1us", nil)
	require.NoError(t, err)
	r := start(t, sim.New(t.Context(), config).ServeHTTP, "")
	var want []string
	for _, kind := range slices.DeleteFunc(client.RequestKinds(), (*client.RequestKind).HasAudio) {
		for _, whole := range []bool{false, true} {
			c, err := client.New(client.Options{
				URL: r.url + map[bool]string{false: "/v1"}[kind.AtRoot] + kind.Path, API: kind.API, Model: sim.Model,
				NoStream: whole, NoReuse: true,
				Header: http.Header{"Authorization": {"Bearer sk-private"}, "X-Session-Id": {"private"}},
			})
			require.NoError(t, err)
			request := client.Request{
				Messages: []client.Message{{Role: "user", Content: "a private matter"}}, MaxTokens: 3,
				Inputs: []string{"a private", "matter"}, Query: "private",
			}
			if !kind.TextOnly {
				request.Tools = []client.Tool{{Name: "private", Parameters: []byte("{}")}}
			}
			payload, err := c.Prepare(request)
			require.NoError(t, err)
			res := c.Do(t.Context(), payload)
			require.Nil(t, res.Err, kind.API)
			want = append(want, fmt.Sprintf("[%d,%d]", *res.Usage.Prompt, *cmp.Or(res.Usage.Output, new(0))))
		}
	}
	got, summary := r.lines("prompt_tokens,output_tokens")
	assert.ElementsMatch(t, want, got)
	assert.Zero(t, summary.Estimated)

	// Each line has only known names, and numbers that are too small to be a hash, an id or a time of day.
	const names = `"(session|step|after|joins|start_ms|pause_ms|took_ms|prompt_tokens|output_tokens|blocks)":`
	assert.Regexp(t, `^\{"kind":"recording","format":1\}\n(`+names+`|[][{}\n]|,|\d{1,5}(\.\d{1,3})?[],])*$`, r.file())
}

func TestAllPassesUnchanged(t *testing.T) {
	t.Parallel()
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, chunk("Hi")+ended+usage(7, 2))
	require.NoError(t, zipper.Close())
	seen := make(chan []any, 1)
	r := start(t, func(w http.ResponseWriter, req *http.Request) {
		seen <- []any{req.RequestURI, req.Header, read(req.Body)}
		w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(zipped.Bytes())
	}, "")
	for _, uri := range []string{"/openai/a%2Fb/chat/completions?v=1;x=%zz", "/another/route"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		require.NoError(t, err)
		_, _ = fmt.Fprintf(conn, "POST http://elsewhere.invalid%s HTTP/1.1\r\nHost: elsewhere.invalid\r\n"+
			"X-Forwarded-For: a\r\nContent-Length: %d\r\n\r\n%s", uri, len(hello), hello)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		sent := http.Header{"X-Forwarded-For": {"a"}, "Content-Length": {fmt.Sprint(len(hello))}}
		assert.Equal(t, []any{uri, sent, hello}, <-seen)
		answered := http.Header{"Content-Encoding": {"gzip"}, "Content-Length": {fmt.Sprint(zipped.Len())}}
		assert.Equal(t, answered, resp.Header)
		assert.Equal(t, zipped.String(), read(resp.Body))
		require.NoError(t, cmp.Or(resp.Body.Close(), conn.Close()))
	}
	got, _ := r.lines("prompt_tokens,output_tokens")
	assert.Equal(t, []string{"[7,2]"}, got)
}

func TestAPathInTheURLIsNotDoubled(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"", chat, chat}, {"", "/rerank", "/rerank"}, {"", "//x", "//x"},
		{"/v1", chat, chat}, {"/v1", "/chat/completions", chat}, {"/v1", "/metrics", "/metrics"}, {chat, chat, chat},
		{"/llm", chat, "/llm" + chat}, {"/llm/v1", "/llm" + chat, "/llm" + chat},
		{"/llm", "/api/chat", "/llm/api/chat"}, {"/v1beta/openai", chat, "/v1beta/openai/chat/completions"},
	} {
		got := serverAt(t, "llm.invalid"+c[0]).urlOf(&url.URL{Path: c[1]})
		assert.Equal(t, "http://llm.invalid"+c[2], got.String(), c)
	}
}

func TestAChunkIsNotHeldAndAHangUpReachesTheServer(t *testing.T) {
	t.Parallel()
	left := make(chan struct{})
	r := start(t, func(w http.ResponseWriter, req *http.Request) {
		if read(req.Body) == hello {
			stream(w, chunk("Hi"), chunk(" you"))
			<-req.Context().Done()
			close(left)
		}
	}, "")
	resp := r.send(chat, hello)
	first, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, first, "Hi")
	require.NoError(t, resp.Body.Close())
	<-left
	got, summary := r.lines("output_tokens")
	assert.Equal(t, []any{[]string{"[2]"}, 1}, []any{got, summary.Cancelled})
}

func TestAStreamThatIsLongerThanTheRoomIsParsedAsItPasses(t *testing.T) {
	t.Parallel()
	const chunks = 5000
	body, server := io.Pipe()
	c := &capture{kind: client.Chat.Kind(), room: new(atomic.Int64)}
	c.room.Store(4 * pieceBytes)
	header := http.Header{"Content-Type": {"text/event-stream"}}
	resp := &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}
	c.watch(resp)
	go func() {
		for range chunks {
			for c.held.Load() > 2*pieceBytes {
				runtime.Gosched()
			}
			_, _ = io.WriteString(server, chunk("word"))
		}
		_, _ = io.WriteString(server, ended)
		_ = server.Close()
	}()
	read(resp.Body)
	_, reply, ok := c.take()
	assert.Equal(t, []any{true, chunks, "stop"}, []any{ok, reply.Chunks, reply.Finish})
}

func TestFailuresPassAndAreLeftOut(t *testing.T) {
	t.Parallel()
	r := start(t, func(w http.ResponseWriter, req *http.Request) {
		switch read(req.Body) {
		case "shed":
			http.Error(w, "busy", http.StatusTooManyRequests)
			return
		case "break":
			stream(w, chunk("Hi"))
		}
		panic(http.ErrAbortHandler)
	}, "")
	assert.Equal(t, http.StatusBadGateway, r.send(chat, "drop").StatusCode)
	assert.Contains(t, <-r.warnings, "did not answer")
	shed := r.send(chat, "shed")
	assert.Equal(t, []any{http.StatusTooManyRequests, "busy\n"}, []any{shed.StatusCode, read(shed.Body)})
	_, err := io.ReadAll(r.send(chat, "break").Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a broken stream must not look whole")
	_, summary := r.lines("")
	assert.Equal(t, Summary{Failed: 3}, summary)
}

func TestARefusalIsAFailureEvenIfTheApplicationThenHangsUp(t *testing.T) {
	t.Parallel()
	r := start(t, func(w http.ResponseWriter, req *http.Request) {
		read(req.Body)
		w.WriteHeader(http.StatusTooManyRequests)
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	}, "")
	require.NoError(t, r.send(chat, hello).Body.Close())
	_, summary := r.lines("")
	assert.Equal(t, Summary{Failed: 1}, summary)
}

func TestAConnectionThatTheServerClosedCostsNoCall(t *testing.T) {
	t.Parallel()
	var used sync.Map
	r := start(t, func(w http.ResponseWriter, req *http.Request) {
		if _, again := used.LoadOrStore(req.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		assert.Equal(t, hello, read(req.Body))
		answer(w, req)
	}, "")
	for range 2 {
		assert.Contains(t, r.post(chat, hello), "Hi")
	}
}

func TestALineIsOnDiskBeforeTheEnd(t *testing.T) {
	t.Parallel()
	r := start(t, answer, "")
	r.post(chat, hello)
	r.await(1)
	assert.Contains(t, r.file(), `"prompt_tokens":7`)
}

func TestAFullDiskStopsNoCall(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no device that is always full")
	}
	r := start(t, answer, "/dev/full")
	assert.Contains(t, <-r.warnings, "Cannot write /dev/full")
	assert.Contains(t, r.post(chat, hello), "Hi")
	_, err := r.stop()
	assert.ErrorAs(t, err, new(*disk.WriteError))
}

func TestACallWithNoRoomIsForwardedAndCounted(t *testing.T) {
	t.Parallel()
	long := strings.Repeat(chunk("word"), 2000) + ended
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if body := read(req.Body); body == "long" {
			_, _ = io.WriteString(w, long)
		} else {
			stream(w, ended, usage(len(body), 1))
		}
	}))
	defer server.Close()
	out, err := disk.NewJournal(filepath.Join(t.TempDir(), "out.jsonl"))
	require.NoError(t, err)
	const room = 4 * pieceBytes
	for body, want := range map[string]string{"long": long, long: ended + usage(len(long), 1)} {
		var warned atomic.Bool
		p := newProxy(Options{Server: serverAt(t, server.URL), Out: out, Warn: func(string) { warned.Store(true) }})
		p.recorder.room.Store(room)
		w := httptest.NewRecorder()
		p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, chat, strings.NewReader(body)))
		summary, _ := p.recorder.close()
		assert.Equal(t, want, w.Body.String())
		assert.Equal(t, []any{Summary{Dropped: 1}, true, int64(room)},
			[]any{summary, warned.Load(), p.recorder.room.Load()})
	}
}

func TestLengthsWithoutUsage(t *testing.T) {
	t.Parallel()
	words := func(n int) string { return strings.Repeat("words", n) }
	for owner, want := range map[string][]string{
		"vllm": {"[1000,6]", "[1000,6]"},
		// The first prompt is guessed, at five letters a token and four for the template.
		// What the server then counts doubles the guesses.
		"another": {"[100,5]", "[200,5]", "[300,5]"},
	} {
		r := start(t, func(w http.ResponseWriter, req *http.Request) {
			body := read(req.Body)
			switch req.URL.Path {
			case "/v1/models":
				_, _ = fmt.Fprintf(w, `{"data":[{"owned_by":%q}]}`, owner)
			case "/tokenize":
				assert.Equal(t, []string{"vllm", "Bearer key"}, []string{owner, req.Header.Get("Authorization")})
				count := map[bool]int{true: 1000, false: 5}[strings.Contains(body, "role")]
				_, _ = fmt.Fprintf(w, `{"count":%d}`, count)
			default:
				stream(w, strings.Repeat(chunk("words"), 5), ended)
				if owner == "another" && strings.Contains(body, "other") {
					stream(w, usage(200, 5))
				}
			}
		}, "")
		for i, text := range []string{"first" + words(95), "other" + words(95), words(146)}[:len(want)] {
			r.post(chat, `{"messages":[{"role":"user","content":"`+text+`"}]}`, "Authorization", "Bearer key")
			r.await(i + 1)
		}
		got, summary := r.lines("prompt_tokens,output_tokens")
		assert.Equal(t, want, got, owner)
		assert.Equal(t, map[string]int{"another": 2}[owner], summary.Estimated)
	}
}

func TestAReplyThatTheServerDidNotReuseIsNotShared(t *testing.T) {
	t.Parallel()
	const asked = `{"role":"user","content":"Hello"}`
	for cached, want := range map[int]string{96: "[[[1,100],[2,200]]]", 144: "[[[1,200]]]", 16: "[[[1,200]]]"} {
		r := start(t, func(w http.ResponseWriter, req *http.Request) {
			counts := usage(100, 50)
			if strings.Contains(read(req.Body), "assistant") {
				details := fmt.Sprintf(`,"prompt_tokens_details":{"cached_tokens":%d}}`, cached)
				counts = strings.Replace(usage(200, 1), "}", details, 1)
			}
			stream(w, chunk("Hi"), ended, counts)
		}, "")
		r.post(chat, `{"messages":[`+asked+`]}`)
		r.await(1)
		r.post(chat, `{"messages":[`+asked+`,{"role":"assistant","content":"Hi"},`+asked+`]}`)
		got, _ := r.lines("blocks")
		assert.Equal(t, want, got[1], cached)
	}
}

func TestACallFollowsTheOneWhoseToolCallItAnswers(t *testing.T) {
	t.Parallel()
	const (
		asked     = `{"role":"user","content":"What is the weather?"}`
		arguments = `"name":"weather","arguments":"{\"city\": \"Oslo\"}"`
		call      = `{"role":"assistant","content":null,"tool_calls":[{"id":"a","function":{` + arguments + `}}]}`
		item      = `{"type":"function_call","call_id":"a",` + arguments + `}`
		use       = `"content":[{"type":"tool_use","id":"a","name":"weather","input":{"city":"Oslo"}}]`
		result    = `{"type":"function_call_output","call_id":"a","output":"5C"}`
	)
	for _, c := range []struct{ path, first, reply, second string }{
		{chat, `"messages":[` + asked + `]`, `"choices":[{"finish_reason":"stop","message":` + call + `}]`,
			`"messages":[` + asked + `,` + call + `,{"role":"tool","content":"5C"}]`},
		{"/v1/messages", `"messages":[` + asked + `]`, `"stop_reason":"tool_use",` + use,
			`"messages":[` + asked + `,{"role":"assistant",` + use + `},` +
				`{"role":"user","content":[{"type":"tool_result","content":"5C"}]}]`},
		{"/v1/responses", `"input":"What is the weather?"`, `"id":"r1","output":[` + item + `]`,
			`"input":[` + asked + `,` + item + `,` + result + `]`},
		{"/v1/responses", `"input":"What is the weather?"`, `"id":"r1","output":[` + item + `]`,
			`"previous_response_id":"r1","input":[` + result + `]`},
	} {
		var calls atomic.Int64
		r := start(t, func(w http.ResponseWriter, req *http.Request) {
			assert.True(t, json.Valid([]byte(read(req.Body))))
			_, _ = fmt.Fprintf(w, `{%s,"usage":{"input_tokens":%d,"output_tokens":10}}`, c.reply, 20*calls.Add(1))
		}, "")
		for i, body := range []string{c.first, c.second} {
			r.post(c.path, "{"+body+"}")
			r.await(i + 1)
		}
		got, _ := r.lines("session,after,blocks")
		assert.Equal(t, []string{"[1,[],[[1,20]]]", "[1,[1],[[1,40]]]"}, got, c.second)
	}
}
