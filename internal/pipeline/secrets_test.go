package pipeline_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestCredentialsAreFoundByNameAndByShape(t *testing.T) {
	for _, flags := range [][]string{
		{"--extra-body", `{"user_jwt":"SECRET"}`},
		{"--extra-body", `{"meta":{"sessionId":"SECRET","token_v2":["SECRET"],"accesstoken":"SECRET"}}`},
		{"--extra-body", `{"session":1234000}`},
		{"--extra-body", `{"properties":{"api_key":"SECRET","auth":{"value":"SECRET"}}}`},
		{"--extra-body", `{"user":"as eyJhbGciOiJub25lIn0.SECRET.sig today"}`},
		{"--extra-body", `{"a":"Bearer SECRET0123456","b":"sk-SECRET0123456789abc","c":"https://me:SECRET@host"}`},
		{"--extra-body", `{"a":"q8ZrSECRETx2LmV7nB4cK9dW1sYh"}`},
		{"--extra-body", `{"a":"the key is SECRET-1"}`},
		{"--extra-body", `{"APIKey":"SECRET","IDToken":"SECRET","cache_api_key":"SECRET","tags":[{"key":"password",` +
			`"value":"SECRET"}]}`},
		{"--extra-body", `{"base":"https://h/v1?a=b&api_key=SECRET-2","meta":"{\"token\": ` +
			`\"SECRET-3\"}","h":"Basic SECRETaHVudGVyMg=="}`},
		{"--note", "server=vllm serve m --api-key SECRET-2", "--note", "env=HF_TOKEN=SECRET-3"},
		{"--note", "hf_token=SECRET"},
		{"--note", "from=hf_SECRET0123456789abc"},
		{"--note", "used=SECRET-1", "--label", "with-SECRET-1"},
		{"--url", "http://server.invalid/SECRET-1/v1"},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Env["LOADTEST_API_KEY"] = "SECRET-1"
			r.Serve(&mock.Server{})
			res := r.Run("-c 1 -n 1 --out run --csv=rows.csv", flags...)
			require.Equal(r, 0, res.Code, res.Stderr)
			assert.NotRegexp(r, "SECRET|1234000[^0-9]*session|session[^0-9]*1234000", r.Everything(res), flags)
		})
	}
}

func TestAPlainWordAsAKeyIsStillHiddenInAServersMessage(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Env["LOADTEST_API_KEY"] = "test"
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Send(`{"error":"the latest key was test."}`) }})
		assert.Equal(r, "the latest key was REDACTED.", r.Level(3, "-c 1 -n 1").Errors[0].Example)
	})
}

func TestSecretsAreNeverWritten(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Env["LOADTEST_API_KEY"], r.Env["OPENAI_API_KEY"] = "SECRET-key", "SECRET-vendor"
		m := &mock.Server{}
		m.Answer = func(w *mock.Reply, n int) {
			if n%2 == 0 {
				w.Stream(2, ms)
				return
			}
			w.Send(`{"error":%q}`, strings.Join([]string{w.Headers.Get("Authorization"), w.Headers.Get("X-Key"),
				"SECRET-query SECRET-body SECRET-pw"}, " "))
		}
		r.Serve(m)
		res := r.Run("-c 1 -n 4 --csv --save-text"+
			" --url http://me:SECRET-pw@server.invalid?key=SECRET-query&api-version=7",
			"--header=X-Key: SECRET-header", "--extra-body", `{"metadata":{"api_key":"SECRET-body"}}`)
		assert.Equal(r, 1, res.Code, res.Stderr)
		all := r.Everything(res)
		assert.Contains(r, all, "api-version=7")
		assert.Contains(r, all, "Basic REDACTED REDACTED REDACTED REDACTED REDACTED")
		assert.NotContains(r, all, "SECRET")

		delete(r.Env, "LOADTEST_API_KEY")
		r.Run("-c 1 -n 1 --no-save")
		assert.Empty(r, m.Log[len(m.Log)-1].Headers.Get("Authorization"), "a vendor's key goes only to that vendor")

		for _, line := range []string{
			"--url ftp://me:SECRET@host", "--url http://me:SEC/RET@host", "--url host:0?key=SECRET",
			"--header SECRET", "--header X-Key: SECRET",
			"--api-key-env sk-SECRET", "--api-key=SECRET", "--api-key SECRET", `--extra-body {"key":"SECRET"`,
			"http://me:SECRET@host",
		} {
			res := r.Run(line)
			assert.Equal(r, 2, res.Code, line)
			assert.NotContains(r, res.Stderr, "RET", line)
		}
	})
}

func TestNothingThatAServerQuotesOfAPromptIsSavedOrShown(t *testing.T) {
	const line = "--dataset ../prompts.txt -c 2 -n 9 --output-tokens 32 --csv --requests-csv rows.csv --junit j.xml"
	inJSON := func(text string) []byte { data, _ := json.Marshal(text); return data }
	for want, answer := range map[string]func(w *mock.Reply){
		"invalid input: [text]": func(w *mock.Reply) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(w, `{"error":{"message":%s}}`, inJSON("invalid input: "+w.Prompt))
		},
		"engine died on [text]": func(w *mock.Reply) {
			w.Tokens(2, ms)
			w.Send(`{"error":%s}`, inJSON("engine died on "+w.Prompt[:18]))
		},
		"aborted at [text]": func(w *mock.Reply) {
			w.Send(`{"choices":[{"finish_reason":%s}]}`, inJSON("aborted at "+w.Prompt))
		},
		"stopped by [text]": func(w *mock.Reply) {
			w.Tokens(2, ms)
			w.Send(`{"choices":[{"finish_reason":%s}]}`, inJSON("stopped by "+w.Prompt))
		},
		"not a stream": func(w *mock.Reply) {
			_, _ = fmt.Fprint(w, `{"choices":[{"message":{"content":"Poor Zofia"}}]}`)
		},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Write("prompts.txt", "My patient Zofia has relapsed.\nWhat does Zofia \"owe\" us?\n")
			r.Write("work/empty", "")
			r.Chdir("work")
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
				if w.MaxTokens == 32 {
					answer(w)
				} else {
					w.Stream(w.MaxTokens, ms)
				}
			}})
			all := r.Everything(r.Run(line))
			assert.Contains(r, all, want)
			assert.NotContains(r, all, "Zofia", want)

			r.Run(line + " --save-text --out kept")
			assert.Contains(r, r.Records("kept")[0].Error+r.Records("kept")[0].FinishReason, "Zofia", want)
		})
	}
}

func TestAShortHeaderThatTheServerEchoesIsHidden(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Send(`{"error":"no tenant %s here"}`, w.Headers.Get("X-Tenant"))
		}})
		all := r.Everything(r.Run("-c 1 -n 2 --header X-Tenant:zq7x"))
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
		r := rig.Actual(t)
		r.Write("s.yaml", "launch: echo {port} {args} --hf-token {k}\nvary: {k: [HUSHthree]}\n"+
			"variants: [{args: --api-key=HUSHone}, {name: two, args: '--api-key HUSHtwo'}]")
		r.Write("work/empty", "")
		r.Chdir("work")
		if args[0] == "--vary" {
			r.Serve(&mock.Server{})
		}
		all := r.Run(simulated+" --dry-run", args...).Stdout
		res := r.Run(simulated, args...)
		all += r.Everything(res)
		require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
			all += path
			return err
		}))
		assert.NotContains(t, strings.ToUpper(all), "HUSH", args)

		var doc results.Sweep
		require.NoError(t, json.Unmarshal([]byte(r.Read("s/sweep.json")), &doc), res.Stderr)
		require.Len(t, doc.Variants, 2)
		assert.NotEqual(t, doc.Variants[0].Name, doc.Variants[1].Name)
	}
}
