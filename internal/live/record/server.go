package record

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/pkg/client"
)

// Server is the one to which all is forwarded.
type Server struct {
	target *target.Target
	// base is where the OpenAI routes lie, and root is the path of those beside them.
	base *url.URL
	root string
	// kept reuses connections, and fresh opens one for each request.
	kept, fresh *http.Transport
}

// NewServer takes from the target only its address and certificates. Each call brings its own credentials.
func NewServer(t *target.Target) *Server {
	const (
		mostIdle    = 4096
		longestIdle = 4 * time.Second // under the 5 s after which vLLM, SGLang and llama-server close one
	)
	o := t.ClientOptions(client.Chat)
	s := &Server{target: t}
	s.base, _ = url.Parse(t.Base("")) // the target has parsed it before
	s.root = strings.TrimSuffix(s.base.EscapedPath(), "/v1")
	s.kept = &http.Transport{
		DialContext: o.Dial, TLSClientConfig: o.TLS, DisableCompression: true,
		MaxIdleConnsPerHost: mostIdle, IdleConnTimeout: longestIdle,
	}
	s.fresh = s.kept.Clone()
	s.fresh.DisableKeepAlives = true
	return s
}

// IsAt reports whether the server's address is plainly the listener's own, so that a call would go round for ever.
func (s *Server) IsAt(l net.Listener) bool {
	own, isTCP := l.Addr().(*net.TCPAddr)
	if !isTCP || cmp.Or(s.base.Port(), "80") != strconv.Itoa(own.Port) {
		return false
	}
	addresses, _ := net.LookupIP(s.base.Hostname())
	return slices.ContainsFunc(addresses, func(ip net.IP) bool {
		return ip.Equal(own.IP) || ip.IsUnspecified() || ip.IsLoopback() && own.IP.IsUnspecified()
	})
}

// urlOf takes only a request's path and query. A path in --url goes before it, unless the application has that already.
func (s *Server) urlOf(asked *url.URL) *url.URL {
	path, base := asked.EscapedPath(), s.base.EscapedPath()
	isUnderBase := func(kind *client.RequestKind) bool { return path == kind.Path && !kind.AtRoot }
	switch rest, isVersioned := strings.CutPrefix(path, "/v1/"); {
	case isVersioned && !strings.HasPrefix(path, base+"/"):
		path = base + "/" + rest
	case s.target.HasPath() && (path == "/models" || slices.ContainsFunc(kinds, isUnderBase)):
		path = base + path
	case !strings.HasPrefix(path, s.root+"/"):
		path = s.root + path
	}
	u := *s.base
	u.Path, _ = url.PathUnescape(path) // it was escaped just now
	u.RawPath, u.RawQuery = path, asked.RawQuery
	return &u
}

// RoundTrip sends a call once more if it met a kept connection that the server had just closed, as llama-server does
// after each stream. The application would not have seen that error without the proxy.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	const staleSlack = 50 * time.Millisecond // any later, the server had the request
	c := captureOf(r)
	if c == nil {
		return s.kept.RoundTrip(r)
	}
	var reused time.Time
	trace := &httptrace.ClientTrace{GotConn: func(conn httptrace.GotConnInfo) {
		if conn.Reused {
			reused = time.Now()
		}
	}}
	resp, err := s.kept.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	if err == nil || time.Since(reused) > staleSlack || c.isLost.Load() || r.Context().Err() != nil {
		return resp, err
	}
	again := *r
	again.Body = c.request.reader()
	return s.fresh.RoundTrip(&again)
}

// unanswered quotes only an error of the network or of a certificate, since others may hold what was sent.
func (s *Server) unanswered(err error) string {
	cause := "it closed the connection, or does not speak HTTP"
	if network, ok := errors.AsType[*net.OpError](err); ok {
		cause = network.Err.Error()
	} else if strings.HasPrefix(err.Error(), "tls: ") {
		cause = err.Error() + "; see --ca-cert"
	}
	return fmt.Sprintf("%s did not answer (%s)", s.target, cause)
}

func (s *Server) close() { s.kept.CloseIdleConnections() }
