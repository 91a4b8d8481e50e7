package cli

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

type object = map[string]any

// provider stands in for an outside server. It makes a token after 20 ms and then one every 10 ms,
// so the true ITL is 10 ms. A word is a token. Each field overrides one thing that real servers do differently.
type provider struct {
	owner string
	// pages are the bodies of GET routes, by the end of their path.
	pages map[string]func() (status int, body string)
	// refuse may turn a request away, by returning its status and message.
	refuse   func(*generation) (int, string)
	generate func(*generation)

	mu  sync.Mutex
	log []*generation
}

// generation is one request, and the reply that is being written.
type generation struct {
	w       http.ResponseWriter
	request *http.Request
	body    object
	limit   int
	prompt  int
	began   time.Time
	made    int
	// reason and usage are sent at the end. usage is laid over the plain counts.
	reason any
	usage  object
}

func page(format string, args ...any) func() (int, string) {
	return func() (int, string) { return http.StatusOK, fmt.Sprintf(format, args...) }
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		status, body := http.StatusNotFound, ""
		if own := p.pages[r.URL.Path]; own != nil {
			status, body = own()
		} else if strings.HasSuffix(r.URL.Path, "/models") {
			status, body = page(`{"data":[{"id":"m","owned_by":%q}]}`, p.owner)()
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return
	}
	g := &generation{w: w, request: r, began: time.Now(), reason: "length"}
	data, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(data, &g.body)
	g.limit = cmp.Or(g.number("max_tokens"), g.number("max_completion_tokens"), g.number("max_output_tokens"))
	for _, m := range g.messages() {
		g.prompt += len(strings.Fields(fmt.Sprint(m["content"])))
	}
	p.mu.Lock()
	p.log = append(p.log, g)
	p.mu.Unlock()
	if p.refuse != nil {
		if status, message := p.refuse(g); status != 0 {
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(object{"error": object{"message": message}})
			return
		}
	}
	if p.generate == nil {
		g.say(g.limit)
	} else {
		p.generate(g)
	}
	g.end()
}

// limits lists the token limit of each request so far.
func (p *provider) limits() (limits []int) {
	for _, g := range p.log {
		limits = append(limits, g.limit)
	}
	return limits
}

func (p *provider) last() *generation { return p.log[len(p.log)-1] }

func (g *generation) number(field string) int {
	n, _ := g.body[field].(float64)
	return int(n)
}

func (g *generation) messages() (messages []object) {
	list, _ := cmp.Or[any](g.body["messages"], g.body["input"]).([]any)
	for _, m := range list {
		messages = append(messages, m.(object))
	}
	return messages
}

// reasoning is the share of the limit that a reasoning model spends before its answer.
func (g *generation) reasoning() int { return g.limit * 4 / 5 }

func (g *generation) on(api string) bool { return strings.HasSuffix(g.request.URL.Path, api) }

// silent makes tokens and sends nothing.
func (g *generation) silent(tokens int) {
	if g.made += tokens; tokens > 0 {
		select {
		case <-time.After(time.Until(g.began.Add(10*ms + time.Duration(g.made)*10*ms))):
		case <-g.request.Context().Done():
		}
	}
}

// each makes tokens, and sends the same delta for each.
func (g *generation) each(tokens int, delta object) {
	for range tokens {
		g.silent(1)
		g.delta(delta)
	}
}

func (g *generation) say(tokens int) { g.each(tokens, text("word ")) }

func text(s string) object { return object{"content": s} }

// delta takes the chat API's form, and on the others its one field as the kind of delta.
func (g *generation) delta(delta object) {
	if g.on("/completions") {
		event := object{"choices": []object{{"delta": delta}}}
		if options, _ := g.body["stream_options"].(object); options["continuous_usage_stats"] == true {
			event["usage"] = object{"prompt_tokens": g.prompt, "completion_tokens": g.made}
		}
		g.send(event)
		return
	}
	for kind, value := range delta {
		if g.on("/messages") {
			g.send(object{"type": "content_block_delta", "delta": object{strings.Replace(kind, "content", "text", 1): value}})
		} else {
			g.send(object{"type": "response." + strings.Replace(kind, "content", "output_text", 1) + ".delta", "delta": value})
		}
	}
}

func (g *generation) send(event object) {
	data, _ := json.Marshal(event)
	_, _ = fmt.Fprintf(g.w, "data: %s\n\n", data)
	_ = http.NewResponseController(g.w).Flush()
}

func (g *generation) end() {
	usage := object{"input_tokens": g.prompt, "output_tokens": g.made}
	if g.on("/completions") {
		usage = object{"prompt_tokens": g.prompt, "completion_tokens": g.made, "total_tokens": g.prompt + g.made}
	}
	maps.Copy(usage, g.usage)
	switch {
	case g.on("/messages"):
		g.send(object{"type": "message_delta", "delta": object{"stop_reason": g.reason}, "usage": usage})
		g.send(object{"type": "message_stop"})
	case g.on("/responses"):
		g.send(object{"type": "response.completed", "response": object{"usage": usage, "status": g.reason}})
	default:
		g.send(object{"choices": []object{{"delta": object{}, "finish_reason": g.reason}}})
		g.send(object{"choices": []object{}, "usage": usage})
	}
}
