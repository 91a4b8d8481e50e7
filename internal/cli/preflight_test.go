package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const short = "-c 2 -n 4 --output-tokens 32 "

// refuses turns away, with status 400, the requests for which the condition holds.
func refuses(message string, condition func(*generation) bool) func(*generation) (int, string) {
	return func(g *generation) (int, string) {
		if condition(g) {
			return http.StatusBadRequest, message
		}
		return 0, ""
	}
}

func TestThePreflightRefusesNoRunThatWouldWork(t *testing.T) {
	const azure = "--model m --url http://team.openai.azure.com/openai/deployments/m/chat/completions?api-version=2024-10-21"
	wantsHeader := func(name, value string) *provider {
		return &provider{refuse: func(g *generation) (int, string) {
			if g.request.Header.Get(name) != value || len(g.request.Header["Api-Key"])+len(g.request.Header["Authorization"]) > 1 {
				return http.StatusUnauthorized, "invalid"
			}
			return 0, ""
		}}
	}
	for name, c := range map[string]struct {
		server *provider
		flags  string
		limits []int // of the preflight's requests
	}{
		"nothing in the way": {&provider{}, "", []int{1, 1, 1}},
		"a floor on the limit": {&provider{refuse: func(g *generation) (int, string) {
			if g.body["max_tokens"] != nil {
				return http.StatusBadRequest, "Use 'max_completion_tokens' instead."
			}
			return refuses("max_tokens or model output limit was reached", func(g *generation) bool { return g.limit < 20 })(g)
		}}, "", []int{1, 1, 32, 32, 32}},
		"a thinking budget": {&provider{refuse: refuses("too small", func(g *generation) bool { return g.limit <= 40 })},
			`--api anthropic --extra-body {"max_tokens":50}`, []int{1, 50, 50, 50}},
		"a floor that is told in an event": {&provider{generate: func(g *generation) {
			if g.limit < 2 {
				g.send(object{"type": "response.failed", "response": object{"error": object{"message": "max_new_tokens must be at least 0, got -1."}}})
			}
			g.say(g.limit)
		}}, "--api responses", []int{1, 32, 32, 32}},
		"Azure's key":                  {wantsHeader("Api-Key", "secret"), azure, []int{1, 1, 1}},
		"a gateway with Azure's paths": {wantsHeader("Authorization", "Bearer secret"), azure, []int{1, 1, 1, 1}},
		"a deployment without max_completion_tokens": {&provider{refuse: refuses("Unrecognized request argument supplied: max_completion_tokens",
			func(g *generation) bool { return g.body["max_completion_tokens"] != nil })}, azure, []int{1, 1, 1, 1}},
		"min_tokens refused by name": {&provider{owner: "vllm", refuse: refuses("min_tokens is not supported",
			func(g *generation) bool { return g.body["min_tokens"] != nil })}, "", []int{1, 1, 1, 1}},
		"min_tokens refused in other words": {&provider{owner: "vllm", refuse: refuses("bad request",
			func(g *generation) bool { return g.body["min_tokens"] != nil })}, "", []int{1, 32, 32, 32, 32}},
		"a floor, told by quoting the request": {&provider{owner: "vllm", refuse: refuses(`too low in {"ignore_eos": true, "stream_options": {}}`,
			func(g *generation) bool { return g.limit < 16 })}, "", []int{1, 32, 32, 32}},
		"a floor that names both limits": {&provider{refuse: func(g *generation) (int, string) {
			if g.limit < 16 {
				return http.StatusBadRequest, "max_tokens or max_completion_tokens must be at least 16"
			}
			return refuses("unrecognised", func(g *generation) bool { return g.body["max_tokens"] == nil })(g)
		}}, "", []int{1, 1, 32, 32, 32, 32}},
		"stream_options refused in other words": {&provider{refuse: refuses("bad request",
			func(g *generation) bool { return g.body["stream_options"] != nil })}, "", []int{1, 32, 32, 32, 32}},
		"a context too small to calibrate": {&provider{refuse: refuses("too long", func(g *generation) bool { return g.prompt > 64 })},
			"--prompt-tokens 30", []int{1, 1}},
		"a filter that dislikes random words": {&provider{generate: func(g *generation) {
			if g.say(g.limit); g.limit == 1 {
				g.reason = "content_filter"
			}
		}}, "", []int{1, 1, 1}},
		"a list that never answers": {&provider{pages: map[string]func() (int, string){models: func() (int, string) { panic(http.ErrAbortHandler) }}},
			"--model m", []int{1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig) {
				r.env["LOADTEST_API_KEY"] = "secret"
				r.serve(c.server)
				line := short + c.flags
				if strings.Contains(c.flags, "max_tokens") {
					line = "-c 2 -n 4 " + c.flags
				}
				l := r.level(0, line)
				assert.Equal(r, 4, l.Requests.OK)
				assert.NotContains(r, codes(l), "warm_up_failed")
				const warmUp = 3
				assert.Equal(r, c.limits, c.server.limits()[:len(c.server.log)-warmUp-4])
			})
		})
	}
}

func TestThePreflightWaitsOutAQuota(t *testing.T) {
	virtual(t, func(r *rig) {
		open := time.Now().Add(time.Minute)
		r.serve(&provider{refuse: func(g *generation) (int, string) {
			if g.began.Before(open) {
				g.w.Header().Set("llm_provider-retry-after", "60")
				return http.StatusTooManyRequests, "quota"
			}
			return 0, ""
		}})
		assert.Equal(r, 4, r.level(0, short).Requests.OK)
	})
}

func TestAnUnlistedModelIsTried(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		virtual(t, func(r *rig) {
			works := []string{"m", "m:adapter", "openai/new", "fast"}
			r.serve(&provider{refuse: func(g *generation) (int, string) {
				if !slices.Contains(works, g.body["model"].(string)) {
					return status, "no such thing"
				}
				return 0, ""
			}})
			for _, name := range works {
				assert.Equal(r, []string{"few_samples"}, codes(r.level(0, short+"--model "+name)), name)
			}
			res := r.run(short + "--model other")
			assert.Equal(r, 3, res.code)
			assert.Contains(r, res.stderr, `the server has no model "other"; give --model one of: m (it said: no such thing)`)
			assert.Less(r, res.took, time.Second)
		})
	}
}

func TestAServerThatAnswersToAnyNameGetsAWarning(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&provider{pages: map[string]func() (int, string){models: page(`{"data":[{"id":"a"},{"id":"b"}]}`)}})
		assert.Contains(r, codes(r.level(0, short+"--model default_model")), "any_model")
		assert.NotContains(r, codes(r.level(0, short+"--model b")), "any_model")
	})
}

func TestEveryShapeOfModelList(t *testing.T) {
	lists := []string{
		`[{"id":"m","context_length":4096}]`,
		`{"models":[{"name":"m","context_window":4096}]}`,
		`{"data":[{"id":"m","owned_by":{},"max_model_len":null,"context_length":4096.0},7]}`,
		`{"data":[{"id":"m","max_input_tokens":4096},{"id":"m"},{"id":"openai/*"}]}`,
		`{"data":[{"id":"m","max_model_len":4096}]}`,
		`{"data":[{"id":"m","max_context_length":4096}]}`,
	}
	for _, list := range lists {
		virtual(t, func(r *rig) {
			r.serve(&provider{pages: map[string]func() (int, string){models: page("%s", list)}})
			m := r.json(0, short).Method
			assert.Equal(r, []any{"m", 4096}, []any{m.Model, m.Server.Context}, list)
		})
	}
}

func TestAFailedWarmUpIsReported(t *testing.T) {
	for flags, want := range map[string]string{"": "2 of 3 requests", "--warmup 5": "2 of 5 requests"} {
		virtual(t, func(r *rig) {
			r.serve(&mock{answer: func(w *reply, n int) {
				if n <= 2 {
					http.Error(w, "no memory", http.StatusInternalServerError)
				} else {
					w.stream(w.MaxTokens, ms)
				}
			}})
			res := r.run(short + flags)
			assert.Equal(r, 0, res.code)
			assert.Contains(r, oneLine(res.stderr), "warm_up_failed: "+want+" in the warm-up failed (http_500: no memory)")
		})
	}
}

func TestAServerThatIgnoresTheLimitIsReported(t *testing.T) {
	// The longer reply counts as endless under a limit of 1, and not under the run's.
	for tokens, asked := range map[int]string{200: "32", 1100: "500"} {
		virtual(t, func(r *rig) {
			r.serve(&provider{generate: func(g *generation) { g.say(tokens) }})
			res := r.run("-c 1 -n 2 --output-tokens " + asked)
			assert.Equal(r, 0, res.code, res.stderr)
			assert.True(r, strings.Contains(oneLine(res.stderr), "limit_ignored: 2 of 2 replies ran past their token limit"), res.stderr)
		})
	}
}
