package client

import "strings"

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
	body := object{"messages": wire(turns), "max_tokens": r.MaxTokens}
	if system != nil {
		body["system"] = strings.Join(system, "\n")
	}
	return body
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
			return e.nonEmpty(&e.withheld)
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
