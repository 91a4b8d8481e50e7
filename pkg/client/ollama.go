package client

import (
	"cmp"
	"time"

	"github.com/go-faster/jx"
)

// Ollama is Ollama's own /api/chat.
const Ollama API = "ollama"

var ollamaKind = RequestKind{
	API: Ollama, Path: "/api/chat", AtRoot: true, Generates: true,
	knows: []string{"tools"},
	build: ollamaBody, expect: expectTokens,
	parse: (*event).ollama, ndjson: true, parseWhole: (*event).ollama,
}

func ollamaBody(r Request, _ *Options) object {
	body := object{"messages": wire(r.Messages, ollamaMessage), "options": object{"num_predict": r.MaxTokens}}
	if r.Tools != nil { // it cannot be made to call one
		body["tools"] = each(r.Tools, chatTool)
	}
	if r.Schema != nil {
		body["format"] = r.Schema.Schema
	}
	return body
}

func ollamaMessage(m *Message) []any {
	message := object{"role": m.Role, "content": m.Content}
	if m.Images != nil {
		message["images"] = m.Images
	}
	if m.ToolCalls != nil {
		message["tool_calls"] = each(m.ToolCalls, func(c ToolCall) any {
			return c.restore(object{"id": c.ID, "function": object{"name": c.Name, "arguments": c.Arguments}}, message)
		})
	}
	if m.ResultOf != nil {
		message["tool_name"], message["tool_call_id"] = m.ResultOf.Name, m.ResultOf.ID
	}
	return []any{message}
}

func (e *event) ollama(data []byte) error {
	err := e.root(data, func(key []byte) (err error) {
		switch string(key) {
		case "message":
			return e.delta()
		case "done":
			if e.dec.Next() == jx.Bool {
				e.final, err = e.dec.Bool()
				return err
			}
		case "done_reason":
			return e.finishReason()
		case "error":
			return e.errorField()
		case "prompt_eval_count":
			return e.count(&e.counts.prompt)
		case "prompt_eval_cached_count":
			return e.count(&e.counts.cached)
		case "eval_count":
			return e.count(&e.counts.output)
		case "load_duration":
			return e.duration(&e.times.Load, time.Nanosecond)
		case "prompt_eval_duration":
			return e.duration(&e.times.Prefill, time.Nanosecond)
		case "eval_duration":
			return e.duration(&e.times.Decode, time.Nanosecond)
		case "total_duration":
			return e.duration(&e.times.Total, time.Nanosecond)
		}
		return e.dec.Skip()
	})
	if e.final {
		e.finish = cmp.Or(e.finish, "stop")
	}
	return err
}
