package client

import (
	"cmp"
	"time"

	"github.com/go-faster/jx"
)

func ollamaBody(r Request, _ *Options) object {
	return object{"messages": wire(r.Messages), "options": object{"num_predict": r.MaxTokens}}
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
