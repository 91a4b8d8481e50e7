package client

import (
	"cmp"
	"slices"
	"strings"
)

// Responses is OpenAI's /v1/responses.
const Responses API = "responses"

var responsesKind = RequestKind{
	API: Responses, Path: "/responses", Generates: true,
	knows: []string{"max_output_tokens", "ignore_eos", "tools", "tool_choice"},
	build: responsesBody, expect: expectTokens,
	parse: (*event).responses, parseWhole: (*event).responsesWhole,
}

func responsesBody(r Request, _ *Options) object {
	input := wire(r.Messages, responsesItems)
	for i, item := range input {
		if m, isPlain := item.(*Message); isPlain && m.Role == "assistant" {
			input[i] = earlierReply(m.Content)
		}
	}
	body := object{"input": input, "max_output_tokens": r.MaxTokens}
	if r.Tools != nil {
		body["tools"] = each(r.Tools, func(t Tool) any {
			return object{
				"type": "function", "name": t.Name, "description": t.Description, "parameters": t.Parameters,
				"strict": t.Strict,
			}
		})
	}
	if r.MustCall {
		body["tool_choice"] = "required"
	}
	s := r.Schema
	if s != nil {
		body["text"] = object{
			"format": object{"type": "json_schema", "name": s.Name, "schema": s.Schema, "strict": s.Strict},
		}
	}
	return body
}

// earlierReply is in the full form, the only one that llama-server takes.
func earlierReply(text string) object {
	return object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": text}}}
}

func responsesItems(m *Message) (items []any) {
	switch {
	case m.ResultOf != nil:
		return []any{object{"type": "function_call_output", "call_id": m.ResultOf.ID, "output": m.Content}}
	case m.Images != nil:
		parts := each(m.Images, func(png []byte) any {
			return object{"type": "input_image", "image_url": dataURL(png), "detail": "auto"}
		})
		return []any{object{"role": m.Role, "content": append(parts, object{"type": "input_text", "text": m.Content})}}
	}
	for _, c := range m.ToolCalls {
		call := object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": string(c.Arguments)}
		items = append(append(items, c.before()...), c.restore(call, object{}))
	}
	hasText := slices.ContainsFunc(items, func(item any) bool { return item.(object)["type"] == "message" })
	if !hasText && strings.TrimSpace(m.Content) != "" {
		return slices.Insert(items, 0, any(earlierReply(m.Content)))
	}
	return items
}

func (e *event) responsesWhole(data []byte) error {
	ended := false
	err := e.root(data, func(key []byte) error {
		if string(key) == "output" {
			ended = true
			return e.array(e.outputItem)
		}
		return e.responseField(key)
	})
	if ended {
		e.finish = cmp.Or(e.finish, "completed")
	}
	return err
}

func (e *event) outputItem() error {
	// The type may come after the content, so the text is classed at the end.
	before, isReasoning := len(e.text), false
	err := e.object(func(key []byte) error {
		switch string(key) {
		case "type":
			kind, err := e.word()
			isReasoning = string(kind) == "reasoning"
			return err
		case "content", "summary":
			return e.array(e.outputPart)
		case "name":
			return e.callText()
		}
		return e.dec.Skip()
	})
	if isReasoning {
		e.thought = append(e.thought, e.text[before:]...)
		e.text = e.text[:before]
	}
	return err
}

func (e *event) outputPart() error {
	return e.object(func(key []byte) error {
		switch string(key) {
		case "text":
			return e.appendString(&e.text)
		case "refusal":
			return e.nonEmpty(&e.refusal)
		}
		return e.dec.Skip()
	})
}

func (e *event) responses(data []byte) error {
	// The type may come after the delta, so the delta is classed at the end.
	var isText, isReasoning, isTool, isNewItem, named bool
	err := e.root(data, func(key []byte) error {
		switch string(key) {
		case "type":
			s, err := e.word()
			switch string(s) {
			case "response.output_text.delta":
				isText = true
			case "response.refusal.delta":
				isText, e.refusal = true, true
			case "response.reasoning_text.delta":
				isReasoning = true
			case "response.reasoning_summary_text.delta":
				isReasoning, e.summary = true, true
			case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
				isTool = true
			case "response.output_item.added":
				isNewItem = true
			case "response.completed", "response.incomplete":
				e.final = true
			case "response.failed", "error":
				e.failed = true
			}
			return err
		case "delta":
			return e.appendString(&e.text)
		case "item":
			return e.only("name", func() error { return e.nonEmpty(&named) })
		case "response":
			return e.object(e.responseField)
		case "error":
			return e.errorField()
		}
		return e.dec.Skip()
	})
	if isReasoning {
		e.thought = append(e.thought, e.text...)
	}
	e.tool = isTool && len(e.text) > 0 || isNewItem && named
	if isTool {
		e.call = append(e.call, e.text...)
	}
	if !isText {
		e.text = e.text[:0]
	}
	if e.final {
		e.finish = cmp.Or(e.finish, "completed")
	}
	return err
}

func (e *event) responseField(key []byte) error {
	switch string(key) {
	case "id":
		id, err := e.word()
		e.id = string(id)
		return err
	case "usage":
		return e.usage()
	case "status": // vLLM ends an aborted reply with response.completed, and says so only here
		status, err := e.word()
		if string(status) == "cancelled" || string(status) == "failed" || string(status) == "incomplete" {
			e.finish = cmp.Or(e.finish, string(status))
		}
		return err
	case "incomplete_details":
		return e.only("reason", e.finishReason)
	case "error":
		return e.errorField()
	}
	return e.dec.Skip()
}
