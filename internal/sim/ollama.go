package sim

var ollama = format{
	ndjson: true,
	token: func(w *writer, text string, reasoning bool) {
		w.send("", `{"model":%q,"message":{"role":"assistant",%q:%s},"done":false}`,
			Model, pick(reasoning, "thinking", "content"), quote(text))
	},
	call: func(w *writer, e ending, i int) {
		if e.reasoning+i == e.want-1 { // Ollama keeps a call back until it is whole
			w.send("", `{"model":%q,"message":%s,"done":false}`, Model, encode(e.message(e.arguments())))
		}
	},
	end: func(w *writer, e ending) {
		last := e.ollamaDone()
		if e.timings {
			last["total_duration"], last["load_duration"] = e.last.Sub(e.queued), e.load
			last["prompt_eval_duration"], last["eval_duration"] = e.first.Sub(e.started), e.last.Sub(e.first)
		}
		w.send("", "%s", encode(last))
	},
	whole: func(e ending) object {
		reply := e.ollamaDone()
		reply["message"] = e.message(e.arguments())
		return reply
	},
}

func (e ending) ollamaDone() object {
	return object{
		"model": Model, "done": true, "done_reason": e.reason("length", "stop", "stop"),
		"prompt_eval_count": e.prompt.tokens, "prompt_eval_cached_count": e.cached, "eval_count": e.want,
	}
}
