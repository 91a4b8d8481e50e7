package mock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

type Object = map[string]any

// Provider stands in for an outside server. It makes a token after 20 ms and then one every 10 ms,
// so the true ITL is 10 ms. A word is a token. Each field overrides one thing that real servers do differently.
type Provider struct {
	Owner string
	// Pages are the bodies of GET routes, by the end of their path.
	Pages map[string]func() (status int, body string)
	// Refuse may turn a request away, by returning its status and message.
	Refuse   func(*Generation) (int, string)
	Generate func(*Generation)

	mu  sync.Mutex
	Log []*Generation
}

// Generation is one request, and the reply that is being written.
type Generation struct {
	W       http.ResponseWriter
	Request *http.Request
	Body    Object
	Limit   int
	Prompt  int
	Began   time.Time
	Made    int
	// Reason and usage are sent at the end. usage is laid over the plain counts.
	Reason any
	Usage  Object
}

func Page(format string, args ...any) func() (int, string) {
	return func() (int, string) { return http.StatusOK, fmt.Sprintf(format, args...) }
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		status, body := http.StatusNotFound, ""
		if own := p.Pages[r.URL.Path]; own != nil {
			status, body = own()
		} else if strings.HasSuffix(r.URL.Path, "/models") {
			status, body = Page(`{"data":[{"id":"m","owned_by":%q}]}`, p.Owner)()
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return
	}
	g := &Generation{W: w, Request: r, Began: time.Now(), Reason: "length"}
	data, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(data, &g.Body)
	g.Limit = cmp.Or(g.Number("max_tokens"), g.Number("max_completion_tokens"), g.Number("max_output_tokens"))
	for _, m := range g.Messages() {
		g.Prompt += len(strings.Fields(fmt.Sprint(m["content"])))
	}
	p.mu.Lock()
	p.Log = append(p.Log, g)
	p.mu.Unlock()
	if p.Refuse != nil {
		if status, message := p.Refuse(g); status != 0 {
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(Object{"error": Object{"message": message}})
			return
		}
	}
	if p.Generate == nil {
		g.Say(g.Limit)
	} else {
		p.Generate(g)
	}
	g.End()
}

// Count is the number of requests so far. Unlike Log, it may be read while they still arrive.
func (p *Provider) Count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.Log)
}

// Limits lists the token limit of each request so far.
func (p *Provider) Limits() (limits []int) {
	for _, g := range p.Log {
		limits = append(limits, g.Limit)
	}
	return limits
}

func (p *Provider) Last() *Generation { return p.Log[len(p.Log)-1] }

func (g *Generation) Number(field string) int {
	n, _ := g.Body[field].(float64)
	return int(n)
}

func (g *Generation) Messages() (messages []Object) {
	list, _ := cmp.Or[any](g.Body["messages"], g.Body["input"]).([]any)
	for _, m := range list {
		messages = append(messages, m.(Object))
	}
	return messages
}

// Reasoning is the share of the limit that a reasoning model spends before its answer.
func (g *Generation) Reasoning() int { return g.Limit * 4 / 5 }

func (g *Generation) On(api string) bool { return strings.HasSuffix(g.Request.URL.Path, api) }

// Silent makes tokens and sends nothing.
func (g *Generation) Silent(tokens int) {
	if g.Made += tokens; tokens > 0 {
		select {
		case <-time.After(time.Until(g.Began.Add(10*ms + time.Duration(g.Made)*10*ms))):
		case <-g.Request.Context().Done():
		}
	}
}

// Each makes tokens, and sends the same delta for each.
func (g *Generation) Each(tokens int, delta Object) {
	for range tokens {
		g.Silent(1)
		g.Delta(delta)
	}
}

func (g *Generation) Say(tokens int) { g.Each(tokens, Text("word ")) }

func Text(s string) Object { return Object{"content": s} }

// Delta takes the chat API's form, and on the others its one field as the kind of delta.
func (g *Generation) Delta(delta Object) {
	if g.On("/completions") {
		event := Object{"choices": []Object{{"delta": delta}}}
		if options, _ := g.Body["stream_options"].(Object); options["continuous_usage_stats"] == true {
			event["usage"] = Object{"prompt_tokens": g.Prompt, "completion_tokens": g.Made}
		}
		g.Send(event)
		return
	}
	for kind, value := range delta {
		if g.On("/messages") {
			g.Send(Object{
				"type": "content_block_delta", "delta": Object{strings.Replace(kind, "content", "text", 1): value},
			})
		} else {
			g.Send(Object{
				"type": "response." + strings.Replace(kind, "content", "output_text", 1) + ".delta", "delta": value,
			})
		}
	}
}

func (g *Generation) Send(event Object) {
	data, _ := json.Marshal(event)
	_, _ = fmt.Fprintf(g.W, "data: %s\n\n", data)
	_ = http.NewResponseController(g.W).Flush()
}

func (g *Generation) End() {
	usage := Object{"input_tokens": g.Prompt, "output_tokens": g.Made}
	if g.On("/completions") {
		usage = Object{"prompt_tokens": g.Prompt, "completion_tokens": g.Made, "total_tokens": g.Prompt + g.Made}
	}
	maps.Copy(usage, g.Usage)
	switch {
	case g.On("/messages"):
		g.Send(Object{"type": "message_delta", "delta": Object{"stop_reason": g.Reason}, "usage": usage})
		g.Send(Object{"type": "message_stop"})
	case g.On("/responses"):
		g.Send(Object{"type": "response.completed", "response": Object{"usage": usage, "status": g.Reason}})
	default:
		g.Send(Object{"choices": []Object{{"delta": Object{}, "finish_reason": g.Reason}}})
		g.Send(Object{"choices": []Object{}, "usage": usage})
	}
}
