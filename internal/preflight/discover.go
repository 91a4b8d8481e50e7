// Package preflight learns what the server is, and stops a run that could not work before any load is sent.
package preflight

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/exit"
	"github.com/loadtest/loadtest/internal/plain"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/target"
)

// The kinds of server that are told apart.
const (
	Ollama    = "ollama"
	LlamaCpp  = "llama-server"
	VLLM      = "vllm"
	SGLang    = "sglang"
	TensorRT  = "tensorrt-llm"
	TGI       = "tgi"
	Simulator = "simulator"
	Hosted    = "hosted"
	Unknown   = "unknown"
)

var owners = map[string]string{
	"llamacpp": LlamaCpp, "vllm": VLLM, "sglang": SGLang, "tensorrt_llm": TensorRT, "loadtest-sim": Simulator,
}

var (
	openAIHost = regexp.MustCompile(`^api\.openai\.com$|\.openai\.azure\.com$`)
	hostedHost = regexp.MustCompile(openAIHost.String() + `|^api\.anthropic\.com$|^generativelanguage\.googleapis\.com$`)
)

const (
	patience        = 5 * time.Second
	loadingPatience = 5 * time.Minute
)

type model struct {
	ID      string
	Aliases []string
	OwnedBy string `json:"owned_by"`
	Context int    `json:"max_model_len"`
}

// get fetches an optional route, and reports whether it answered with JSON.
func (s *Server) get(ctx context.Context, route string, into any) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := s.target.Call(ctx, s.target.Root(route), nil)
	return err == nil && reply.Status == http.StatusOK && json.Unmarshal(reply.Body, into) == nil
}

// list returns the server's models, or nil if it keeps no list.
func (s *Server) list(ctx context.Context, say func(string)) ([]model, error) {
	for began := time.Now(); ; {
		try, cancel := context.WithTimeout(ctx, patience)
		reply, err := s.target.Call(try, s.target.Base("/models"), nil)
		cancel()
		var list struct{ Data []model }
		switch {
		case err != nil:
			return nil, s.unreachable(err)
		case reply.Status == http.StatusServiceUnavailable && strings.Contains(strings.ToLower(string(reply.Body)), "loading"):
			if time.Since(began) > loadingPatience {
				return nil, fmt.Errorf("%s is still loading its model after 5 minutes; run again when it is ready", s.target)
			}
			say("waiting for the server to load its model")
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		case reply.Status == http.StatusOK && json.Unmarshal(reply.Body, &list) == nil:
			if list.Data == nil && strings.Contains(string(reply.Body), `"data"`) {
				return []model{}, nil
			}
			return list.Data, nil
		default:
			// A key may be good for generating and not for listing, so only a lack of --model makes this fatal.
			s.listStatus = reply.Status
			return nil, nil
		}
	}
}

func (s *Server) unreachable(err error) error {
	cause := s.target.Clean(err.Error())
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case badCertificate:
		return fmt.Errorf("the certificate of %s is not trusted (%s); give its authority with --ca-cert FILE, or skip the check with --insecure", s.target, cause)
	case errors.Is(err, http.ErrSchemeMismatch) || strings.Contains(cause, "TLS handshake"):
		return fmt.Errorf("%s does not speak HTTPS; try the URL with http://", s.target)
	case errors.Is(err, context.DeadlineExceeded):
		cause = "no reply in 5 s"
	default:
		cause = cause[strings.LastIndex(cause, ": ")+1:]
	}
	return fmt.Errorf("nothing answers at %s (%s); start the server, name another with --url, or try the simulator with --sim", s.target, strings.TrimSpace(cause))
}

type ollamaModels struct{ Models []ollamaModel }

type ollamaModel struct {
	Name    string
	Context int `json:"context_length"`
	Details struct {
		Quantization string `json:"quantization_level"`
	}
}

func (s *Server) identify(ctx context.Context, models []model) {
	s.Kind = Unknown
	if len(models) > 0 {
		s.Kind = cmp.Or(owners[models[0].OwnedBy], Unknown)
	}
	var about struct {
		Version  string
		Build    string `json:"build_info"`
		Slots    int    `json:"total_slots"`
		Router   string
		Context  int `json:"max_total_tokens"`
		Settings struct {
			Context int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Path string `json:"model_path"`
	}
	switch {
	case hostedHost.MatchString(s.target.Host()):
		s.Kind = Hosted
	case s.Kind == LlamaCpp:
		s.get(ctx, "/props", &about)
		// The path itself says too much about the server's disk to be saved.
		s.Quantization = regexp.MustCompile(`(?i)\b(I?Q\d(_[A-Z0-9]{1,3}){1,2}|B?F16|F32|MXFP4)\b`).FindString(about.Path)
	case s.Kind == VLLM:
		s.get(ctx, "/version", &about)
	case s.Kind != Unknown:
	case s.get(ctx, "/api/version", &about) && about.Version != "" && s.get(ctx, "/api/tags", &s.installed) && s.installed.Models != nil:
		s.Kind = Ollama
	case s.get(ctx, "/info", &about) && about.Router == "text-generation-router":
		s.Kind = TGI
	default:
		return
	}
	s.Server = results.Server{
		Kind: s.Kind, Version: s.target.Clean(cmp.Or(about.Build, about.Version)), Quantization: s.Quantization,
		Slots: about.Slots, Context: cmp.Or(about.Settings.Context, about.Context),
	}
}

// choose checks the asked model against the list, since some servers answer to any name.
func (s *Server) choose(ctx context.Context, asked string, models []model) (model, error) {
	if s.Kind == Ollama {
		models = []model{}
		for _, m := range s.installed.Models {
			models = append(models, model{ID: m.Name})
		}
	}
	// Hosted lists leave out aliases and deployments, and those servers refuse unknown names themselves.
	if asked != "" && (models == nil || s.Kind == Hosted) {
		return model{ID: asked}, nil
	}
	var names []string
	for _, m := range models {
		alike := s.Kind == Ollama && (strings.EqualFold(m.ID, asked) || strings.EqualFold(m.ID, asked+":latest"))
		if asked == "" && len(models) == 1 || asked != "" && (m.ID == asked || alike || slices.Contains(m.Aliases, asked)) {
			return m, nil
		}
		names = append(names, m.ID)
	}
	var loaded ollamaModels
	switch {
	case models == nil && (s.listStatus == http.StatusUnauthorized || s.listStatus == http.StatusForbidden):
		return model{}, s.refused()
	case models == nil:
		return model{}, fmt.Errorf("%s lists no models (status %d); check that --url is an LLM server's, and if it is, name the model with --model",
			target.RedactURL(s.target.Base("/models")), s.listStatus)
	case len(models) == 0:
		return model{}, fmt.Errorf("%s has no model; load one first (on Ollama: ollama pull llama3.2)", s.target)
	case asked != "":
		return model{}, fmt.Errorf("the server has no model %q; give --model one of: %s", asked, s.some(names, asked))
	case s.Kind == Ollama && s.get(ctx, "/api/ps", &loaded) && len(loaded.Models) == 1:
		return model{ID: loaded.Models[0].Name}, nil
	}
	return model{}, exit.Errorf(exit.Usage, "the server has several models; give --model one of: %s", s.some(names, ""))
}

// some lists a few names, the likeliest first.
func (s *Server) some(names []string, asked string) string {
	const most = 8
	if nearest, _ := plain.Nearest(asked, names); asked != "" {
		names = append([]string{nearest}, slices.DeleteFunc(names, func(n string) bool { return n == nearest })...)
	}
	list := s.target.Clean(strings.Join(names[:min(most, len(names))], ", "))
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return list
}

func (s *Server) refused() error {
	if s.target.HasKey {
		return fmt.Errorf("%s refused the credentials; check the key in LOADTEST_API_KEY, --api-key-env or --header", s.target)
	}
	return fmt.Errorf("%s wants a key; put it in LOADTEST_API_KEY, or name its variable with --api-key-env", s.target)
}

// describeOllama adds what Ollama tells only once the model is loaded.
func (s *Server) describeOllama(ctx context.Context) {
	var loaded ollamaModels
	s.get(ctx, "/api/ps", &loaded)
	for _, m := range append(s.installed.Models, loaded.Models...) {
		if m.Name == s.Options.Model {
			s.Context, s.Quantization = m.Context, s.target.Clean(m.Details.Quantization)
		}
	}
}
