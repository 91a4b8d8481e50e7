package sim

var responses = format{
	start: func(w *writer, _ *sequence) { w.typed("response.created", `,"response":{"status":"in_progress"}`) },
	token: func(w *writer, text string, reasoning bool) {
		name := pick(reasoning, "response.reasoning_text.delta", "response.output_text.delta")
		w.typed(name, `,"delta":%s`, quote(text))
	},
	call: func(w *writer, e ending, i int) {
		if i == 0 {
			item := object{"type": "function_call", "call_id": e.script.callID, "name": e.script.tool}
			w.typed("response.output_item.added", `,"output_index":0,"item":%s`, encode(item))
		}
		w.typed("response.function_call_arguments.delta", `,"output_index":0,"delta":%s`, quote(e.script.token(i)))
	},
	end: func(w *writer, e ending) {
		w.typed("response.completed", `,"response":{"status":"completed","usage":%s}`, encode(e.responsesUsage()))
	},
	whole: func(e ending) object {
		content := []object{{"type": "output_text", "text": e.text()}}
		item := object{"type": "message", "role": "assistant", "content": content}
		if e.script.tool != "" {
			item = object{
				"type": "function_call", "call_id": e.script.callID, "name": e.script.tool, "arguments": e.text(),
			}
		}
		return object{
			"object": "response", "status": "completed", "output": []object{item}, "usage": e.responsesUsage(),
		}
	},
}

func (e ending) responsesUsage() object {
	return object{
		"input_tokens": e.prompt.tokens, "output_tokens": e.want,
		"input_tokens_details": object{"cached_tokens": e.cached},
	}
}
