package preflight

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// Options are what the user asked for. Empty ones are left to the server.
type Options struct {
	Model     string
	API       client.API
	IgnoreEOS *bool
	NoStream  bool
	Timeout   time.Duration
	// OutputTokens is the run's own limit, which is tried if the server refuses a limit of 1.
	OutputTokens int
	// Roles are calibrated too.
	Roles workload.Roles
	// HasTools says that the run offers some, though the preflight's own requests do not.
	HasTools bool
	// OpenAIForm avoids Ollama's own API, for requests written in OpenAI's form.
	OpenAIForm bool
	Salt       uint64
	// Audio is a request of the run's own kind, if its API takes or makes a sound.
	Audio client.Request
}

// modelAt gives the model that the user named, unless only the URL decides it. It is empty if neither names one.
func (o Options) modelAt(t *target.Target) string {
	if t.FixesModel(cmp.Or(o.API, t.API)) {
		return cmp.Or(t.Model, o.Model)
	}
	return cmp.Or(o.Model, t.Model)
}

// Server is a server that has answered.
type Server struct {
	results.Server
	// Options make a client that suits it.
	Options client.Options
	Scale   workload.Scale
	// Quickest is the shortest time in which it began to answer a trial request.
	Quickest time.Duration
	// LongestPrompt is the longest trial prompt that it took, in tokens.
	LongestPrompt int

	target       *target.Target
	models       []model // nil if it keeps no list
	installed    ollamaModels
	audio        client.Request
	listStatus   int
	listBroken   bool // the list gave no reply at all
	outputTokens int  // the run's own limit
	// Trial requests ask for the fewest tokens, or with keepUsersLimit for what --extra-body says.
	tokenLimit     int
	keepUsersLimit bool
}

// Check finds the server's kind and model, and calibrates prompts with a few requests for one token.
func Check(ctx context.Context, t *target.Target, asked Options, say func(string)) (*Server, error) {
	if asked.API != "" && t.API != "" && asked.API != t.API && !t.Exact() {
		return nil, exit.Errorf(exit.Usage,
			"--api %q contradicts the URL, whose path is that of %q; leave out one of them", asked.API, t.API)
	}
	asked.Model = asked.modelAt(t)
	s := &Server{target: t, tokenLimit: 1, outputTokens: asked.OutputTokens, audio: asked.Audio}
	if err := s.list(ctx, asked.Model != "", say); err != nil {
		return nil, err
	}
	s.identify(ctx, asked.Model)
	if asked.Model == "" && asked.API.Kind().NamesModel() && s.models == nil && !t.Exact() {
		return nil, exit.Errorf(exit.Usage, "the %s API has the model in its path; name one with --model", asked.API)
	}
	m, unlisted, err := s.choose(ctx, asked.Model)
	if err != nil {
		return nil, err
	}
	s.Context = cmp.Or(s.Context, m.Context)
	s.setOptions(m.ID, asked)

	say("waiting for a first reply from " + cmp.Or(t.Gate.Name(m.ID), t.Host()))
	trial := &trial{Server: s, asked: asked, say: say, unlisted: unlisted}
	countTokens := func(messages []client.Message) (int, error) {
		r, err := trial.ask(ctx, s.plain(messages))
		if err != nil && s.Quickest > 0 {
			return 0, ctx.Err() // the server works, and the run can do without calibration
		}
		if err != nil || r.Usage.Prompt == nil {
			return 0, err
		}
		s.LongestPrompt = max(s.LongestPrompt, *r.Usage.Prompt)
		return *r.Usage.Prompt, nil
	}
	if !s.Options.API.Generates() {
		asked.Roles = workload.Roles{}
	}
	s.Scale, err = workload.Calibrate(asked.Salt, asked.Roles, countTokens)
	if err != nil {
		return nil, err
	}
	s.AnyModel = unlisted && s.answersToAnyName(ctx)
	if s.Kind == Ollama {
		s.describeOllama(ctx)
	}
	return s, nil
}

// Offline is a server that has not been asked anything, for showing the requests without sending any.
func Offline(t *target.Target, asked Options) *Server {
	s := &Server{target: t, Scale: workload.Guess}
	s.Kind = Unknown
	s.setOptions(cmp.Or(asked.modelAt(t), "MODEL"), asked)
	return s
}

// setOptions makes the first guess at a client that suits the server.
func (s *Server) setOptions(model string, asked Options) {
	api := client.Chat
	if s.Kind == Ollama && !asked.OpenAIForm {
		api = client.Ollama
	}
	api = cmp.Or(asked.API, s.target.API, api)
	o := s.target.ClientOptions(api)
	o.Model, o.Timeout, o.NoStream = model, asked.Timeout, asked.NoStream
	o.SomeHaveTools = asked.HasTools
	if !api.Generates() {
		s.Options = o
		return
	}
	// llama-server closes the connection after a stream, although it says that it will keep it.
	o.NoReuse = s.Kind == LlamaCpp && !o.NoStream
	o.MaxCompletionTokens = openAIHost.MatchString(s.target.Host())

	if asked.IgnoreEOS != nil {
		o.IgnoreEOS = *asked.IgnoreEOS
	} else {
		o.IgnoreEOS = slices.Contains([]string{LlamaCpp, VLLM, SGLang, TensorRT, Simulator}, s.Kind) &&
			api != client.Anthropic && !s.dropsIgnoreEOS(api)
		o.OnlyFreeText = true
	}
	// Under ignore_eos alone, vLLM goes on sampling end-of-sequence tokens, which have no text.
	o.MinTokens = s.Kind == VLLM && api.Kind().Knows("min_tokens") && o.IgnoreEOS
	o.RunningUsage = (s.Kind == VLLM || s.Kind == SGLang) && api.Kind().Knows("stream_options") && !o.NoStream
	s.Options = o
}

// Try sends one request of the run's own kind, for as few tokens as the server allows,
// and returns its count of the prompt. That is 0 if it gives none.
func (s *Server) Try(ctx context.Context, request client.Request, say func(string)) (promptTokens int, _ error) {
	own := *s // so that nothing which this request needs is asked of the others
	own.Quickest = 0
	t := &trial{
		Server: &own, asked: Options{OutputTokens: s.outputTokens}, say: say, triedBearer: true, renamedLimit: true,
		keepsOptions: true,
	}
	_, listed := s.find(request.Model)
	if request.Model != "" {
		own.Options.Model, t.unlisted = request.Model, !listed && s.models != nil
	}
	r, err := t.ask(ctx, request)
	return *cmp.Or(r.Usage.Prompt, new(0)), err
}

// FewestTokens is the lowest output limit that the server is known to take.
func (s *Server) FewestTokens() int {
	usersMinimum, _ := strconv.Atoi(fmt.Sprint(s.Options.ExtraBody["min_tokens"]))
	return max(s.tokenLimit, usersMinimum)
}

// AwaitIdle returns once the server answers about as quickly as it did at first, or ctx ends.
// A server may go on working for requests whose clients have hung up.
func (s *Server) AwaitIdle(ctx context.Context) {
	const (
		tries, pause = 20, 250 * time.Millisecond
		jitter       = 20 * time.Millisecond // which would outweigh the whole delay of a fast server
	)
	for range tries {
		r, err := s.send(ctx, s.Options, s.plain(hello))
		if err != nil || ctx.Err() != nil || answered(r) && delay(r) < 2*s.Quickest+jitter {
			return
		}
		clock.Sleep(ctx, pause)
	}
}

// Answers reports whether the server answers the simplest request.
func (s *Server) Answers(ctx context.Context) bool {
	r, err := s.send(ctx, s.Options, s.plain(hello))
	return err == nil && answered(r)
}

// Reachable reports whether the server still accepts a request.
func (s *Server) Reachable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	address := s.target.Base("/models")
	if s.target.Opaque() {
		address = s.Options.URL
	}
	reply, err := s.target.Call(ctx, address, nil)
	if err != nil && s.listBroken {
		return !failedToConnect(err)
	}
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
	isOurs := func(m ollamaModel) bool { return m.Name == s.Options.Model }
	// Ollama says that it has unloaded before it has.
	for ; err == nil; err = ctx.Err() {
		var loaded ollamaModels
		if s.get(ctx, "/api/ps", &loaded) && !slices.ContainsFunc(loaded.Models, isOurs) {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("the server did not unload its model (%w); stop whatever else is using it", err)
}

// ForcesLength reports whether requests tell the server to go on to their limit, in a way that it may heed.
func (s *Server) ForcesLength() bool {
	o := s.Options
	forcing := o.IgnoreEOS || o.ExtraBody["ignore_eos"] == true || o.ExtraBody["min_tokens"] != nil
	// Ollama and the hosted APIs have no such field, and the simulator's stop-after overrules it.
	return forcing && o.API.Generates() && !slices.Contains([]string{Ollama, Hosted, Simulator}, s.Kind) &&
		!s.dropsIgnoreEOS(o.API)
}

// dropsIgnoreEOS reports whether the engine takes the field on that API without a word, and without heeding it.
func (s *Server) dropsIgnoreEOS(api client.API) bool {
	return api == client.Anthropic && (s.Kind == VLLM || s.Kind == SGLang) ||
		api == client.Responses && s.Kind == SGLang
}
