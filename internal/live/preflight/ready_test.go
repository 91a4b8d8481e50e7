package preflight

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func TestAServerIsReadyWithItsFirstReply(t *testing.T) {
	t.Parallel()
	const (
		one, none = `{"data":[{"id":"m"}]}`, `{"data":[]}`
		token     = `data: {"choices":[{"text":"a","finish_reason":"length"}]}` + "\n\n"
		hangsUp   = 0
	)
	for name, c := range map[string]struct {
		health        int
		models, asked string
		status        int
		reply, awaits string
	}{
		"it replies":                  {200, one, "", 200, token, ""},
		"it has no route for health":  {404, one, "", 200, token, ""},
		"it is not healthy":           {503, one, "", 200, token, "not healthy"},
		"its engine is loading":       {200, one, "", 503, `{"error":"wait"}`, "http_503: wait"},
		"its gateway has no engine":   {200, one, "", 502, "<html>", "status 502"},
		"it says so under 500":        {200, one, "", 500, "the model is not ready", "not ready"},
		"it says so in the stream":    {200, one, "", 200, `data: {"error":"Loading model"}` + "\n\n", "Loading"},
		"it hangs up":                 {200, one, "", hangsUp, "", "reset"},
		"no worker has joined":        {200, none, "", 404, "", "listed no model"},
		"nor one for the named model": {200, none, "m", 404, "", "http_404"},
		"the model is misspelt":       {200, one, "n", 404, "", ""},
		"the key is wrong":            {200, one, "", 401, "", ""},
		"it fails for good":           {200, one, "", 500, "error loading model", ""},
		"a model must be chosen":      {200, `["a","b"]`, "", 200, token, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.health) })
			mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, c.models)
			})
			mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
				if c.status == hangsUp {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.reply)
			})
			noVariables := func(string) string { return "" }
			server, err := target.New(target.Options{URL: testnet.URL}, noVariables, testnet.Serve(t, mux))
			require.NoError(t, err)
			defer server.Close()

			err = Ready(t.Context(), server, Options{Model: c.asked})
			if c.awaits == "" {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorContains(t, err, c.awaits, name)
			}
		})
	}
}
