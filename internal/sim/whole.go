package sim

import (
	"encoding/json"
	"strings"
)

// This file writes each API's reply in one piece.

// await reports whether the sequence was generated to its end before its client left.
func (s *sequence) await() bool {
	for int(s.made.Load()) < s.want {
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return false
		}
	}
	return true
}

// text joins the tokens of the answer, or of the call's arguments.
func (e ending) text() string {
	var text strings.Builder
	for i := e.reasoning; i < e.want; i++ {
		text.WriteString(e.script.token(i - e.reasoning))
	}
	return text.String()
}

// arguments is for the APIs that send a call's arguments as an object, which those that were cut short are not.
func (e ending) arguments() json.RawMessage {
	if text := []byte(e.text()); json.Valid(text) {
		return text
	}
	return json.RawMessage("{}")
}

func (e ending) openAIWhole(choice object) object {
	choice["index"], choice["finish_reason"] = 0, e.reason("length", "stop", "tool_calls")
	return object{"id": "sim", "model": Model, "choices": []object{choice}, "usage": object{
		"prompt_tokens": e.prompt.tokens, "completion_tokens": e.want, "total_tokens": e.prompt.tokens + e.want,
		"prompt_tokens_details": object{"cached_tokens": e.cached},
	}}
}

func (e ending) message(arguments any) object {
	message := object{"role": "assistant", "content": e.text()}
	if e.reasoning > 0 {
		message["reasoning"] = strings.Repeat(words[0], min(e.reasoning, e.want))
	}
	if e.script.tool != "" {
		message["content"] = ""
		message["tool_calls"] = []object{{"id": e.script.callID, "type": "function", "function": object{"name": e.script.tool, "arguments": arguments}}}
	}
	return message
}

func chatWhole(e ending) object        { return e.openAIWhole(object{"message": e.message(e.text())}) }
func completionsWhole(e ending) object { return e.openAIWhole(object{"text": e.text()}) }

func ollamaWhole(e ending) object {
	return object{
		"model": Model, "message": e.message(e.arguments()), "done": true, "done_reason": e.reason("length", "stop", "stop"),
		"prompt_eval_count": e.prompt.tokens, "prompt_eval_cached_count": e.cached, "eval_count": e.want,
	}
}

func anthropicWhole(e ending) object {
	block := object{"type": "text", "text": e.text()}
	if e.script.tool != "" {
		block = object{"type": "tool_use", "id": e.script.callID, "name": e.script.tool, "input": e.arguments()}
	}
	return object{
		"type": "message", "role": "assistant", "content": []object{block}, "stop_reason": e.reason("max_tokens", "end_turn", "tool_use"),
		"usage": object{"input_tokens": e.prompt.tokens - e.cached, "cache_read_input_tokens": e.cached, "output_tokens": e.want},
	}
}

func responsesWhole(e ending) object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": e.text()}}}
	if e.script.tool != "" {
		item = object{"type": "function_call", "call_id": e.script.callID, "name": e.script.tool, "arguments": e.text()}
	}
	return object{"object": "response", "status": "completed", "output": []object{item}, "usage": object{
		"input_tokens": e.prompt.tokens, "output_tokens": e.want, "input_tokens_details": object{"cached_tokens": e.cached},
	}}
}
