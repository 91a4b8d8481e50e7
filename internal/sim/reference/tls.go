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

// stampedConn is a connection that knows when its latest bytes arrived, and tells when it writes.
type stampedConn struct {
	net.Conn
	in    *arrivals
	wrote chan time.Time
}

func (c stampedConn) Write(p []byte) (int, error) {
	select {
	case c.wrote <- time.Now():
	default:
	}
	return c.Conn.Write(p)
}

func (c stampedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

type stampedListener struct{ net.Listener }

func (l stampedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return stampedConn{c, stamped(c), make(chan time.Time, 1)}, nil
}

type connKey struct{}

// sendFlushed leaves the framing to net/http. A chunk is timed when it reaches the socket,
// since HTTP/2 hands it through two more goroutines, and their delay is not the client's error.
func sendFlushed(ctx context.Context, w http.ResponseWriter, c stampedConn) sender {
	control := http.NewResponseController(w)
	return func(chunk []byte) (time.Time, error) {
		select {
		case <-c.wrote: // of something earlier
		default:
		}
		_, _ = w.Write(chunk) // Flush has the same error
		if err := control.Flush(); err != nil {
			return time.Time{}, err
		}
		select {
		case at := <-c.wrote:
			return at, nil
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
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
	routes.HandleFunc("/truth", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(s.takeTruth())
	})
	routes.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, largestRequest))
		w.Header().Set("Content-Type", "text/event-stream")
		c := r.Context().Value(connKey{}).(stampedConn)
		arrived := c.in.latest()
		// The head goes now, or its write would pass for the first token's.
		_ = http.NewResponseController(w).Flush()
		// An error means that the client has gone.
		_ = s.generate(sendFlushed(r.Context(), w, c), framing{event: unframed}, body, arrived, true)
	})
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	return server.ServeTLS(stampedListener{l}, "", "")
}
