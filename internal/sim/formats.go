package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A format writes the events of one API.
type format struct {
	ndjson bool
	start  func(*writer, *sequence)
	token  func(w *writer, text string, reasoning bool)
	// call writes the token with that index of a tool call.
	call  func(w *writer, e ending, index int)
	end   func(*writer, ending)
	whole func(ending) object
}

type ending struct {
	*sequence
	script           script
	reasoning        int // tokens before the answer
	atLimit, timings bool
}

// reason picks an API's own word for how the reply ended.
func (e ending) reason(limit, stop, call string) string {
	return pick(e.atLimit, limit, pick(e.script.tool != "", call, stop))
}

func quote(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == '"' || r == '\\' || r < ' ' }) {
		return `"` + text + `"`
	}
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

var formats = map[string]format{
	"/v1/chat/completions": {
		start: func(w *writer, _ *sequence) { w.choice(`"delta":{"role":"assistant","content":""}`, "null") },
		token: func(w *writer, text string, reasoning bool) {
			w.choice(`"delta":{"`+pick(reasoning, "reasoning", "content")+`":`+quote(text)+`}`, "null")
		},
		call: func(w *writer, e ending, i int) {
			opening := pick(i == 0, `"id":`+quote(e.script.callID)+`,"type":"function","function":{"name":`+quote(e.script.tool)+`,`, `"function":{`)
			w.choice(`"delta":{"tool_calls":[{"index":0,`+opening+`"arguments":`+quote(e.script.token(i))+`}}]}`, "null")
		},
		whole: chatWhole,
		end:   func(w *writer, e ending) { endOpenAI(w, e, `"delta":{}`) },
	},
	"/v1/completions": {
		token: func(w *writer, text string, _ bool) { w.choice(`"text":`+quote(text), "null") },
		whole: completionsWhole,
		end:   func(w *writer, e ending) { endOpenAI(w, e, `"text":""`) },
	},
	"/api/chat": {
		ndjson: true,
		token: func(w *writer, text string, reasoning bool) {
			w.send("", `{"model":%q,"message":{"role":"assistant",%q:%s},"done":false}`, Model, pick(reasoning, "thinking", "content"), quote(text))
		},
		call: func(w *writer, e ending, i int) { // Ollama keeps a call back until it is whole
			if e.reasoning+i == e.want-1 {
				message, _ := json.Marshal(e.message(e.arguments())) // it is plain data
				w.send("", `{"model":%q,"message":%s,"done":false}`, Model, message)
			}
		},
		whole: ollamaWhole,
		end: func(w *writer, e ending) {
			times := fmt.Sprintf(`,"total_duration":%d,"load_duration":%d,"prompt_eval_duration":%d,"eval_duration":%d`,
				e.last.Sub(e.queued), e.load, e.first.Sub(e.started), e.last.Sub(e.first))
			w.send("", `{"model":%q,"done":true,"done_reason":%q,"prompt_eval_count":%d,"prompt_eval_cached_count":%d,"eval_count":%d%s}`,
				Model, pick(e.atLimit, "length", "stop"), e.prompt.tokens, e.cached, e.want, pick(e.timings, times, ""))
		},
	},
	"/v1/messages": {
		start: func(w *writer, s *sequence) {
			w.typed("message_start", `,"message":{"role":"assistant","usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":0}}`,
				s.prompt.tokens-s.cached, s.cached)
		},
		token: func(w *writer, text string, reasoning bool) {
			w.typed("content_block_delta", `,"index":0,"delta":{"type":"%s_delta","%[1]s":%s}`, pick(reasoning, "thinking", "text"), quote(text))
		},
		call: func(w *writer, e ending, i int) {
			if i == 0 {
				w.typed("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":%q,"name":%s}`, e.script.callID, quote(e.script.tool))
			}
			w.typed("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%s}`, quote(e.script.token(i)))
		},
		whole: anthropicWhole,
		end: func(w *writer, e ending) {
			w.typed("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, e.reason("max_tokens", "end_turn", "tool_use"), e.want)
			w.typed("message_stop", "")
		},
	},
	"/v1/responses": {
		start: func(w *writer, _ *sequence) { w.typed("response.created", `,"response":{"status":"in_progress"}`) },
		token: func(w *writer, text string, reasoning bool) {
			w.typed(pick(reasoning, "response.reasoning_text.delta", "response.output_text.delta"), `,"delta":%s`, quote(text))
		},
		call: func(w *writer, e ending, i int) {
			if i == 0 {
				w.typed("response.output_item.added", `,"output_index":0,"item":{"type":"function_call","call_id":%q,"name":%s}`, e.script.callID, quote(e.script.tool))
			}
			w.typed("response.function_call_arguments.delta", `,"output_index":0,"delta":%s`, quote(e.script.token(i)))
		},
		whole: responsesWhole,
		end: func(w *writer, e ending) {
			w.typed("response.completed", `,"response":{"status":"completed","usage":{"input_tokens":%d,"output_tokens":%d,"input_tokens_details":{"cached_tokens":%d}}}`,
				e.prompt.tokens, e.want, e.cached)
		},
	},
}

func endOpenAI(w *writer, e ending, empty string) {
	w.choice(empty, e.reason(`"length"`, `"stop"`, `"tool_calls"`))
	millis := func(from, to time.Time) float64 { return to.Sub(from).Seconds() * 1000 }
	times := fmt.Sprintf(`,"metrics":{"queue_time_ms":%f,"time_to_first_token_ms":%f,"generation_time_ms":%f}`,
		millis(e.queued, e.started), millis(e.started, e.first), millis(e.first, e.last))
	w.send("", `{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}%s}`,
		e.prompt.tokens, e.want, e.prompt.tokens+e.want, e.cached, pick(e.timings, times, ""))
	w.send("", "[DONE]")
}

// writer ignores errors: a client that has gone ends the request's context.
type writer struct {
	w http.ResponseWriter
	format
}

func (w *writer) open() {
	w.w.Header().Set("Content-Type", pick(w.ndjson, "application/x-ndjson", "text/event-stream"))
}

func (w *writer) flush() { _ = http.NewResponseController(w.w).Flush() }

func (w *writer) send(name, format string, args ...any) {
	prefix := pick(name == "", "", "event: "+name+"\n") + "data: "
	_, _ = fmt.Fprintf(w.w, pick(w.ndjson, "", prefix)+format+pick(w.ndjson, "\n", "\n\n"), args...)
}

func (w *writer) typed(name, fields string, args ...any) {
	w.send(name, `{"type":"`+name+`"`+fields+`}`, args...)
}

func (w *writer) choice(content, finish string) {
	w.send("", `{"id":"sim","model":%q,"choices":[{"index":0,%s,"finish_reason":%s}]}`, Model, content, finish)
}

func (w *writer) inject(ctx context.Context, f fault) {
	w.flush()
	switch f {
	case faultErrorEvent:
		w.send("", `{"error":{"message":"injected fault"}}`)
	case faultMalformed:
		w.send("", `{"broken`)
	case faultReset:
		panic(http.ErrAbortHandler)
	case faultStall:
		<-ctx.Done()
	}
}
