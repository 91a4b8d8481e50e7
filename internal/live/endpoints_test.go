package live_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func TestHTTPSAndHTTP2(t *testing.T) {
	r := rig.Actual(t)
	var version atomic.Int64
	simulator := r.Simulator("quick")
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			version.Store(int64(req.ProtoMajor))
		}
		simulator.ServeHTTP(w, req)
	}))
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	r.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	line := "-c 2 -n 4 --output-tokens 2 --warmup 0 --url " + s.URL

	res := r.Run(line)
	assert.Equal(t, 3, res.Code)
	assert.Contains(t, res.Stderr, "--ca-cert FILE")
	for flags, want := range map[string]int64{" --ca-cert ca.pem": 2, " --insecure": 2, " --insecure --http 1.1": 1} {
		assert.Equal(t, 4, r.Level(0, line+flags).Requests.OK)
		assert.Equal(t, want, version.Load(), flags)
	}
}

func partsByName(parts []results.Part) map[string]results.Part {
	named := map[string]results.Part{}
	for _, part := range parts {
		named[part.Name] = part
	}
	return named
}

func TestEachClassOfAMixHasItsOwnServerAndKind(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Env["OTHER_KEY"] = "other-key-123456"
		taps := r.ServeUnder(map[string]http.Handler{
			"llm": r.Simulator(mock.TenMs), "embedder": r.Simulator(mock.TenMs + ",step=3ms"),
			"other": &mock.Provider{},
		})
		r.Write("mix.yaml", fmt.Sprintf(`
rate: 10/s
requests: 60
prompt-tokens: 24
output-tokens: 4
prefix-tokens: 32
extra-body: {user: everyone}
slo: [ttft<1s@p50, errors<50%%]
classes:
  - {name: chat, extra-body: {temperature: 0.5, session_token: hunter2hunter2}}
  - {name: embed, url: "%[1]s/embedder", api: embeddings, batch-size: 8, slo: e2e<1s}
  - {name: slow, url: "%[1]s/other", model: m, api-key-env: OTHER_KEY, timeout: 45ms, output-tokens: 50, weight: 0.3}
`, testnet.URL))
		run := r.JSON(0, "run mix.yaml --out run --warmup 0 --url "+testnet.URL+"/llm")
		classes := partsByName(run.Levels[0].Classes)
		assert.Equal(r, []any{40.0, 3.0, "timeout"},
			[]any{*classes["chat"].E2E.Min, *classes["embed"].E2E.Min, classes["slow"].Errors[0].Kind})
		assert.InEpsilon(r, 8**classes["embed"].Throughput.Requests, *classes["embed"].Throughput.Inputs, 1e-9)
		assert.Equal(r, classes["embed"].Requests.OK, run.Levels[0].SLOs[0].Unjudged)
		assert.Equal(r, []string{testnet.URL + "/embedder", "embeddings", "m"},
			[]string{run.Method.Workload[1].URL, run.Method.Workload[1].API, run.Method.Workload[2].Model})

		assert.Regexp(r, `"temperature":0.5,"user":"everyone"`, taps["llm"].Last(1)[0].Body)
		assert.Empty(r, taps["llm"].Last(1)[0].Header.Get("Authorization"))
		assert.Equal(r, "Bearer other-key-123456", taps["other"].Last(1)[0].Header.Get("Authorization"))
		assert.NotRegexp(r, "hunter2|other-key", r.Read("run/run.json")+r.Read("run/report.html"))

		res := r.Run("run mix.yaml --url " + testnet.URL + "/llm --model nonesuch")
		assert.Equal(r, 3, res.Code)
		assert.Contains(r, res.Stderr, `class chat: the server has no model "nonesuch"`)
	})
}

func TestReplicasTakeConversationsInTurn(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		taps := r.ServeUnder(map[string]http.Handler{
			"a": r.Simulator(mock.TenMs), "b": r.Simulator(mock.TenMs + ",step=30ms"),
		})
		urls := " --urls " + testnet.URL + "/a," + testnet.URL + "/b?key=hunter2hunter2"
		l := r.Level(0, "-c 2 -n 60 --turns 3 --session-header X-Session --out run"+rig.Small+urls)
		require.Len(r, l.Servers, 2)
		assert.Equal(r, []any{30, 10.0, 30, 30.0},
			[]any{l.Servers[0].Requests.OK, *l.Servers[0].ITL.P50, l.Servers[1].Requests.OK, *l.Servers[1].ITL.P50})
		assert.InEpsilon(r, *l.Throughput.Requests,
			*l.Servers[0].Throughput.Requests+*l.Servers[1].Throughput.Requests, 1e-9)
		assert.InDelta(r, 2, l.Server.Running, 0.5, "the two servers' counts are added up")
		assert.NotContains(r, r.Read("run/run.json"), "hunter2")

		turns := map[string]string{}
		for name, server := range taps {
			for _, request := range server.Last(30) {
				turns[request.Header.Get("X-Session")] += name
			}
		}
		assert.Len(r, turns, 20)
		for _, servers := range turns {
			assert.Contains(r, []string{"aaa", "bbb"}, servers)
		}
	})
}

func TestEachRowGoesToItsOwnModel(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		server := &mock.Provider{
			Pages: map[string]func() (int, string){"/v1/models": mock.Page(`{"data":[{"id":"big"},{"id":"small"}]}`)},
			Refuse: func(g *mock.Generation) (int, string) {
				if g.Body["model"] != "big" && g.Body["model"] != "small" {
					return http.StatusNotFound, "no such model"
				}
				return 0, ""
			},
		}
		r.Serve(server)
		rows := `{"prompt":"one","model":"big"}` + "\n" + `{"prompt":"two","model":"small"}` + "\n"
		r.Write("rows.jsonl", rows)
		const line = "--dataset rows.jsonl --row-models -c 1 -n 4 --output-tokens 2"
		models := partsByName(r.Level(0, line).Models)
		assert.Equal(r, []any{2, 2, "small"},
			[]any{models["big"].Requests.OK, models["small"].Requests.OK, server.Last().Body["model"]})

		r.Write("rows.jsonl", strings.Replace(rows, "small", "tiny", 1))
		res := r.Run(line)
		assert.Equal(r, 3, res.Code)
		assert.Contains(r, res.Stderr, `--row-models: the server has no model "tiny"`)
	})
}

func TestExtraBodyKeepsItsTypes(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.JSON(0, "-c 1 -n 1 --warmup 0 --header X-Team=search --extra-body",
			`{"temperature":0.5,"logprobs":true,"stop":["a"],"user":"7"}`)
		assert.Subset(r, m.Log[0].Body,
			map[string]any{"temperature": 0.5, "logprobs": true, "stop": []any{"a"}, "user": "7"})
		assert.NotContains(r, m.Log[0].Body, "ignore_eos", "this server is not known to take it")
		assert.Equal(r, "search", m.Log[0].Headers.Get("X-Team"))
	})
}

// credentialsByHost serves a mock on every host, and returns what each was sent since the last call.
func credentialsByHost(r *rig.Rig) func() map[string]string {
	var mu sync.Mutex
	seen, m := map[string]string{}, &mock.Server{}
	r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		got := strings.TrimSpace(req.Header.Get("Authorization")+" "+req.Header.Get("X-Team")) + ";"
		mu.Lock()
		if !strings.Contains(";"+seen[req.Host], ";"+got) {
			seen[req.Host] += got
		}
		mu.Unlock()
		if req.Host == "locked.invalid" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		m.ServeHTTP(w, req)
	}))
	return func() map[string]string {
		mu.Lock()
		defer mu.Unlock()
		all := seen
		seen = map[string]string{}
		return all
	}
}

func TestACredentialGoesOnlyToTheHostThatItWasGivenFor(t *testing.T) {
	const first, a, b = "Bearer first red;", "a.invalid", "b.invalid"
	for _, c := range []struct {
		line, class string
		want        map[string]string
	}{
		{"run s.yaml --url a.invalid", "url: b.invalid", map[string]string{a: first, b: ";"}},
		{"run s.yaml --url a.invalid", "url: 'a.invalid:81'", map[string]string{a: first, a + ":81": ";"}},
		{"run s.yaml --url a.invalid", "url: 'http://a.invalid:80/other'",
			map[string]string{a: first, a + ":80": first}},
		{"run s.yaml --url a.invalid --header Authorization:own", "url: b.invalid, api-key-env: OTHER",
			map[string]string{a: "own red;", b: "Bearer second;"}},
		{"run s.yaml --url a.invalid --header Authorization:own", "api-key-env: OTHER",
			map[string]string{a: "own red;Bearer second red;"}},
		{"run s.yaml --url a.invalid", "url: b.invalid, header: {X-Team: blue}",
			map[string]string{a: first, b: "blue;"}},
		{"run s.yaml --url me:pw@a.invalid", "url: b.invalid", map[string]string{a: "Basic bWU6cHc= red;", b: ";"}},
		{"run s.yaml", "url: b.invalid", map[string]string{"server.invalid": first, b: ";"}},
		{"--urls a.invalid,b.invalid", "", map[string]string{a: first, b: first}},
		{"--url a.invalid --metrics-url b.invalid/metrics", "", map[string]string{a: first, b: ";"}},
		{"sweep --vary url=a.invalid,b.invalid", "", map[string]string{a: first, b: first}},
		{"compare --url a.invalid --vs b.invalid", "", map[string]string{a: first, b: ";"}},
		{"compare --url a.invalid --vs a.invalid/other", "", map[string]string{a: first}},
		{"compare --url a.invalid --vs b.invalid --vs-api-key-env OTHER --vs-header X-Team:blue", "",
			map[string]string{a: first, b: "Bearer second blue;"}},
		{"compare s.yaml --url a.invalid --vs b.invalid", "api-key-env: OTHER",
			map[string]string{a: first + "Bearer second red;", b: ";"}},
		{"compare s.yaml --url a.invalid --vs b.invalid --vs-api-key-env OTHER", "url: a.invalid",
			map[string]string{a: first, b: "Bearer second;"}},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Env["LOADTEST_API_KEY"], r.Env["OTHER"] = "first", "second"
			r.Write("s.yaml", "classes: [{name: one}, {name: two, "+c.class+"}]")
			sent := credentialsByHost(r)
			res := r.Run(c.line + " --header X-Team:red -c 1 -n 16 --output-tokens 2")
			assert.Equal(r, c.want, sent(), "%s with %s: %s", c.line, c.class, res.Stderr)
		})
	}
}

func TestAHostThatGotNoKeyIsToldHowToNameOne(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Env["LOADTEST_API_KEY"] = "first"
		credentialsByHost(r)
		r.Write("s.yaml", "classes: [{name: two, url: locked.invalid}]")
		for line, want := range map[string]string{
			"run s.yaml":                  "name one for this host with api-key-env or header in its class",
			"compare --vs locked.invalid": "name one for this host with --vs-api-key-env or --vs-header",
		} {
			res := r.Run(line)
			assert.Equal(r, 3, res.Code, line)
			assert.Contains(r, res.Stderr, want)
		}
		res := r.Run("run s.yaml --header X-Team:red")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "every class names another")
	})
}
