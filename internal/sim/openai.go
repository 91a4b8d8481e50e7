package sim

import (
	"fmt"
	"strings"
	"time"
)

var chat = format{
	chunk: "chat.completion.chunk",
	start: func(w *writer, _ *sequence) { w.choice(`"delta":{"role":"assistant","content":""}`, "null") },
	token: func(w *writer, text string, reasoning bool) {
		w.choice(`"delta":{"`+pick(reasoning, "reasoning", "content")+`":`+quote(text)+`}`, "null")
	},
	call: func(w *writer, e ending, i int) {
		opening := `"function":{`
		if i == 0 {
			opening = fmt.Sprintf(`"id":%q,"type":"function","function":{"name":%s,`,
				e.script.callID, quote(e.script.tool))
		}
		w.choice(`"delta":{"tool_calls":[{"index":0,`+opening+`"arguments":`+quote(e.script.token(i))+`}}]}`, "null")
	},
	end:   func(w *writer, e ending) { endOpenAI(w, e, `"delta":{}`) },
	whole: func(e ending) object { return e.openAIWhole("chat.completion", object{"message": e.message(e.text())}) },
}

var completions = format{
	chunk: "text_completion",
	token: func(w *writer, text string, _ bool) { w.choice(`"text":`+quote(text), "null") },
	end:   func(w *writer, e ending) { endOpenAI(w, e, `"text":""`) },
	whole: func(e ending) object { return e.openAIWhole("text_completion", object{"text": e.text()}) },
}

func (w *writer) choice(content, finish string) {
	w.send("", `{"id":"sim","object":%q,"model":%q,"choices":[{"index":0,%s,"finish_reason":%s}]}`,
		w.chunk, Model, content, finish)
}

func endOpenAI(w *writer, e ending, empty string) {
	w.choice(empty, e.reason(`"length"`, `"stop"`, `"tool_calls"`))
	last := object{"object": w.chunk, "choices": []object{}, "usage": e.openAIUsage()}
	if e.timings {
		millis := func(from, to time.Time) float64 { return to.Sub(from).Seconds() * 1000 }
		last["metrics"] = object{
			"queue_time_ms":          millis(e.queued, e.started),
			"time_to_first_token_ms": millis(e.started, e.first),
			"generation_time_ms":     millis(e.first, e.last),
		}
	}
	w.send("", "%s", encode(last))
	w.send("", "[DONE]")
}

func (e ending) openAIUsage() object {
	return object{
		"prompt_tokens": e.prompt.tokens, "completion_tokens": e.want, "total_tokens": e.prompt.tokens + e.want,
		"prompt_tokens_details": object{"cached_tokens": e.cached},
	}
}

func (e ending) openAIWhole(kind string, choice object) object {
	choice["index"], choice["finish_reason"] = 0, e.reason("length", "stop", "tool_calls")
	return object{"id": "sim", "object": kind, "model": Model, "choices": []object{choice}, "usage": e.openAIUsage()}
}

// message is also Ollama's, but for the form of a call's arguments.
func (e ending) message(arguments any) object {
	message := object{"role": "assistant", "content": e.text()}
	if e.reasoning > 0 {
		message["reasoning"] = strings.Repeat(words[0], min(e.reasoning, e.want))
	}
	if e.script.tool != "" {
		function := object{"name": e.script.tool, "arguments": arguments}
		message["content"] = ""
		message["tool_calls"] = []object{{"id": e.script.callID, "type": "function", "function": function}}
	}
	return message
}
