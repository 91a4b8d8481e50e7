package sim

var anthropic = format{
	start: func(w *writer, s *sequence) {
		w.typed("message_start", `,"message":{"role":"assistant","usage":%s}`, encode(anthropicUsage(s, 0)))
	},
	token: func(w *writer, text string, reasoning bool) {
		w.typed("content_block_delta", `,"index":0,"delta":{"type":"%s_delta","%[1]s":%s}`,
			pick(reasoning, "thinking", "text"), quote(text))
	},
	call: func(w *writer, e ending, i int) {
		if i == 0 {
			w.typed("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":%q,"name":%s}`,
				e.script.callID, quote(e.script.tool))
		}
		w.typed("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%s}`,
			quote(e.script.token(i)))
	},
	end: func(w *writer, e ending) {
		w.typed("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, e.stopReason(), e.want)
		w.typed("message_stop", "")
	},
	whole: func(e ending) object {
		block := object{"type": "text", "text": e.text()}
		if e.script.tool != "" {
			block = object{"type": "tool_use", "id": e.script.callID, "name": e.script.tool, "input": e.arguments()}
		}
		return object{
			"type": "message", "role": "assistant", "content": []object{block},
			"stop_reason": e.stopReason(), "usage": anthropicUsage(e.sequence, e.want),
		}
	},
}

func (e ending) stopReason() string { return e.reason("max_tokens", "end_turn", "tool_use") }

func anthropicUsage(s *sequence, output int) object {
	return object{
		"input_tokens": s.prompt.tokens - s.cached, "cache_read_input_tokens": s.cached, "output_tokens": output,
	}
}
