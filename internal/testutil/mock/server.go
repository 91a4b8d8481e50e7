// Package mock has servers for tests: plain ones that log what they are asked, ones that imitate a provider, and
// queues that are not first-come. They wait only on timers, and so work in virtual time.
package mock

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

const ms = time.Millisecond

// Asked is a chat request as a mock sees it.
type Asked struct {
	Headers   http.Header
	Body      map[string]any
	Prompt    string
	MaxTokens int
	At        time.Time
}

// Server is a plain OpenAI-style server that logs what it is asked.
type Server struct {
	// answer, if set, handles requests for more than one token, which the preflight's are not.
	Answer func(w *Reply, n int)

	mu  sync.Mutex
	Log []Asked
}

// Reply writes a mock's answer.
type Reply struct {
	http.ResponseWriter
	Asked
	Ctx context.Context
}

func (m *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/v1/models"):
		_, _ = io.WriteString(w, `{"data":[{"id":"mock"}]}`)
		return
	case !strings.HasSuffix(r.URL.Path, "/v1/chat/completions"):
		http.NotFound(w, r)
		return
	}
	a := Asked{Headers: r.Header, At: time.Now()}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &a.Body)
	limit, _ := a.Body["max_tokens"].(float64)
	a.MaxTokens = int(limit)
	for _, message := range a.Body["messages"].([]any) {
		a.Prompt += fmt.Sprint(message.(map[string]any)["content"], " ")
	}
	out := &Reply{w, a, r.Context()}
	if a.MaxTokens <= 1 {
		out.Stream(1, 0)
		return
	}
	m.mu.Lock()
	m.Log = append(m.Log, a)
	n := len(m.Log)
	m.mu.Unlock()
	if m.Answer == nil {
		out.Stream(a.MaxTokens, ms)
	} else {
		m.Answer(out, n)
	}
}

func (w *Reply) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.Ctx.Done():
	}
}

func (w *Reply) Send(format string, args ...any) {
	_, _ = fmt.Fprintf(w, "data: "+format+"\n\n", args...)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

// Tokens sends each after a gap.
func (w *Reply) Tokens(n int, gap time.Duration) {
	for range n {
		w.Sleep(gap)
		w.Send(`{"choices":[{"delta":{"content":" re"}}]}`)
	}
}

func (w *Reply) Finish(prompt, output, cached int) {
	w.Send(`{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d,`+
		`"prompt_tokens_details":{"cached_tokens":%d}}}`, prompt, output, cached)
}

func (w *Reply) Words() int { return len(strings.Fields(w.Prompt)) }

func (w *Reply) Stream(n int, gap time.Duration) {
	w.Tokens(n, gap)
	w.Finish(w.Words(), n, 0)
}

// Routes answers each path with a status and a body, and passes the rest on.
func Routes(rest http.Handler, replies map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply, ok := replies[r.URL.Path]
		if !ok {
			rest.ServeHTTP(w, r)
			return
		}
		status := map[string]int{"200": 200, "308": 308, "400": 400, "401": 401, "404": 404, "500": 500}[reply[:3]]
		w.Header().Set("Location", "https://elsewhere.invalid/v1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply[3:])
	}
}

const ModelsPath, ChatPath = "/v1/models", "/v1/chat/completions"

// Tap logs the requests that reach a server.
type Tap struct {
	http.Handler
	mu  sync.Mutex
	Log []Tapped
}

type Tapped struct {
	*http.Request
	Body string
}

func (t *Tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
		t.mu.Lock()
		t.Log = append(t.Log, Tapped{r, string(body)})
		t.mu.Unlock()
	}
	t.Handler.ServeHTTP(w, r)
}

func (t *Tap) Last(n int) []Tapped { return t.Log[len(t.Log)-n:] }
