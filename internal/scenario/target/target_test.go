package target

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/pkg/client"
)

func options(t *testing.T, url string, env map[string]string, api client.API) client.Options {
	target, err := New(Options{URL: url}, func(name string) string { return env[name] }, nil)
	require.NoError(t, err)
	return target.ClientOptions(api)
}

func TestEverySpellingOfAURL(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"host:8000":                           "http://host:8000/v1",
		"host:443":                            "https://host:443/v1",
		"http://[::1]:80/":                    "http://[::1]:80/v1",
		"https://host/v1/":                    "https://host/v1",
		"https://host/team":                   "https://host/team/v1",
		"https://host/team/v1":                "https://host/team/v1",
		"https://host/v1beta/openai":          "https://host/v1beta/openai",
		"http://host/v1/chat/completions":     "http://host/v1",
		"http://host/gw/v1/completions":       "http://host/gw/v1",
		"http://host/deploy/chat/completions": "http://host/deploy",
		"http://host/gw/api/chat":             "http://host/gw/v1",
	} {
		assert.Equal(t, want+"/chat/completions", options(t, url, nil, client.Chat).URL)
	}
	assert.Equal(t, "http://host/gw/api/chat?a=b", options(t, "host/gw/v1?a=b", nil, client.Ollama).URL)
}

func TestTheDefaultAddress(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]string{
		"": "http://127.0.0.1:11434", "0.0.0.0": "http://127.0.0.1:11434", ":9": "http://127.0.0.1:9",
		"[::]:9": "http://127.0.0.1:9",
		"box":    "http://box:11434", "https://box": "https://box",
	} {
		assert.Equal(t, want,
			defaultURL(func(name string) string { return map[string]string{"OLLAMA_HOST": host}[name] }))
	}
	assert.Equal(t, "LOADTEST_URL", defaultURL(func(name string) string { return name }))
}

func TestAVendorsKeyGoesOnlyToThatVendor(t *testing.T) {
	t.Parallel()
	env := map[string]string{"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a"}
	assert.Equal(t, http.Header{"Authorization": {"Bearer o"}},
		options(t, "https://api.openai.com", env, client.Chat).Header)
	assert.Equal(t, "a", options(t, "https://api.anthropic.com", env, client.Anthropic).Header.Get("X-Api-Key"))
	for _, url := range []string{
		"http://api.openai.com", "https://api.openai.com.invalid", "https://other.invalid/api.openai.com",
	} {
		assert.Empty(t, options(t, url, env, client.Chat).Header, url)
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	t.Parallel()
	target, err := New(Options{URL: testnet.URL}, func(string) string { return "key" },
		testnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write([]byte(r.Header.Get("Authorization")))
		})))
	require.NoError(t, err)
	for url, want := range map[string]string{
		target.Root("/metrics"): "Bearer key", testnet.URL + ":9/metrics": "", "http://other.invalid": "",
	} {
		reply, err := target.Call(t.Context(), url, nil)
		require.NoError(t, err)
		assert.Equal(t, want, string(reply.Body))
	}
}
