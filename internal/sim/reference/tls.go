package reference

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"time"
)

// This file serves the same script over TLS, with HTTP/1.1 or HTTP/2, under a certificate that nobody has signed.

// stampedConn is a connection that knows when its latest bytes arrived.
type stampedConn struct {
	net.Conn
	in *arrivals
}

func (c stampedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

type stampedListener struct{ net.Listener }

func (l stampedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return stampedConn{c, stamped(c)}, nil
}

type arrivalsKey struct{}

// flushed sends each write at once, and leaves the framing to net/http.
type flushed struct{ http.ResponseWriter }

func (f flushed) Write(p []byte) (int, error) {
	n, _ := f.ResponseWriter.Write(p) // Flush has the same error
	return n, http.NewResponseController(f.ResponseWriter).Flush()
}

func (s *server) serveTLS(l net.Listener) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, models) })
	routes.HandleFunc("/truth", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(s.takeTruth()) })
	routes.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, 64<<20))
		w.Header().Set("Content-Type", "text/event-stream")
		_ = s.generate(flushed{w}, framing{event: unframed}, body, r.Context().Value(arrivalsKey{}).(*arrivals).latest(), true) // the client has gone
	})
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, arrivalsKey{}, c.(*tls.Conn).NetConn().(stampedConn).in)
		},
	}
	return server.ServeTLS(stampedListener{l}, "", "")
}
