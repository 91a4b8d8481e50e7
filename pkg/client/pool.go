package client

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// pool lends each connection to one request at a time. The pool of
// http.Transport would resend requests unseen, put many streams behind one
// HTTP/2 connection, and could not be filled before the clock starts.
type pool struct {
	transport       *http.Transport
	scheme, address string

	mu   sync.Mutex
	idle []*conn
}

type conn struct {
	*http.ClientConn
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
		t.Proxy = http.ProxyFromEnvironment
		dial = new(net.Dialer).DialContext
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		nc, err := dial(ctx, network, address)
		if err == nil {
			nc, ctx.Value(connKey{}).(*conn).socket = stampArrivals(nc)
		}
		return nc, err
	}
	return &pool{transport: t, scheme: u.Scheme, address: net.JoinHostPort(u.Hostname(), u.Port())}
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	c := new(conn)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, connKey{}, c), connectTimeout)
	defer cancel()
	var err error
	began := time.Now()
	c.ClientConn, err = p.transport.NewClientConn(ctx, p.scheme, p.address)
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
