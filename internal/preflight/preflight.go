package preflight

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/exit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// Wishes are what the user asked for. Empty ones are left to the server.
type Wishes struct {
	Model     string
	API       client.API
	IgnoreEOS *bool
	Timeout   time.Duration
	// WithSystem calibrates system messages too.
	WithSystem bool
	// Portable avoids Ollama's own API, for requests written in OpenAI's form.
	Portable bool
	Salt     uint64
}

// Server is a server that has answered.
type Server struct {
	results.Server
	// Options make a client that suits it.
	Options client.Options
	Scale   workload.Scale
	// Quickest is the shortest time in which it answered a request for one token.
	Quickest time.Duration

	target     *target.Target
	installed  ollamaModels
	listStatus int
	fewest     int // tokens that a request must ask for
}

// Check finds the server's kind and model, and calibrates prompts with a few requests for one token.
func Check(ctx context.Context, t *target.Target, w Wishes, say func(string)) (*Server, error) {
	if w.API != "" && t.API != "" && w.API != t.API {
		return nil, exit.Errorf(exit.Usage, "--api %q contradicts the URL, whose path is that of %q; leave out one of them", w.API, t.API)
	}
	s := &Server{target: t, fewest: 1}
	models, err := s.list(ctx, say)
	if err != nil {
		return nil, err
	}
	s.identify(ctx, models)
	m, err := s.choose(ctx, w.Model, models)
	if err != nil {
		return nil, err
	}
	s.Context = cmp.Or(s.Context, m.Context)

	api := client.Chat
	if s.Kind == Ollama && !w.Portable {
		api = client.Ollama
	}
	s.Options = t.ClientOptions(cmp.Or(w.API, t.API, api))
	s.Options.Model, s.Options.Timeout = m.ID, w.Timeout
	// llama-server closes the connection after a stream, although it says that it will keep it.
	s.Options.NoReuse = s.Kind == LlamaCpp
	s.Options.MaxCompletionTokens = openAIHost.MatchString(t.Host())
	s.Options.IgnoreEOS = slices.Contains([]string{LlamaCpp, VLLM, SGLang, TensorRT, Simulator}, s.Kind) && s.Options.API != client.Anthropic
	if w.IgnoreEOS != nil {
		s.Options.IgnoreEOS = *w.IgnoreEOS
	}

	say("waiting for a first token from " + t.Clean(m.ID))
	s.Scale, err = workload.Calibrate(w.Salt, w.WithSystem, func(messages []client.Message) (int, error) {
		r, err := s.ask(ctx, messages, w.IgnoreEOS != nil)
		if err != nil || r.Usage.Prompt == nil {
			return 0, err
		}
		return *r.Usage.Prompt, nil
	})
	if err == nil && s.Kind == Ollama {
		s.describeOllama(ctx)
	}
	return s, err
}

// ask sends a request for one token. It tries again after a passing fault, or a refused field that can be left out.
func (s *Server) ask(ctx context.Context, messages []client.Message, keepIgnoreEOS bool) (client.Result, error) {
	const tries = 4
	for try := 1; ; try++ {
		r, err := s.send(ctx, messages)
		switch {
		case err != nil:
			return r, err
		case r.Err == nil:
			took := r.End.Sub(r.Sent)
			s.Quickest = min(cmp.Or(s.Quickest, took), took)
			return r, nil
		case s.adapt(r.Err, keepIgnoreEOS):
		case try >= tries || !passing(r.Err):
			return r, s.explain(r.Err)
		default:
			select {
			case <-time.After(time.Duration(try) * 200 * time.Millisecond):
			case <-ctx.Done():
			}
		}
	}
}

func (s *Server) send(ctx context.Context, messages []client.Message) (client.Result, error) {
	o := s.Options
	o.ExtraBody = withoutLimit(o.ExtraBody)
	c, err := client.New(o)
	if err != nil {
		return client.Result{}, err
	}
	defer c.Close()
	payload, err := c.Prepare(client.Request{Messages: messages, MaxTokens: s.fewest})
	if err != nil {
		return client.Result{}, err
	}
	return c.Do(ctx, payload), nil
}

// withoutLimit keeps an output limit among the user's extra fields from making the preflight long.
func withoutLimit(extra map[string]any) map[string]any {
	extra = maps.Clone(extra)
	for key, value := range extra {
		switch key {
		case "max_tokens", "max_completion_tokens", "max_output_tokens", "min_tokens", "num_predict":
			delete(extra, key)
		case "options":
			if options, ok := value.(map[string]any); ok {
				extra[key] = withoutLimit(options)
			}
		}
	}
	return extra
}

// adapt changes the one field that a refusal names, and reports whether it did.
func (s *Server) adapt(e *client.Error, keepIgnoreEOS bool) bool {
	names := func(field string) bool {
		return (e.Status == http.StatusBadRequest || e.Status == http.StatusUnprocessableEntity) && strings.Contains(e.Message, field)
	}
	o := &s.Options
	_, streamOptionsSet := o.ExtraBody["stream_options"]
	switch {
	case names("max_completion_tokens") && !o.MaxCompletionTokens:
		o.MaxCompletionTokens = true
	case names("ignore_eos") && o.IgnoreEOS && !keepIgnoreEOS:
		o.IgnoreEOS = false
	case names("stream_options") && !streamOptionsSet:
		extra := map[string]any{"stream_options": nil}
		maps.Copy(extra, o.ExtraBody)
		o.ExtraBody = extra
	case names("max_output_tokens") && s.fewest == 1:
		s.fewest = 16 // the least that OpenAI's Responses API takes
	default:
		return false
	}
	return true
}

func passing(e *client.Error) bool {
	return e.Status >= 500 || slices.Contains([]string{
		client.KindRateLimited, client.KindReset, client.KindTruncated, client.KindErrorEvent, client.KindMalformed,
	}, e.Kind)
}

func (s *Server) explain(e *client.Error) error {
	where, said := target.RedactURL(s.Options.URL), s.target.Clean(e.Message)
	remedy := "see the server's log"
	switch {
	case e.Kind == client.KindUnauthorized:
		return s.refused()
	case e.Kind == client.KindRedirect:
		remedy = "redirects are not followed, so give that address as --url"
	case e.Kind == client.KindTimeout:
		remedy = "if the model is slow to load, raise --timeout"
	case e.Kind == client.KindRateLimited:
		remedy = "wait, or raise the quota"
	case e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed || e.Kind == client.KindHTML || e.Kind == client.KindNotStreamed:
		remedy = "check --url, --api and --model"
	case e.Status >= 400 && e.Status < 500:
		remedy = "check --model, --api and --extra-body"
	}
	return fmt.Errorf("a trial request to %s failed (%s: %s); %s", where, e.Kind, said, remedy)
}

// AwaitIdle returns once the server answers about as quickly as it did at first, or ctx ends.
// A server may go on working for requests whose clients have hung up.
func (s *Server) AwaitIdle(ctx context.Context) {
	for range 20 {
		r, err := s.send(ctx, []client.Message{{Role: "user", Content: "hello"}})
		if err != nil || ctx.Err() != nil || r.Err == nil && r.End.Sub(r.Sent) < 2*s.Quickest+20*time.Millisecond {
			return
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// Reachable reports whether the server still accepts a request.
func (s *Server) Reachable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := s.target.Call(ctx, s.target.Base("/models"), nil)
	return err == nil && reply.Status != http.StatusBadGateway
}

// CanUnload reports whether Unload works on this server.
func (s *Server) CanUnload() bool { return s.Kind == Ollama || s.Kind == Simulator }

// Unload drops the model from memory, and waits until it is gone.
func (s *Server) Unload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, _ := json.Marshal(map[string]any{"model": s.Options.Model, "keep_alive": 0})
	_, err := s.target.Call(ctx, s.target.Root("/api/generate"), body)
	// Ollama says that it has unloaded before it has.
	for ; err == nil; err = ctx.Err() {
		var loaded ollamaModels
		if s.get(ctx, "/api/ps", &loaded) && !slices.ContainsFunc(loaded.Models, func(m ollamaModel) bool { return m.Name == s.Options.Model }) {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("the server did not unload its model (%w); stop whatever else is using it", err)
}
