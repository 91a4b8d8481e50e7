package client

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// NO_PROXY=host:port matches only if the rule is told the port, as it is by an ordinary http.Client.
func TestTheProxyIsChosenByHostAndPort(t *testing.T) {
	// Not parallel: it replaces proxyFor.
	server := httptest.NewTLSServer(script(text("a"), finish, done))
	defer server.Close()
	var asked []string
	proxyFor = func(r *http.Request) (*url.URL, error) {
		asked = append(asked, r.URL.Scheme+"://"+r.URL.Host)
		return nil, nil
	}
	defer func() { proxyFor = http.ProxyFromEnvironment }()

	c, err := New(Options{URL: server.URL + "/v1", TLS: server.Client().Transport.(*http.Transport).TLSClientConfig})
	require.NoError(t, err)
	defer c.Close()
	p, err := c.Prepare(Request{Messages: []Message{{Role: "user", Content: "a"}}, MaxTokens: 8})
	require.NoError(t, err)
	assert.Nil(t, c.Do(t.Context(), p).Err)
	assert.Equal(t, []string{server.URL}, asked)
}
