// Package testnet serves HTTP without sockets, which would stop the virtual time of testing/synctest.
package testnet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
)

// URL names a server that only the dialer from [Serve] can reach.
const URL = "http://server.invalid"

// Serve runs a handler until the test ends, and returns the dialer that reaches it.
func Serve(t testing.TB, h http.Handler) func(ctx context.Context, network, address string) (net.Conn, error) {
	l := &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() {
		_ = l.Close()
		_ = server.Close()
	})
	return func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case l.conns <- far:
			return near, nil
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
