package client

import "cmp"

func responsesBody(r Request, _ *Options) object {
	input := wire(r.Messages)
	for i, m := range r.Messages {
		// llama-server takes an earlier reply only in this full form.
		if m.Role == "assistant" && m.Whole == nil {
			input[i] = object{"type": "message", "role": m.Role, "content": []object{{"type": "output_text", "text": m.Content}}}
		}
	}
	return object{"input": input, "max_output_tokens": r.MaxTokens}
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
			return e.response()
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

func (e *event) response() error {
	return e.object(func(key []byte) error {
		switch string(key) {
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
	})
}
