package sim

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// A format writes the events of one API.
type format struct {
	ndjson bool
	start  func(*writer, *sequence)
	token  func(w *writer, text string, reasoning bool)
	end    func(*writer, ending)
}

type ending struct {
	*sequence
	atLimit, timings bool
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
			w.choice(`"delta":{"`+pick(reasoning, "reasoning", "content")+`":"`+text+`"}`, "null")
		},
		end: func(w *writer, e ending) { endOpenAI(w, e, `"delta":{}`) },
	},
	"/v1/completions": {
		token: func(w *writer, text string, _ bool) { w.choice(`"text":"`+text+`"`, "null") },
		end:   func(w *writer, e ending) { endOpenAI(w, e, `"text":""`) },
	},
	"/api/chat": {
		ndjson: true,
		token: func(w *writer, text string, reasoning bool) {
			w.send("", `{"model":%q,"message":{"role":"assistant",%q:%q},"done":false}`, Model, pick(reasoning, "thinking", "content"), text)
		},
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
			w.typed("content_block_delta", `,"index":0,"delta":{"type":"%s_delta","%[1]s":%q}`, pick(reasoning, "thinking", "text"), text)
		},
		end: func(w *writer, e ending) {
			w.typed("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, pick(e.atLimit, "max_tokens", "end_turn"), e.want)
			w.typed("message_stop", "")
		},
	},
	"/v1/responses": {
		start: func(w *writer, _ *sequence) { w.typed("response.created", `,"response":{"status":"in_progress"}`) },
		token: func(w *writer, text string, reasoning bool) {
			w.typed(pick(reasoning, "response.reasoning_text.delta", "response.output_text.delta"), `,"delta":%q`, text)
		},
		end: func(w *writer, e ending) {
			w.typed("response.completed", `,"response":{"status":"completed","usage":{"input_tokens":%d,"output_tokens":%d,"input_tokens_details":{"cached_tokens":%d}}}`,
				e.prompt.tokens, e.want, e.cached)
		},
	},
}

func endOpenAI(w *writer, e ending, empty string) {
	w.choice(empty, pick(e.atLimit, `"length"`, `"stop"`))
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
