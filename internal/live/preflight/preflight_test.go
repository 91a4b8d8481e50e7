package preflight_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestThePreflightStopsQuicklyWithOneSentence(t *testing.T) {
	for _, c := range []struct {
		replies map[string]string
		line    string
		code    int
		want    string
	}{
		{map[string]string{mock.ChatPath: "404"}, "--model moc -q", 3, `no model "moc"; give --model one of: mock`},
		{map[string]string{mock.ModelsPath: `200{"data":[{"id":"a"},{"id":"b"}]}`}, "", 2,
			"several models; give --model one of: a, b"},
		{map[string]string{mock.ModelsPath: `200{"data":[]}`}, "", 3, "has no model; load one"},
		{map[string]string{mock.ModelsPath: "404"}, "", 3, "check that --url is an LLM server's"},
		{map[string]string{mock.ModelsPath: "200<html>", mock.ChatPath: "200<html>"}, "--model m", 3,
			"an HTML page); check --url"},
		{map[string]string{mock.ModelsPath: "401"}, "", 3, "wants a key; put it in LOADTEST_API_KEY"},
		{map[string]string{mock.ChatPath: "401"}, "--header Authorization:wrong", 3, "refused the credentials"},
		{map[string]string{mock.ChatPath: "308"}, "", 3, "redirected to https://elsewhere.invalid/v1"},
		{map[string]string{mock.ChatPath: `500{"error":"no memory"}`}, "", 3,
			"(http_500: no memory); see the server's log"},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			m := &mock.Server{}
			r.Serve(mock.Routes(m, c.replies))
			res := r.Run("-c 1 " + c.line)
			assert.Equal(r, c.code, res.Code, c.want)
			assert.Contains(r, res.Stderr, c.want)
			assert.Equal(r, 1, strings.Count(res.Stderr, "\n"), res.Stderr)
			assert.Less(r, res.Took, 3*time.Second)
			assert.Empty(r, m.Log)
			assert.NoDirExists(r, "results")
		})
	}
}

func TestASilentServerIsGivenUpInSeconds(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }))
		res := r.Run("-c 1")
		assert.Equal(r, 3, res.Code)
		assert.Equal(r, 5*time.Second, res.Took)
		assert.Contains(r, res.Stderr, "try the simulator with --sim")
	})
}

func TestThePreflightRecognisesServers(t *testing.T) {
	t.Parallel()
	ollama := map[string]string{
		mock.ModelsPath: `200{"data":[{"id":"other:latest","owned_by":"library"}]}`,
		"/api/version":  `200{"version":"0.24.0"}`,
		"/api/tags":     `200{"models":[{"name":"other:latest"},{"name":"tiny:latest"}]}`,
		"/api/ps": `200{"models":[{"name":"tiny:latest","context_length":4096,` +
			`"details":{"quantization_level":"F16"}}]}`,
		"/api/chat": `200{"message":{"content":"a"},"done":true}`,
	}
	llama := map[string]string{
		mock.ModelsPath: `200{"data":[{"id":"tiny","owned_by":"llamacpp"}]}`,
		"/props": `200{"build_info":"b1","total_slots":2,"model_path":"/home/x/m-Q4_K_M.gguf",` +
			`"default_generation_settings":{"n_ctx":512}}`,
	}
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(mock.Routes(&mock.Server{}, ollama))
		for _, line := range []string{"", "--model TINY"} {
			m := r.JSON(0, "-c 1 -n 1 "+line).Method
			assert.Equal(r, []any{"ollama", "tiny:latest", false}, []any{m.API, m.Model, m.IgnoreEOS})
			assert.Equal(r, []any{"ollama", "0.24.0", "F16", 4096},
				[]any{m.Server.Kind, m.Server.Version, m.Server.Quantization, m.Server.Context})
		}
		m := &mock.Server{}
		r.Serve(mock.Routes(m, llama))
		s := r.JSON(0, "-c 1 -n 1").Method.Server
		assert.Equal(r, []any{"llama-server", "b1", "Q4_K_M", 512, 2},
			[]any{s.Kind, s.Version, s.Quantization, s.Context, s.Slots})
		assert.Equal(r, true, m.Log[0].Body["ignore_eos"])
	})
}

func TestThePreflightDropsAFieldThatIsRefused(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			req.Body = io.NopCloser(strings.NewReader(string(body)))
			if strings.Contains(string(body), "stream_options") {
				http.Error(w, `{"error":"unknown field stream_options"}`, http.StatusBadRequest)
				return
			}
			m.ServeHTTP(w, req)
		}))
		assert.Equal(r, 2, r.Level(0, "-c 1 -n 2").Requests.OK)
	})
}

func TestOnlyFreeTextIsForcedToItsLength(t *testing.T) {
	const schema = `{"response_format":{"type":"json_schema","json_schema":{"name":"a","schema":{}}}}`
	for flags, want := range map[string][]any{
		"":                                                 {true, 20.0},
		"--ignore-eos=false":                               {nil, nil},
		`--extra-body {"ignore_eos":false}`:                {false, nil},
		`--extra-body {"ignore_eos":null}`:                 {nil, nil},
		`--extra-body {"stop":["."]}`:                      {true, nil},
		`--extra-body {"max_tokens":7}`:                    {true, 7.0},
		`--extra-body {"tools":[]}`:                        {true, 20.0},
		"--extra-body " + schema:                           {nil, nil},
		"--ignore-eos --extra-body " + schema:              {true, nil},
		`--extra-body {"guided_regex":"a+"}`:               {nil, nil},
		`--extra-body {"grammar":"root::=\"a\""}`:          {nil, nil},
		"--dataset plain.jsonl":                            {true, 20.0},
		"--dataset tools.jsonl":                            {nil, nil},
		`--extra-body {"response_format":{"type":"text"}}`: {true, 20.0},
		`--api responses --extra-body {"text":{"format":{"type":"json_object"}}}`: {nil, nil},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			p := &mock.Provider{Owner: "vllm"}
			r.Serve(p)
			r.Write("tools.jsonl",
				`{"messages":[{"role":"user","content":"hi"}],"tools":[{"type":"function","function":{"name":"f"}}]}`)
			r.Write("plain.jsonl",
				`{"body":{"messages":[{"role":"user","content":"hi"}],"stop":[],"response_format":{"type":"text"}}}`)
			if !strings.Contains(flags, "max_tokens") {
				flags = "--output-tokens 20 " + flags
			}
			run := r.JSON(0, "-c 1 -n 1 "+flags)
			require.Equal(r, want, []any{p.Last().Body["ignore_eos"], p.Last().Body["min_tokens"]}, flags)
			if flags == "--output-tokens 20 --extra-body "+schema {
				assert.False(r, run.Method.IgnoreEOS)
			}
		})
	}
}

// refuses turns away, with status 400, the requests for which the condition holds.
func refuses(message string, condition func(*mock.Generation) bool) func(*mock.Generation) (int, string) {
	return func(g *mock.Generation) (int, string) {
		if condition(g) {
			return http.StatusBadRequest, message
		}
		return 0, ""
	}
}

func TestThePreflightRefusesNoRunThatWouldWork(t *testing.T) {
	t.Parallel()
	const azure = "--model m --url " +
		"http://team.openai.azure.com/openai/deployments/m/chat/completions?api-version=2024-10-21"
	wantsHeader := func(name, value string) *mock.Provider {
		return &mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
			if g.Request.Header.Get(name) != value ||
				len(g.Request.Header["Api-Key"])+len(g.Request.Header["Authorization"]) > 1 {
				return http.StatusUnauthorized, "invalid"
			}
			return 0, ""
		}}
	}
	for name, c := range map[string]struct {
		server *mock.Provider
		flags  string
		limits []int // of the preflight's requests
	}{
		"nothing in the way": {&mock.Provider{}, "", []int{1, 1, 1}},
		"a floor on the limit": {&mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
			if g.Body["max_tokens"] != nil {
				return http.StatusBadRequest, "Use 'max_completion_tokens' instead."
			}
			return refuses("max_tokens or model output limit was reached", func(g *mock.Generation) bool {
				return g.Limit < 20
			})(g)
		}}, "", []int{1, 1, 32, 32, 32}},
		"a thinking budget": {&mock.Provider{Refuse: refuses("too small", func(g *mock.Generation) bool {
			return g.Limit <= 40
		})},
			`--api anthropic --extra-body {"max_tokens":50}`, []int{1, 50, 50, 50}},
		"a floor that is told in an event": {&mock.Provider{Generate: func(g *mock.Generation) {
			if g.Limit < 2 {
				g.Send(mock.Object{
					"type": "response.failed",
					"response": mock.Object{"error": mock.Object{"message": "max_new_tokens must be at least " +
						"0, got -1."}},
				})
			}
			g.Say(g.Limit)
		}}, "--api responses", []int{1, 32, 32, 32}},
		"Azure's key":                  {wantsHeader("Api-Key", "secret"), azure, []int{1, 1, 1}},
		"a gateway with Azure's paths": {wantsHeader("Authorization", "Bearer secret"), azure, []int{1, 1, 1, 1}},
		"a deployment without max_completion_tokens": {&mock.Provider{Refuse: refuses(
			"Unrecognized request argument supplied: max_completion_tokens",
			func(g *mock.Generation) bool { return g.Body["max_completion_tokens"] != nil })}, azure,
			[]int{1, 1, 1, 1}},
		"min_tokens refused by name": {&mock.Provider{Owner: "vllm", Refuse: refuses("min_tokens is not supported",
			func(g *mock.Generation) bool { return g.Body["min_tokens"] != nil })}, "", []int{1, 1, 1, 1}},
		"min_tokens refused in other words": {&mock.Provider{Owner: "vllm", Refuse: refuses("bad request",
			func(g *mock.Generation) bool { return g.Body["min_tokens"] != nil })}, "", []int{1, 32, 32, 32, 32}},
		"a floor, told by quoting the request": {&mock.Provider{Owner: "vllm",
			Refuse: refuses(`too low in {"ignore_eos": true, "stream_options": {}}`,
				func(g *mock.Generation) bool { return g.Limit < 16 })}, "", []int{1, 32, 32, 32}},
		"a floor that names both limits": {&mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
			if g.Limit < 16 {
				return http.StatusBadRequest, "max_tokens or max_completion_tokens must be at least 16"
			}
			return refuses("unrecognised", func(g *mock.Generation) bool { return g.Body["max_tokens"] == nil })(g)
		}}, "", []int{1, 1, 32, 32, 32, 32}},
		"stream_options refused in other words": {&mock.Provider{Refuse: refuses("bad request",
			func(g *mock.Generation) bool { return g.Body["stream_options"] != nil })}, "", []int{1, 32, 32, 32, 32}},
		"a context too small to calibrate": {&mock.Provider{Refuse: refuses("too long",
			func(g *mock.Generation) bool { return g.Prompt > 64 })},
			"--prompt-tokens 30", []int{1, 1}},
		"a filter that dislikes random words": {&mock.Provider{Generate: func(g *mock.Generation) {
			g.Say(g.Limit)
			if g.Limit == 1 {
				g.Reason = "content_filter"
			}
		}}, "", []int{1, 1, 1}},
		"a list that never answers": {&mock.Provider{Pages: map[string]func() (int,
			string){mock.ModelsPath: func() (int, string) { panic(http.ErrAbortHandler) }}},
			"--model m", []int{1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Fileless(t, func(r *rig.Rig) {
				r.Env["LOADTEST_API_KEY"] = "secret"
				r.Serve(c.server)
				line := rig.Short + c.flags
				if strings.Contains(c.flags, "max_tokens") {
					line = "-c 2 -n 4 " + c.flags
				}
				l := r.Level(0, line)
				assert.Equal(r, 4, l.Requests.OK)
				assert.NotContains(r, rig.Codes(l), "warm_up_failed")
				const warmUp = 3
				assert.Equal(r, c.limits, c.server.Limits()[:len(c.server.Log)-warmUp-4])
			})
		})
	}
}

func TestThePreflightWaitsOutAQuota(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		open := time.Now().Add(time.Minute)
		r.Serve(&mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
			if g.Began.Before(open) {
				g.W.Header().Set("llm_provider-retry-after", "60")
				return http.StatusTooManyRequests, "quota"
			}
			return 0, ""
		}})
		assert.Equal(r, 4, r.Level(0, rig.Short).Requests.OK)
	})
}

func TestAnUnlistedModelIsTried(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		rig.Fileless(t, func(r *rig.Rig) {
			works := []string{"m", "m:adapter", "openai/new", "fast"}
			r.Serve(&mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
				if !slices.Contains(works, g.Body["model"].(string)) {
					return status, "no such thing"
				}
				return 0, ""
			}})
			for _, name := range works {
				assert.Equal(r, []string{"few_samples"}, rig.Codes(r.Level(0, rig.Short+"--model "+name)), name)
			}
			res := r.Run(rig.Short + "--model other")
			assert.Equal(r, 3, res.Code)
			assert.Contains(r, res.Stderr,
				`the server has no model "other"; give --model one of: m (it said: no such thing)`)
			assert.Less(r, res.Took, time.Second)
		})
	}
}

func TestAServerThatAnswersToAnyNameGetsAWarning(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Pages: map[string]func() (int,
			string){mock.ModelsPath: mock.Page(`{"data":[{"id":"a"},{"id":"b"}]}`)}})
		assert.Contains(r, rig.Codes(r.Level(0, rig.Short+"--model default_model")), "any_model")
		assert.NotContains(r, rig.Codes(r.Level(0, rig.Short+"--model b")), "any_model")
	})
}

func TestEveryShapeOfModelList(t *testing.T) {
	t.Parallel()
	lists := []string{
		`[{"id":"m","context_length":4096}]`,
		`{"models":[{"name":"m","context_window":4096}]}`,
		`{"data":[{"id":"m","owned_by":{},"max_model_len":null,"context_length":4096.0},7]}`,
		`{"data":[{"id":"m","max_input_tokens":4096},{"id":"m"},{"id":"openai/*"}]}`,
		`{"data":[{"id":"m","max_model_len":4096}]}`,
		`{"data":[{"id":"m","max_context_length":4096}]}`,
	}
	for _, list := range lists {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Pages: map[string]func() (int, string){mock.ModelsPath: mock.Page("%s", list)}})
			m := r.JSON(0, rig.Short).Method
			assert.Equal(r, []any{"m", 4096}, []any{m.Model, m.Server.Context}, list)
		})
	}
}

func TestAFailedWarmUpIsReported(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{"": "2 of 3 requests", "--warmup 5": "2 of 5 requests"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
				if n <= 2 {
					http.Error(w, "no memory", http.StatusInternalServerError)
				} else {
					w.Stream(w.MaxTokens, ms)
				}
			}})
			res := r.Run(rig.Short+flags, "--verbose")
			assert.Equal(r, 0, res.Code)
			assert.Contains(r, rig.OneLine(res.Stderr),
				"warm_up_failed: "+want+" failed (http_500). That was in the warm-up (no memory)")
		})
	}
}

func TestAServerThatIgnoresTheLimitIsReported(t *testing.T) {
	t.Parallel()
	// The longer reply counts as endless under a limit of 1, and not under the run's.
	for tokens, asked := range map[int]string{200: "32", 1100: "500"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Generate: func(g *mock.Generation) { g.Say(tokens) }})
			res := r.Run("-c 1 -n 2 --output-tokens " + asked)
			assert.Equal(r, 0, res.Code, res.Stderr)
			assert.True(r, strings.Contains(rig.OneLine(res.Stderr),
				"limit_ignored: 2 of 2 replies were too long"), res.Stderr)
		})
	}
}
