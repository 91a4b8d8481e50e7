package cli

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// credentialsByHost serves a mock on every host, and returns what each was sent since the last call.
func (r *rig) credentialsByHost() func() map[string]string {
	var mu sync.Mutex
	seen, m := map[string]string{}, &mock{}
	r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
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
		virtual(t, func(r *rig) {
			r.env["LOADTEST_API_KEY"], r.env["OTHER"] = "first", "second"
			r.write("s.yaml", "classes: [{name: one}, {name: two, "+c.class+"}]")
			sent := r.credentialsByHost()
			res := r.run(c.line + " --header X-Team:red -c 1 -n 16 --output-tokens 2")
			assert.Equal(r, c.want, sent(), "%s with %s: %s", c.line, c.class, res.stderr)
		})
	}
}

func TestAHostThatGotNoKeyIsToldHowToNameOne(t *testing.T) {
	virtual(t, func(r *rig) {
		r.env["LOADTEST_API_KEY"] = "first"
		r.credentialsByHost()
		r.write("s.yaml", "classes: [{name: two, url: locked.invalid}]")
		for line, want := range map[string]string{
			"run s.yaml":                  "name one for this host with api-key-env or header in its class",
			"compare --vs locked.invalid": "name one for this host with --vs-api-key-env or --vs-header",
		} {
			res := r.run(line)
			assert.Equal(r, 3, res.code, line)
			assert.Contains(r, res.stderr, want)
		}
		res := r.run("run s.yaml --header X-Team:red")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "every class names another")
	})
}

func TestNothingThatAServerQuotesOfAPromptIsSavedOrShown(t *testing.T) {
	const line = "--dataset ../prompts.txt -c 2 -n 9 --output-tokens 32 --csv --requests-csv rows.csv --junit j.xml"
	inJSON := func(text string) []byte { data, _ := json.Marshal(text); return data }
	for want, answer := range map[string]func(w *reply){
		"invalid input: [text]": func(w *reply) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(w, `{"error":{"message":%s}}`, inJSON("invalid input: "+w.Prompt))
		},
		"engine died on [text]": func(w *reply) {
			w.tokens(2, ms)
			w.send(`{"error":%s}`, inJSON("engine died on "+w.Prompt[:18]))
		},
		"aborted at [text]": func(w *reply) {
			w.send(`{"choices":[{"finish_reason":%s}]}`, inJSON("aborted at "+w.Prompt))
		},
		"stopped by [text]": func(w *reply) {
			w.tokens(2, ms)
			w.send(`{"choices":[{"finish_reason":%s}]}`, inJSON("stopped by "+w.Prompt))
		},
		"not a stream": func(w *reply) { _, _ = fmt.Fprint(w, `{"choices":[{"message":{"content":"Poor Zofia"}}]}`) },
	} {
		virtual(t, func(r *rig) {
			r.write("prompts.txt", "My patient Zofia has relapsed.\nWhat does Zofia \"owe\" us?\n")
			r.write("work/empty", "")
			r.Chdir("work")
			r.serve(&mock{answer: func(w *reply, _ int) {
				if w.MaxTokens == 32 {
					answer(w)
				} else {
					w.stream(w.MaxTokens, ms)
				}
			}})
			all := r.everything(r.run(line))
			assert.Contains(r, all, want)
			assert.NotContains(r, all, "Zofia", want)

			r.run(line + " --save-text --out kept")
			assert.Contains(r, r.records("kept")[0].Error+r.records("kept")[0].FinishReason, "Zofia", want)
		})
	}
}

func TestAShortHeaderThatTheServerEchoesIsHidden(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.send(`{"error":"no tenant %s here"}`, w.Headers.Get("X-Tenant"))
		}})
		all := r.everything(r.run("-c 1 -n 2 --header X-Tenant:zq7x"))
		assert.Contains(r, all, "no tenant REDACTED here")
		assert.NotContains(r, all, "zq7x")
	})
}

func TestASweepKeepsItsSecretsOutOfNamesCommandsAndLogs(t *testing.T) {
	const simulated = "sweep -c 1 -n 2 --output-tokens 2 --warmup 0 --out s"
	for _, args := range [][]string{
		{"--launch", "echo {port} --api-key {k}", "--vary", "k=HUSHone,HUSHtwo"},
		{"--launch", "echo {port} --api-key=pre-{k}", "--vary=k=HUSH1,HUSH2"},
		{"--launch", "echo {port} {n} --api-key /HUSH", "--vary", "n=1,2"},
		{"--launch", "echo {port} {args}", "--vary", "args=--api-key=HUSHone,--api-key=HUSHtwo"},
		{"../s.yaml", "--allow-launch"},
		{"--vary", "url=none.invalid?sig=HUSH1,none.invalid?sig=HUSH2"},
	} {
		r := actual(t)
		r.write("s.yaml", "launch: echo {port} {args} --hf-token {k}\nvary: {k: [HUSHthree]}\n"+
			"variants: [{args: --api-key=HUSHone}, {name: two, args: '--api-key HUSHtwo'}]")
		r.write("work/empty", "")
		r.Chdir("work")
		if args[0] == "--vary" {
			r.serve(&mock{})
		}
		all := r.run(simulated+" --dry-run", args...).stdout
		res := r.run(simulated, args...)
		all += r.everything(res)
		require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
			all += path
			return err
		}))
		assert.NotContains(t, strings.ToUpper(all), "HUSH", args)

		var doc results.Sweep
		require.NoError(t, json.Unmarshal([]byte(r.read("s/sweep.json")), &doc), res.stderr)
		require.Len(t, doc.Variants, 2)
		assert.NotEqual(t, doc.Variants[0].Name, doc.Variants[1].Name)
	}
}
