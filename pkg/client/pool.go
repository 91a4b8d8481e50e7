package client

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
)

// pool lends each connection to one request at a time. The pool of
// http.Transport would resend requests unseen, put many streams behind one
// HTTP/2 connection, and could not be filled before the clock starts.
type pool struct {
	transport *http.Transport
	url       *url.URL
	// portable leaves the reading to net/http, as on other systems than Linux.
	portable  bool
	ownDialer bool

	mu   sync.Mutex
	idle []*conn
}

// exchanger is a connection that takes one request at a time: net/http's, or on Linux a direct one.
type exchanger interface {
	http.RoundTripper
	io.Closer
	// Available is 0 if it cannot take a request.
	Available() int
}

type conn struct {
	exchanger
	socket    *socket
	took      time.Duration // to open, which is at least a round trip
	idleSince time.Time
}

const (
	connectTimeout = 30 * time.Second
	// maxIdle is under the time after which gateways forget a connection without closing it.
	maxIdle = 50 * time.Second
)

type connKey struct{}

// proxyFor is a variable for tests, since net/http reads the environment only once.
var proxyFor = http.ProxyFromEnvironment

func newPool(u *url.URL, opts Options) *pool {
	t := &http.Transport{
		TLSClientConfig:    opts.TLS.Clone(),
		Protocols:          opts.Protocols,
		ForceAttemptHTTP2:  true,
		ReadBufferSize:     2 << 10, // many chunks, at half the memory of the default
		WriteBufferSize:    2 << 10,
		DisableCompression: true, // a compressor would hold chunks back
	}
	dial := opts.Dial
	if dial == nil {
		// NewClientConn asks about the host without its port, which NO_PROXY=host:port would not match.
		t.Proxy = func(*http.Request) (*url.URL, error) { return proxyFor(&http.Request{URL: u}) }
		dial = new(net.Dialer).DialContext
	}
	p := &pool{transport: t, url: u, portable: !hasSockets}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		nc, err := dial(ctx, network, address)
		if err == nil && !p.portable {
			nc, ctx.Value(connKey{}).(*conn).socket, err = adopt(nc)
		}
		return nc, err
	}
	p.ownDialer = opts.Dial != nil
	return p
}

// goesDirect reports whether requests are plain HTTP/1.1 to the server itself,
// for which net/http's transport adds nothing.
func (p *pool) goesDirect() bool {
	t := p.transport
	needsPunycode := strings.ContainsFunc(p.url.Host, func(r rune) bool { return r >= utf8.RuneSelf })
	if p.portable || p.ownDialer || p.url.Scheme != "http" || needsPunycode ||
		t.Protocols != nil && !t.Protocols.HTTP1() {
		return false
	}
	proxy, err := t.Proxy(&http.Request{URL: p.url})
	return proxy == nil && err == nil
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	c := new(conn)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, connKey{}, c), connectTimeout)
	defer cancel()
	var err error
	began := time.Now()
	if p.goesDirect() {
		_, err = p.transport.DialContext(ctx, "tcp", net.JoinHostPort(p.url.Hostname(), cmp.Or(p.url.Port(), "80")))
		c.exchanger = newDirect(c.socket)
	} else {
		c.exchanger, err = p.transport.NewClientConn(ctx, p.url.Scheme,
			net.JoinHostPort(p.url.Hostname(), p.url.Port()))
	}
	c.took = time.Since(began)
	return c, err
}

// take returns the most recently used connection that is still open, or nil.
func (p *pool) take() *conn {
	for {
		p.mu.Lock()
		n := len(p.idle)
		if n == 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[n-1]
		p.idle[n-1], p.idle = nil, p.idle[:n-1]
		p.mu.Unlock()
		if c.usable() {
			return c
		}
		_ = c.Close()
	}
}

func (c *conn) usable() bool { return c.Available() > 0 && time.Since(c.idleSince) < maxIdle }

func (p *pool) put(c *conn, keep bool) {
	if !keep || c.Available() == 0 {
		_ = c.Close()
		return
	}
	c.idleSince = time.Now()
	p.add(c)
}

func (p *pool) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *pool) takeAll() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle
	p.idle = nil
	return idle
}

func (p *pool) fill(ctx context.Context, n int) error {
	for _, c := range p.takeAll() {
		if !c.usable() {
			_ = c.Close()
			continue
		}
		p.add(c) // it keeps its age, since the server has seen nothing on it
		n--
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(32) // stay inside the server's accept queue
	for ; n > 0 && ctx.Err() == nil; n-- {
		g.Go(func() error {
			c, err := p.dial(ctx)
			if err != nil {
				return dialError(err)
			}
			p.put(c, true)
			return nil
		})
	}
	return g.Wait()
}

func (p *pool) closeIdle() {
	for _, c := range p.takeAll() {
		_ = c.Close()
	}
}
