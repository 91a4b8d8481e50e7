package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// request has the fields of every API that is served.
type request struct {
	Model    string
	Stream   *bool
	Prompt   string
	System   string
	Messages []message
	Input    []message

	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	MaxOutputTokens     int `json:"max_output_tokens"`
	Options             struct {
		NumPredict int `json:"num_predict"`
	}
}

type message struct {
	Role    string
	Content any // text, or a list of parts
}

func (r *request) tokenize() (p prompt) {
	p.add(r.Prompt)
	if r.System != "" {
		p.addMessage("system", r.System)
	}
	for _, m := range append(r.Messages, r.Input...) {
		text, _ := m.Content.(string)
		parts, _ := m.Content.([]any)
		for _, part := range parts {
			fields, _ := part.(object)
			s, _ := fields["text"].(string)
			text += " " + s
		}
		p.addMessage(m.Role, text)
	}
	if r.Prompt == "" && p.tokens > 0 {
		p.add("<start> assistant")
	}
	return p
}

func (e *engine) generate(w http.ResponseWriter, r *http.Request, f format) {
	var req request
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 64<<20))
	if err == nil {
		err = json.Unmarshal(body, &req)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	limit := cmp.Or(req.MaxCompletionTokens, req.MaxTokens, req.MaxOutputTokens, req.Options.NumPredict, 128)
	s := &sequence{ctx: ctx, prompt: req.tokenize(), wake: make(chan struct{}, 1)}
	s.want = min(limit, cmp.Or(e.StopAfter, limit), e.Context-s.prompt.tokens)

	switch fault := e.drawFault(limit); {
	case err != nil:
		refuse(w, http.StatusBadRequest, "bad request: %v", err)
	case req.Model != Model:
		refuse(w, http.StatusNotFound, "model %q not found", req.Model)
	case req.Stream == nil && !f.ndjson || req.Stream != nil && !*req.Stream:
		refuse(w, http.StatusBadRequest, `the simulator only streams; set "stream": true`)
	case s.prompt.tokens == 0 || limit < 1:
		refuse(w, http.StatusBadRequest, "a request needs a prompt and a positive token limit")
	case s.want < 1:
		refuse(w, http.StatusBadRequest, "the prompt of %d tokens exceeds the context of %d", s.prompt.tokens, e.Context)
	case fault == faultError:
		refuse(w, http.StatusInternalServerError, "injected fault")
	case fault == faultThrottle:
		refuse(w, http.StatusTooManyRequests, "injected rate limit")
	case !clock.Sleep(ctx, e.Overhead):
	case !e.submit(s):
		refuse(w, http.StatusServiceUnavailable, "the queue is full")
	default:
		e.stream(&writer{w: w, format: f}, s, s.want == limit, fault)
	}
}

var words = [...]string{" the", " quick", " model", " writes", " one", " more", " word"}

func (e *engine) stream(w *writer, s *sequence, atLimit bool, f fault) {
	w.open()
	for sent := 0; sent < s.want; {
		w.flush()
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return
		}
		for made := int(s.made.Load()); sent < made; sent++ {
			if sent == 0 && w.start != nil {
				w.start(w, s)
			}
			if f != noFault && sent == s.want/2 {
				w.inject(s.ctx, f)
				return
			}
			w.token(w, words[sent%len(words)], sent < e.Reasoning)
		}
	}
	w.end(w, ending{s, atLimit, e.Timings})
}
