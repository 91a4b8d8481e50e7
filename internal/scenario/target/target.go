// Package target says where the server is and how to reach it. It sends no load.
//
// It tells the gate of each credential that it is to send.
package target

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/scenario/signin"
	"github.com/loadtest/loadtest/pkg/client"

	"github.com/loadtest/loadtest/internal/base/disk"
)

// Options are the user's settings, as typed.
type Options struct {
	URL string
	// ExactURL says that requests go to the URL as it is.
	ExactURL bool
	KeyEnv   string
	SignIn
	KeyTTL time.Duration
	// Keyring is shared by the targets of a command. Nil makes one for this target alone.
	Keyring   *signin.Keyring
	Headers   []string
	ExtraBody string
	NoStream  bool
	CACert    string
	Insecure  bool
	HTTP      string // "1.1", "2", or empty to negotiate
	// NamedBy is set for a host that the run's credentials were not given for, and says what names its own.
	// Such a host does not get [KeyVariable] either.
	NamedBy string
	// Gate is that of the command. Nil makes one for this target alone.
	Gate *redact.Gate
}

// Dialer opens connections.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Target is one server.
type Target struct {
	// API is the one that the URL's path names, if it names one.
	API client.API
	// Model is the one that it names, if it names one.
	Model string
	// Gate is for all that the server says.
	Gate *redact.Gate

	url     *url.URL
	base    string
	options client.Options
	http    *http.Client
	// hasKey says that some credential is being sent.
	hasKey bool
	asked  Options
	// key is empty unless it is fixed. bearerOnly keeps any key out of Azure's own header.
	key        string
	bearerOnly bool

	// These are set by [Target.SignIn].
	source          *signin.Source
	sigV4           client.Signer
	earlierFailures int
}

// KeyVariable is the environment variable that holds the key, unless the user names another.
const KeyVariable = "LOADTEST_API_KEY"

// New checks the options. It makes no connection. dial is nil outside tests.
func New(o Options, getenv func(string) string, dial Dialer) (*Target, error) {
	u, err := ParseURL(cmp.Or(o.URL, defaultURL(getenv)))
	if err != nil {
		return nil, err
	}
	t := &Target{Gate: cmp.Or(o.Gate, new(redact.Gate)), url: u, asked: o}
	if vertexPath.MatchString(u.Path) && !o.ExactURL {
		return nil, errors.New("the URL is a whole endpoint of Vertex, to which a route would be added; " +
			"add --exact-url")
	}
	t.options = client.Options{Header: http.Header{}, Dial: dial}
	t.base, t.API, t.Model = splitPath(u.Path)
	err = errors.Join(t.checkSignIn(o), t.setCredentials(o, getenv),
		t.setExtraBody(o.ExtraBody, !o.NoStream), t.setTransport(o))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: dial, TLSClientConfig: t.options.TLS.Clone(), Protocols: t.options.Protocols,
		ForceAttemptHTTP2: true,
		DisableKeepAlives: true, // an idle connection would hold one of the server's threads
	}
	if dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	t.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	return t, nil
}

func (t *Target) setExtraBody(text string, streams bool) error {
	if text == "" {
		return nil
	}
	var fields map[string]any
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	_ = dec.Decode(&fields) // checked below
	shown := t.Gate.JSON(text)
	if fields == nil || !json.Valid([]byte(text)) {
		return fmt.Errorf(`--extra-body %q is not a JSON object; try '{"temperature": 0}'`, shown)
	}
	if stream, set := fields["stream"]; set && stream != streams {
		return errors.New(`--extra-body cannot change "stream", since the reply must then be read in another way; ` +
			`leave it out, and choose with --no-stream`)
	}
	n := fields["n"]
	if n != nil && n != json.Number("1") {
		return errors.New(`--extra-body cannot set "n" above 1, since interleaved replies have no ITL; ` +
			`raise --concurrency instead`)
	}
	t.options.ExtraBody = fields
	return nil
}

func (t *Target) setTransport(o Options) error {
	if o.HTTP != "" {
		if o.HTTP != "1.1" && o.HTTP != "2" {
			return fmt.Errorf("--http %q is not a version; try 1.1 or 2", o.HTTP)
		}
		t.options.Protocols = new(http.Protocols)
		t.options.Protocols.SetHTTP1(o.HTTP == "1.1")
		t.options.Protocols.SetHTTP2(o.HTTP == "2")
		t.options.Protocols.SetUnencryptedHTTP2(o.HTTP == "2")
	}
	t.options.TLS = &tls.Config{InsecureSkipVerify: o.Insecure}
	if o.CACert == "" {
		return nil
	}
	pem, err := disk.ReadFile(o.CACert)
	if err != nil {
		return fmt.Errorf("--ca-cert: %w; give the path of a PEM file", err)
	}
	t.options.TLS.RootCAs = x509.NewCertPool()
	if !t.options.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("--ca-cert %q holds no certificate; give a PEM file, which has a BEGIN CERTIFICATE line",
			o.CACert)
	}
	return nil
}

// Close drops the connections that [Target.Call] keeps, and ends what [Target.SignIn] began.
func (t *Target) Close() {
	t.http.CloseIdleConnections()
	if t.source != nil {
		t.source.Release()
		t.source = nil
	}
}

// Host is the server's host name.
func (t *Target) Host() string { return strings.ToLower(t.url.Hostname()) }

// HasPath reports whether the URL has more than a host.
func (t *Target) HasPath() bool { return strings.Trim(t.url.Path, "/") != "" }

// HasUserOrQuery reports whether the URL has those.
func (t *Target) HasUserOrQuery() bool {
	return t.url.RawQuery != "" || strings.HasPrefix(t.options.Header.Get("Authorization"), "Basic ")
}

// String is the URL without its secrets.
func (t *Target) String() string { return t.Gate.URL(t.url.String()) }

func (t *Target) at(path string) string {
	u := *t.url
	u.Path, u.RawPath = path, ""
	return u.String()
}

// Base gives the URL of an OpenAI-style route, such as "/models".
func (t *Target) Base(route string) string { return t.at(t.base + route) }

// Root gives the URL of a route beside /v1, such as "/metrics".
func (t *Target) Root(route string) string { return t.at(strings.TrimSuffix(t.base, "/v1") + route) }

// Opaque reports whether the URL is exact, and tells nothing of where the server's other routes are.
func (t *Target) Opaque() bool {
	return t.asked.ExactURL && (t.API == "" || t.Model != "")
}

// Exact reports whether requests go to the URL as it is.
func (t *Target) Exact() bool { return t.asked.ExactURL }

// FixesModel reports whether only the URL says which model answers, whatever a request on that API names.
func (t *Target) FixesModel(api client.API) bool {
	return t.asked.ExactURL && api.Kind().NamesModel() || t.isClaudeOnVertex(api)
}

// isClaudeOnVertex reports the form of Anthropic's API that has its version in the body, and no model there.
func (t *Target) isClaudeOnVertex(api client.API) bool {
	return api == client.Anthropic && vertexPath.MatchString(t.url.Path)
}

// ClientOptions returns what a client needs to reach the server on an API.
func (t *Target) ClientOptions(api client.API) client.Options {
	o := t.options
	o.API, o.Header = api, o.Header.Clone()
	kind := api.Kind()
	switch {
	case t.asked.ExactURL:
		o.URL = t.url.String()
	case kind.AtRoot:
		o.URL = t.Root(kind.Path)
	default:
		o.URL = t.Base(kind.Path)
	}
	t.putKey(o.Header, t.key, kind.KeyHeader)
	o.Signer = t.signer(kind.KeyHeader)
	if t.isClaudeOnVertex(api) {
		o.ExtraBody = map[string]any{"model": nil, "anthropic_version": "vertex-2023-10-16"}
		maps.Copy(o.ExtraBody, t.options.ExtraBody)
	}
	return o
}

// Reply is the answer to a [Target.Call].
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Call makes a request outside the load: a GET, or a POST if there is a body.
// Credentials go with it only to the server's own scheme, host and port.
func (t *Target) Call(ctx context.Context, address string, body []byte) (Reply, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return Reply{}, errors.New("bad URL")
	}
	isOwn := origin(req.URL) == origin(t.url)
	if isOwn {
		req.Header = t.options.Header.Clone()
		t.putKey(req.Header, t.key, "")
		req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", cmp.Or(req.Header.Get("User-Agent"), "loadtest"))
	// A refusal here renews nothing, since credentials that are good for the load need not be for other routes.
	if signer := t.signer(""); signer != nil && isOwn {
		req, _ = signer.Sign(req, body).Request()
	}
	resp, err := t.http.Do(req)
	if err != nil {
		return Reply{}, errors.Unwrap(err) // the wrapper quotes the URL
	}
	defer func() { _ = resp.Body.Close() }()
	const largestReply = 16 << 20 // so that an endless one cannot use up the memory
	data, err := io.ReadAll(io.LimitReader(resp.Body, largestReply))
	return Reply{resp.StatusCode, resp.Header, data}, err
}
