package record

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// tokenizer asks vLLM or SGLang for the counts that a reply left out. No other server is sent any text.
// Each method gives 0 if there is no count.
type tokenizer struct {
	server              *Server
	isPresent, isAbsent bool
}

// patience runs from a call's end. It keeps the call's line from being a second late, and the server from much work.
const patience = 700 * time.Millisecond

func (t *tokenizer) prompt(e exchange) int {
	if !e.kind.Knows("stream_options") { // the other APIs always have usage
		return 0
	}
	fields := map[string]any{}
	for _, name := range []string{
		"prompt", "messages", "tools", "chat_template", "chat_template_kwargs", "add_generation_prompt",
		"continue_final_message", "add_special_tokens",
	} {
		if value, ok := e.body.Get(rows.Key(name)); ok {
			fields[name] = value.JSON()
		}
	}
	return t.count(e, fields)
}

func (t *tokenizer) text(e exchange, text string) int {
	return t.count(e, map[string]any{"prompt": text, "add_special_tokens": false})
}

func (t *tokenizer) count(e exchange, fields map[string]any) int {
	if !t.isPresent && !t.isAbsent {
		models, status := t.ask(e, "/v1/models", nil)
		owner := gjson.GetBytes(models, "data.0.owned_by").Str
		t.isPresent = owner == "vllm" || owner == "sglang"
		t.isAbsent = !t.isPresent && status != 0 && status != http.StatusServiceUnavailable
	}
	if t.isAbsent || !t.isPresent {
		return 0
	}
	if model := e.field("model").String(); model != "" {
		fields["model"] = model
	}
	body, _ := json.Marshal(fields) // the request was valid JSON
	reply, status := t.ask(e, "/tokenize", body)
	closed := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed}
	t.isAbsent = slices.Contains(closed, status) // as behind a gateway
	return int(gjson.GetBytes(reply, "count").Int())
}

// ask sends the call's own credentials. The status is 0 if there was no answer in time.
func (t *tokenizer) ask(e exchange, path string, body []byte) (reply []byte, status int) {
	ctx, cancel := context.WithDeadline(context.Background(), e.reply.end.Add(patience))
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	address := t.server.urlOf(&url.URL{Path: path})
	r, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, 0
	}
	r.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"loadtest"}, "Authorization": e.header["Authorization"],
	}
	resp, err := t.server.kept.RoundTrip(r)
	if err != nil {
		return nil, 0
	}
	defer func() { _ = resp.Body.Close() }()
	if reply, err = io.ReadAll(io.LimitReader(resp.Body, mostHeldByOne)); err != nil {
		return nil, 0
	}
	return reply, resp.StatusCode
}
