package client

import (
	"strings"
	"time"

	"github.com/go-faster/jx"
)

// OpenAI's APIs for text.
const (
	Chat        API = "chat"        // /v1/chat/completions
	Completions API = "completions" // /v1/completions
)

var chatKind = RequestKind{
	API: Chat, Path: "/chat/completions", Generates: true,
	knows: []string{
		"max_tokens", "max_completion_tokens", "ignore_eos", "min_tokens", "stream_options", "tools", "tool_choice",
	},
	build: chatBody, expect: expectTokens,
	parse: (*event).openAI, parseWhole: (*event).openAI,
}

var completionsKind = RequestKind{
	API: Completions, Path: "/completions", Generates: true, TextOnly: true,
	knows: []string{"max_tokens", "max_completion_tokens", "ignore_eos", "min_tokens", "stream_options"},
	build: completionsBody, expect: expectTokens,
	parse: (*event).openAI, parseWhole: (*event).openAI,
}

func chatBody(r Request, o *Options) object {
	limit := "max_tokens"
	if o.MaxCompletionTokens {
		limit = "max_completion_tokens"
	}
	body := object{"messages": wire(r.Messages, chatMessage), limit: r.MaxTokens, "stream_options": streamOptions(o)}
	if r.Tools != nil {
		body["tools"] = each(r.Tools, chatTool)
	}
	if r.MustCall {
		body["tool_choice"] = "required"
	}
	return withResponseFormat(body, r.Schema)
}

func chatTool(t Tool) any { return object{"type": "function", "function": t} }

func withResponseFormat(body object, schema *Schema) object {
	if schema != nil {
		body["response_format"] = object{"type": "json_schema", "json_schema": schema}
	}
	return body
}

func chatMessage(m *Message) []any {
	message := object{"role": m.Role, "content": m.Content}
	if m.Images != nil {
		parts := each(m.Images, func(png []byte) any {
			return object{"type": "image_url", "image_url": object{"url": dataURL(png)}}
		})
		message["content"] = append(parts, object{"type": "text", "text": m.Content})
	}
	if m.ToolCalls != nil {
		message["tool_calls"] = each(m.ToolCalls, func(c ToolCall) any {
			function := object{"name": c.Name, "arguments": string(c.Arguments)}
			return c.restore(object{"id": c.ID, "type": "function", "function": function}, message)
		})
	}
	if m.ResultOf != nil {
		message["tool_call_id"] = m.ResultOf.ID
	}
	return []any{message}
}

func streamOptions(o *Options) object {
	if o.RunningUsage {
		return object{"include_usage": true, "continuous_usage_stats": true}
	}
	return object{"include_usage": true}
}

func completionsBody(r Request, o *Options) object {
	parts := make([]string, len(r.Messages))
	for i, m := range r.Messages {
		parts[i] = m.Content
	}
	return withResponseFormat(object{
		"prompt": strings.Join(parts, "\n"), "max_tokens": r.MaxTokens, "stream_options": streamOptions(o),
	}, r.Schema)
}

// openAI parses a chunk of the chat or the completions API.
func (e *event) openAI(data []byte) error {
	var timed counts
	err := e.root(data, func(key []byte) error {
		switch string(key) {
		case "choices":
			return e.array(e.choice)
		case "usage":
			return e.usage()
		case "timings":
			return e.llamaTimings(&timed)
		case "metrics":
			return e.vllmMetrics()
		case "error":
			return e.errorField()
		case "object":
			s, err := e.word()
			e.failed = e.failed || string(s) == "error"
			return err
		}
		return e.dec.Skip()
	})
	if !e.counts.output.set {
		e.counts.update(timed)
	}
	return err
}

func (e *event) choice() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "delta":
			return e.delta()
		case "message":
			if e.whole { // in a stream, some servers repeat the text so far here
				return e.delta()
			}
		case "text":
			return e.appendString(&e.text)
		case "finish_reason":
			return e.finishReason()
		}
		return e.dec.Skip()
	})
}

// delta also reads Ollama's native message, which has the same shape.
func (e *event) delta() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "refusal":
			before := len(e.text)
			err := e.appendString(&e.text)
			e.refusal = len(e.text) > before
			return err
		case "reasoning_details":
			return e.array(e.reasoningDetail)
		case "content":
			if e.dec.Next() == jx.Array {
				return e.array(e.part)
			}
			return e.appendString(&e.text)
		case "reasoning", "reasoning_content", "thinking":
			return e.reasoning()
		case "tool_calls":
			return e.array(func() error { return e.only("function", e.toolCall) })
		case "function_call":
			return e.toolCall()
		}
		return e.dec.Skip()
	})
}

// reasoningDetail reads OpenRouter's form, which alone says whether reasoning is whole, summarised or encrypted.
func (e *event) reasoningDetail() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "text", "summary":
			return e.reasoning()
		case "type":
			kind, err := e.word()
			e.summary = e.summary || string(kind) == "reasoning.summary"
			e.sealed = e.sealed || string(kind) == "reasoning.encrypted"
			return err
		}
		return e.dec.Skip()
	})
}

// part reads one of a list of content parts, which some servers send in place of a string.
func (e *event) part() error {
	return e.object(func(key []byte) error {
		switch {
		case string(key) == "text":
			return e.appendString(&e.text)
		case string(key) == "thinking" && e.dec.Next() == jx.Array:
			return e.array(func() error { return e.only("text", e.reasoning) })
		case string(key) == "thinking":
			return e.reasoning()
		}
		return e.dec.Skip()
	})
}

func (e *event) toolCall() error {
	return e.object(func(key []byte) error {
		if string(key) == "name" || string(key) == "arguments" {
			return e.callText()
		}
		return e.dec.Skip()
	})
}

// usage reads the counts of chat, completions and Responses.
func (e *event) usage() error {
	if e.dec.Next() != jx.Object {
		return e.dec.Skip()
	}
	c := &e.counts
	var total count
	err := e.object(func(key []byte) error {
		switch string(key) {
		case "prompt_tokens", "input_tokens":
			return e.count(&c.prompt)
		case "completion_tokens", "output_tokens":
			return e.count(&c.output)
		case "total_tokens":
			return e.count(&total)
		case "cache_creation_input_tokens":
			return e.count(&c.written)
		case "reasoning_tokens":
			return e.count(&c.reasoning)
		case "prompt_tokens_details", "input_tokens_details":
			return e.only("cached_tokens", func() error { return e.count(&c.cached) })
		case "completion_tokens_details", "output_tokens_details":
			return e.only("reasoning_tokens", func() error { return e.count(&c.reasoning) })
		}
		return e.dec.Skip()
	})
	if c.prompt.set && c.prompt.n == 0 && c.output.n == 0 {
		*c = counts{} // Ollama puts a placeholder of zeros on every chunk
	}
	c.addReasoningCountedApart(total)
	return err
}

// addReasoningCountedApart brings into the output count the reasoning that some servers leave out of it.
// It then shows in the total, with or without a count of its own.
func (c *counts) addReasoningCountedApart(total count) {
	if !c.output.set {
		return
	}
	var surplus int
	if total.set && c.prompt.set {
		surplus = total.n - c.prompt.n - c.output.n
	}
	switch {
	case c.reasoning.n > 0:
		if surplus >= c.reasoning.n || !total.set && c.reasoning.n > c.output.n {
			c.output.n += c.reasoning.n
		}
	// Other servers leave cached tokens out of the prompt's count, or are off by a special token.
	case surplus > 2 && surplus != c.cached.n+c.written.n:
		c.output.n += surplus
		c.reasoning = count{surplus, true}
	}
}

func (e *event) llamaTimings(c *counts) error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "cache_n":
			return e.count(&c.cached)
		case "prompt_n":
			return e.count(&c.fresh)
		case "predicted_n":
			return e.count(&c.output)
		case "prompt_ms":
			return e.duration(&e.times.Prefill, time.Millisecond)
		case "predicted_ms":
			return e.duration(&e.times.Decode, time.Millisecond)
		}
		return e.dec.Skip()
	})
}

func (e *event) vllmMetrics() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "queue_time_ms":
			return e.duration(&e.times.Queue, time.Millisecond)
		case "time_to_first_token_ms": // counted from scheduling, so without the queue
			return e.duration(&e.times.Prefill, time.Millisecond)
		case "generation_time_ms":
			return e.duration(&e.times.Decode, time.Millisecond)
		}
		return e.dec.Skip()
	})
}
