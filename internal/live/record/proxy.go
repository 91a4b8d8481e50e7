package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/pkg/client"
)

// Options configure [Serve].
type Options struct {
	Server *Server
	Out    *disk.Journal
	// NoTokenize keeps the server's tokenizer from being asked about calls that have no usage.
	NoTokenize bool
	// Warn is told at once of each kind of trouble, the first time.
	Warn func(string)
}

// grace is how long the calls in flight may go on once the proxy is told to stop.
const grace = 5 * time.Second

// Serve forwards until the context ends, and then closes the recording. The summary holds even if there is an error.
func Serve(ctx context.Context, l net.Listener, o Options) (Summary, error) {
	p := newProxy(o)
	server := &http.Server{Handler: p, ErrorLog: p.forward.ErrorLog, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	broke := make(chan error, 1)
	go func() { broke <- server.Serve(l) }()
	var err error
	select {
	case err = <-broke:
	case <-ctx.Done():
	}
	waiting, stop := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer stop()
	slow := time.AfterFunc(grace/10, func() { o.Warn(fmt.Sprintf("Calls are in flight. Wait up to %v.", grace)) })
	if server.Shutdown(waiting) != nil {
		_ = server.Close()
	}
	slow.Stop()
	p.open.Lock() // for good
	summary, unwritten := p.recorder.close()
	o.Server.close()
	return summary, errors.Join(err, unwritten)
}

type proxy struct {
	server   *Server
	forward  httputil.ReverseProxy
	recorder *recorder
	// open is held for reading by each call that is to be recorded.
	open sync.RWMutex
}

func newProxy(o Options) *proxy {
	p := &proxy{server: o.Server, recorder: newRecorder(o)}
	var unanswered sync.Once
	p.forward = httputil.ReverseProxy{
		Rewrite: p.rewrite, Transport: o.Server, FlushInterval: -1, BufferPool: new(buffers),
		ErrorLog: log.New(io.Discard, "", 0), // its lines may quote a request
		ModifyResponse: func(resp *http.Response) error {
			if c := captureOf(resp.Request); c != nil {
				c.watch(resp)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() != nil {
				panic(http.ErrAbortHandler) // the application has left
			}
			text := o.Server.unanswered(err)
			unanswered.Do(func() { o.Warn(fmt.Sprintf("%s, so calls get 502. Check --url.", text)) })
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadGateway)
			failure := map[string]any{"message": "loadtest record: " + text}
			_ = json.NewEncoder(w).Encode(map[string]any{"error": failure})
		},
	}
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		http.Error(w, "loadtest record opens no tunnels; use it as the base URL", http.StatusMethodNotAllowed)
		return
	}
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // or Go adds those that the server left out
	if kind := kindOf(r); kind != nil && p.open.TryRLock() {
		defer p.open.RUnlock()
		c := p.recorder.capture(kind, r)
		defer func() { // also when a broken stream aborts the handler
			c.isCancelled = !c.isOver && r.Context().Err() != nil
			p.recorder.add(c)
		}()
		r = r.WithContext(context.WithValue(r.Context(), captureKey{}, c))
		r.Body = c.request.reader()
	}
	p.forward.ServeHTTP(w, r)
}

// kindOf is nil for a request that is no call of a model.
func kindOf(r *http.Request) *client.RequestKind {
	path := strings.TrimRight(r.URL.Path, "/")
	for _, kind := range kinds {
		if _, _, isRoute := kind.CutPath(path); isRoute && r.Method == http.MethodPost {
			return kind
		}
	}
	return nil
}

// kinds are those that are recorded. Calls with audio only pass through, since a trace cannot replay them.
var kinds = slices.DeleteFunc(client.RequestKinds(), (*client.RequestKind).HasAudio)

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Host = p.server.urlOf(r.In.URL), ""
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, sent := r.In.Header[name]; sent { // Go has taken it out
			r.Out.Header[name] = values
		}
	}
}

// buffers are those through which replies pass. A stream holds one for as long as it lasts.
type buffers struct{ pool sync.Pool }

const bufferBytes = 16 << 10

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return kept[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
