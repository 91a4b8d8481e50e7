package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// serveUnder puts each server under its own path, and returns their taps.
func (r *rig) serveUnder(servers map[string]http.Handler) map[string]*tap {
	mux, taps := http.NewServeMux(), map[string]*tap{}
	for name, server := range servers {
		taps[name] = &tap{Handler: http.StripPrefix("/"+name, server)}
		mux.Handle("/"+name+"/", taps[name])
	}
	r.serve(mux)
	return taps
}

func partsByName(parts []results.Part) map[string]results.Part {
	named := map[string]results.Part{}
	for _, part := range parts {
		named[part.Name] = part
	}
	return named
}

func TestEachClassOfAMixHasItsOwnServerAndKind(t *testing.T) {
	virtual(t, func(r *rig) {
		r.env["OTHER_KEY"] = "other-key-123456"
		taps := r.serveUnder(map[string]http.Handler{"llm": r.simulator(tenMs), "embedder": r.simulator(tenMs + ",step=3ms"), "other": &provider{}})
		r.write("mix.yaml", fmt.Sprintf(`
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
		run := r.json(0, "run mix.yaml --out run --warmup 0 --url "+testnet.URL+"/llm")
		classes := partsByName(run.Levels[0].Classes)
		assert.Equal(r, []any{40.0, 3.0, "timeout"}, []any{*classes["chat"].E2E.Min, *classes["embed"].E2E.Min, classes["slow"].Errors[0].Kind})
		assert.InEpsilon(r, 8**classes["embed"].Throughput.Requests, *classes["embed"].Throughput.Inputs, 1e-9)
		assert.Equal(r, classes["embed"].Requests.OK, run.Levels[0].SLOs[0].Unjudged)
		assert.Equal(r, []string{testnet.URL + "/embedder", "embeddings", "m"}, []string{run.Method.Workload[1].URL, run.Method.Workload[1].API, run.Method.Workload[2].Model})

		assert.Regexp(r, `"temperature":0.5,"user":"everyone"`, taps["llm"].last(1)[0].body)
		assert.Empty(r, taps["llm"].last(1)[0].Header.Get("Authorization"))
		assert.Equal(r, "Bearer other-key-123456", taps["other"].last(1)[0].Header.Get("Authorization"))
		assert.NotRegexp(r, "hunter2|other-key", r.read("run/run.json")+r.read("run/report.html"))

		res := r.run("run mix.yaml --url " + testnet.URL + "/llm --model nonesuch")
		assert.Equal(r, 3, res.code)
		assert.Contains(r, res.stderr, `class chat: the server has no model "nonesuch"`)
	})
}

func TestReplicasTakeConversationsInTurn(t *testing.T) {
	virtual(t, func(r *rig) {
		taps := r.serveUnder(map[string]http.Handler{"a": r.simulator(tenMs), "b": r.simulator(tenMs + ",step=30ms")})
		urls := " --urls " + testnet.URL + "/a," + testnet.URL + "/b?key=hunter2hunter2"
		l := r.level(0, "-c 2 -n 60 --turns 3 --session-header X-Session --out run"+small+urls)
		require.Len(r, l.Servers, 2)
		assert.Equal(r, []any{30, 10.0, 30, 30.0}, []any{l.Servers[0].Requests.OK, *l.Servers[0].ITL.P50, l.Servers[1].Requests.OK, *l.Servers[1].ITL.P50})
		assert.InEpsilon(r, *l.Throughput.Requests, *l.Servers[0].Throughput.Requests+*l.Servers[1].Throughput.Requests, 1e-9)
		assert.InDelta(r, 2, l.Server.Running, 0.5, "the two servers' counts are added up")
		assert.NotContains(r, r.read("run/run.json"), "hunter2")

		turns := map[string]string{}
		for name, server := range taps {
			for _, request := range server.last(30) {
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
	virtual(t, func(r *rig) {
		server := &provider{
			pages: map[string]func() (int, string){"/v1/models": page(`{"data":[{"id":"big"},{"id":"small"}]}`)},
			refuse: func(g *generation) (int, string) {
				if g.body["model"] != "big" && g.body["model"] != "small" {
					return http.StatusNotFound, "no such model"
				}
				return 0, ""
			},
		}
		r.serve(server)
		rows := `{"prompt":"one","model":"big"}` + "\n" + `{"prompt":"two","model":"small"}` + "\n"
		r.write("rows.jsonl", rows)
		const line = "--dataset rows.jsonl --row-models -c 1 -n 4 --output-tokens 2"
		models := partsByName(r.level(0, line).Models)
		assert.Equal(r, []any{2, 2, "small"}, []any{models["big"].Requests.OK, models["small"].Requests.OK, server.last().body["model"]})

		r.write("rows.jsonl", strings.Replace(rows, "small", "tiny", 1))
		res := r.run(line)
		assert.Equal(r, 3, res.code)
		assert.Contains(r, res.stderr, `--row-models: the server has no model "tiny"`)
	})
}
