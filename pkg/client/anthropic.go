package client

import (
	"net/http"
	"strings"
)

// Anthropic is Anthropic's /v1/messages.
const Anthropic API = "anthropic"

var anthropicKind = RequestKind{
	API: Anthropic, Path: "/messages", KeyHeader: "X-Api-Key", Generates: true,
	knows:  []string{"max_tokens", "ignore_eos", "tools", "tool_choice"},
	header: http.Header{"Anthropic-Version": {"2023-06-01"}},
	build:  anthropicBody, expect: expectTokens,
	parse: (*event).anthropic, parseWhole: (*event).anthropicWhole,
}

func anthropicBody(r Request, _ *Options) object {
	var system []string
	var turns []Message
	for _, m := range r.Messages {
		if m.Role == "system" {
			system = append(system, m.Content)
		} else {
			turns = append(turns, m)
		}
	}
	body := object{"messages": wire(turns, anthropicMessage), "max_tokens": r.MaxTokens}
	if system != nil {
		body["system"] = strings.Join(system, "\n")
	}
	if r.Tools != nil {
		body["tools"] = each(r.Tools, func(t Tool) any {
			return object{"name": t.Name, "description": t.Description, "input_schema": t.Parameters}
		})
		body["messages"] = joinResults(body["messages"].([]any))
	}
	if r.MustCall {
		body["tool_choice"] = object{"type": "any"}
	}
	if r.Schema != nil {
		body["output_config"] = object{"format": object{"type": "json_schema", "schema": r.Schema.Schema}}
	}
	return body
}

// toolResults is a user's message that holds the results of calls.
type toolResults struct {
	Role    string `json:"role"`
	Content []any  `json:"content"`
}

func anthropicMessage(m *Message) []any {
	if m.ResultOf != nil {
		return []any{&toolResults{
			"user", []any{object{"type": "tool_result", "tool_use_id": m.ResultOf.ID, "content": m.Content}},
		}}
	}
	blocks := each(m.Images, func(png []byte) any {
		return object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": png}}
	})
	if len(m.ToolCalls) > 0 { // thinking must come first
		blocks = append(blocks, m.ToolCalls[0].before()...)
	}
	if strings.TrimSpace(m.Content) != "" {
		blocks = append(blocks, object{"type": "text", "text": m.Content})
	}
	for i, c := range m.ToolCalls {
		if i > 0 {
			blocks = append(blocks, c.before()...)
		}
		blocks = append(blocks, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": c.Arguments})
	}
	return []any{object{"role": m.Role, "content": blocks}}
}

// joinResults puts the results of one reply's calls into one message, as this API demands.
func joinResults(messages []any) (joined []any) {
	var open *toolResults
	for _, m := range messages {
		results, isResult := m.(*toolResults)
		if isResult && open != nil {
			open.Content = append(open.Content, results.Content...)
			continue
		}
		open = results
		joined = append(joined, m)
	}
	return joined
}

func (e *event) anthropicWhole(data []byte) error {
	return e.root(data, func(key []byte) error {
		switch string(key) {
		case "content":
			return e.array(e.anthropicContent)
		case "stop_reason":
			return e.finishReason()
		case "usage":
			return e.anthropicUsage()
		case "error":
			return e.errorField()
		}
		return e.dec.Skip()
	})
}

func (e *event) anthropic(data []byte) error {
	return e.root(data, func(key []byte) error {
		switch string(key) {
		case "type":
			s, err := e.word()
			e.failed = e.failed || string(s) == "error"
			e.final = string(s) == "message_stop"
			return err
		case "error":
			return e.errorField()
		case "message":
			err := e.only("usage", e.anthropicUsage)
			e.counts.output = count{} // message_start has only a placeholder
			return err
		case "usage":
			return e.anthropicUsage()
		case "delta", "content_block":
			return e.anthropicContent()
		}
		return e.dec.Skip()
	})
}

func (e *event) anthropicContent() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "text":
			return e.appendString(&e.text)
		case "thinking":
			return e.reasoning()
		case "partial_json", "name":
			return e.callText()
		case "signature", "data": // signed or redacted thinking is billed in full but not shown in full
			return e.nonEmpty(&e.sealed)
		case "stop_reason":
			return e.finishReason()
		}
		return e.dec.Skip()
	})
}

func (e *event) anthropicUsage() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "input_tokens":
			return e.count(&e.counts.fresh)
		case "cache_creation_input_tokens":
			return e.count(&e.counts.written)
		case "cache_read_input_tokens":
			return e.count(&e.counts.cached)
		case "output_tokens":
			return e.count(&e.counts.output)
		case "output_tokens_details":
			return e.only("thinking_tokens", func() error { return e.count(&e.counts.reasoning) })
		}
		return e.dec.Skip()
	})
}
