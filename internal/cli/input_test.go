package cli

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBadInputExits2BeforeAnyRequest(t *testing.T) {
	virtual(t, func(r *rig) {
		for line, want := range map[string]string{
			"--rate fast":                 `--rate: "fast" is not a rate; try 2/s`,
			"--rate 1,,2":                 `"" is not a rate; try 2/s`,
			"-c 0":                        `"0" is not a whole number from 1 to a billion; try 8`,
			"-n 1.5":                      `"1.5" is not a whole number`,
			"-d 30":                       `"30" is not a time with a unit; try 30s`,
			"--timeout 0":                 `"0" is no time at all; try 30s`,
			"--slo ttft<200":              `"ttft<200" needs a unit of time (us, ms, s or m); try "ttft<200ms@p95"`,
			"--url ftp://host":            `"ftp://host" is not a server's URL; try http://127.0.0.1:8000`,
			"--url host:99999":            `"host:99999" is not a server's URL`,
			"--api grpc":                  `"grpc" is not known; try one of [chat`,
			"--arrivals gamma":            `"gamma" is not a pattern; try poisson`,
			"--prompt-tokens 512..64":     `"512..64" is not a length from 1 to 10000000; try 128`,
			"--warmup soon":               `"soon" is neither a count nor a time; try 10`,
			"--extra-body {a:1}":          `"{a:1}" is not a JSON object; try`,
			`--extra-body {"stream":0}`:   `cannot change "stream"`,
			"--sim=m2":                    `"m2" is not a simulator preset; try m1-pro or quick`,
			"--sim=slots=-1":              `slots is "-1"`,
			"--sim --url host":            "leave out one",
			"--rate 2 --max-rate 3":       "--max-rate is for closed loops",
			"--note gpu":                  `"gpu" is not KEY=VALUE; try gpu=H100`,
			"--concurency 4":              `unknown flag "--concurency"; did you mean --concurrency?`,
			"--json=maybe":                `"maybe" is not a valid bool`,
			"--rate":                      "needs an argument",
			"repot":                       "did you mean loadtest report?",
			"--csv rows.txt":              `"rows.txt" is neither a command nor a flag`,
			"--json --csv -":              "would both print",
			"--api-key-env NO_KEY":        `"NO_KEY" is empty`,
			"--url h:443 --ca-cert a.pem": "a.pem",
			"--url h/api/chat --api chat": "contradicts the URL",
			"report":                      "name a saved run",
			"report nowhere":              "no saved run",
			"serve --slots 0":             "try slots=4",
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.Contains(r, res.stderr, want, line)
			assert.Equal(r, 1, strings.Count(res.stderr, "\n"), line)
			assert.Empty(r, res.stdout, line)
		}
		assert.NoDirExists(r, "results")
	})
}

// routes answers each path with a status and a body, and passes the rest on.
func routes(rest http.Handler, replies map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply, ok := replies[r.URL.Path]
		if !ok {
			rest.ServeHTTP(w, r)
			return
		}
		status := map[string]int{"200": 200, "308": 308, "400": 400, "401": 401, "404": 404, "500": 500}[reply[:3]]
		w.Header().Set("Location", "https://elsewhere.invalid/v1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply[3:])
	}
}

const models, chat = "/v1/models", "/v1/chat/completions"

func TestThePreflightStopsQuicklyWithOneSentence(t *testing.T) {
	for _, c := range []struct {
		replies map[string]string
		line    string
		code    int
		want    string
	}{
		{map[string]string{chat: "404"}, "--model moc -q", 3, `no model "moc"; give --model one of: mock`},
		{map[string]string{models: `200{"data":[{"id":"a"},{"id":"b"}]}`}, "", 2, "several models; give --model one of: a, b"},
		{map[string]string{models: `200{"data":[]}`}, "", 3, "has no model; load one"},
		{map[string]string{models: "404"}, "", 3, "check that --url is an LLM server's"},
		{map[string]string{models: "200<html>", chat: "200<html>"}, "--model m", 3, "an HTML page); check --url"},
		{map[string]string{models: "401"}, "", 3, "wants a key; put it in LOADTEST_API_KEY"},
		{map[string]string{chat: "401"}, "--header Authorization:wrong", 3, "refused the credentials"},
		{map[string]string{chat: "308"}, "", 3, "redirected to https://elsewhere.invalid/v1"},
		{map[string]string{chat: `500{"error":"no memory"}`}, "", 3, "(http_500: no memory); see the server's log"},
	} {
		virtual(t, func(r *rig) {
			m := &mock{}
			r.serve(routes(m, c.replies))
			res := r.run("-c 1 " + c.line)
			assert.Equal(r, c.code, res.code, c.want)
			assert.Contains(r, res.stderr, c.want)
			assert.Equal(r, 1, strings.Count(res.stderr, "\n"), res.stderr)
			assert.Less(r, res.took, 3*time.Second)
			assert.Empty(r, m.log)
			assert.NoDirExists(r, "results")
		})
	}
}

func TestASilentServerIsGivenUpInSeconds(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }))
		res := r.run("-c 1")
		assert.Equal(r, 3, res.code)
		assert.Equal(r, 5*time.Second, res.took)
		assert.Contains(r, res.stderr, "try the simulator with --sim")
	})
}

func TestThePreflightRecognisesServers(t *testing.T) {
	ollama := map[string]string{
		models:         `200{"data":[{"id":"other:latest","owned_by":"library"}]}`,
		"/api/version": `200{"version":"0.24.0"}`,
		"/api/tags":    `200{"models":[{"name":"other:latest"},{"name":"tiny:latest"}]}`,
		"/api/ps":      `200{"models":[{"name":"tiny:latest","context_length":4096,"details":{"quantization_level":"F16"}}]}`,
		"/api/chat":    `200{"message":{"content":"a"},"done":true}`,
	}
	llama := map[string]string{
		models:   `200{"data":[{"id":"tiny","owned_by":"llamacpp"}]}`,
		"/props": `200{"build_info":"b1","total_slots":2,"model_path":"/home/x/m-Q4_K_M.gguf","default_generation_settings":{"n_ctx":512}}`,
	}
	virtual(t, func(r *rig) {
		r.serve(routes(&mock{}, ollama))
		for _, line := range []string{"", "--model TINY"} {
			m := r.json(0, "-c 1 -n 1 "+line).Method
			assert.Equal(r, []any{"ollama", "tiny:latest", false}, []any{m.API, m.Model, m.IgnoreEOS})
			assert.Equal(r, []any{"ollama", "0.24.0", "F16", 4096}, []any{m.Server.Kind, m.Server.Version, m.Server.Quantization, m.Server.Context})
		}
		m := &mock{}
		r.serve(routes(m, llama))
		s := r.json(0, "-c 1 -n 1").Method.Server
		assert.Equal(r, []any{"llama-server", "b1", "Q4_K_M", 512, 2}, []any{s.Kind, s.Version, s.Quantization, s.Context, s.Slots})
		assert.Equal(r, true, m.log[0].Body["ignore_eos"])
	})
}

func TestThePreflightDropsAFieldThatIsRefused(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			req.Body = io.NopCloser(strings.NewReader(string(body)))
			if strings.Contains(string(body), "stream_options") {
				http.Error(w, `{"error":"unknown field stream_options"}`, http.StatusBadRequest)
				return
			}
			m.ServeHTTP(w, req)
		}))
		assert.Equal(r, 2, r.level(0, "-c 1 -n 2").Requests.OK)
	})
}
