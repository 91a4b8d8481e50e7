//go:build linux && (amd64 || arm64)

package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"sync"
)

const hasSockets = true

// direct speaks plain HTTP/1.1 on a socket, with no goroutines of its own.
//
// net/http writes the request and parses the reply's head. Only a stream's chunks take a shorter way:
// they are parsed on the poller's goroutine, so that the request's own sleeps from its first token to its last.
type direct struct {
	socket *socket
	// spent says that it cannot take another request.
	spent bool
}

func newDirect(s *socket) exchanger { return &direct{socket: s} }

func (d *direct) Close() error { return d.socket.Close() }

func (d *direct) Available() int {
	if d.spent || !d.socket.quiet() {
		return 0
	}
	return 1
}

// A connection needs these only for a moment, so they are shared.
var (
	requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	headReaders    = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 512) }}
)

func (d *direct) RoundTrip(req *http.Request) (*http.Response, error) {
	const largestHead = 1 << 20
	d.spent = true // until the reply has been read to its end
	b := &directBody{
		direct: d, limit: io.LimitedReader{R: d.socket, N: largestHead}, reader: headReaders.Get().(*bufio.Reader),
	}
	b.reader.Reset(&b.limit)
	b.unwatch = context.AfterFunc(req.Context(), func() { _ = d.Close() })

	// A server may refuse a request before it has read all of it, and its answer then says more than the broken write.
	sent, writeErr := d.write(req)
	var resp *http.Response
	err := writeErr
	for sent > 0 &&
		(resp == nil || resp.StatusCode < http.StatusOK && resp.StatusCode != http.StatusSwitchingProtocols) {
		resp, err = http.ReadResponse(b.reader, req)
		if err != nil {
			break
		}
	}
	if err != nil {
		_ = b.Close()
		return nil, cmp.Or(writeErr, err)
	}
	b.limit.N = math.MaxInt64
	b.plain, b.reusable = resp.Body, !resp.Close && writeErr == nil
	b.chunked = len(resp.TransferEncoding) > 0
	resp.Body = b
	return resp, nil
}

func (d *direct) write(req *http.Request) (sent int, err error) {
	buffer := requestBuffers.Get().(*bytes.Buffer)
	defer requestBuffers.Put(buffer)
	buffer.Reset()
	if err := req.Write(buffer); err != nil {
		return 0, err
	}
	return d.socket.write(buffer.Bytes(), true)
}

// directBody is read either by Read or by push.
type directBody struct {
	*direct
	limit   io.LimitedReader
	reader  *bufio.Reader
	plain   io.Reader
	unwatch func() bool

	chunked, reusable, ended bool
}

func (b *directBody) Read(p []byte) (int, error) {
	n, err := b.plain.Read(p)
	b.ended = errors.Is(err, io.EOF) && b.reader.Buffered() == 0
	return n, err
}

func (b *directBody) canPush() bool { return b.chunked }

// push gives each piece of the body to feed as it arrives. It returns io.EOF at the body's end, as Read does.
func (b *directBody) push(feed func(data []byte) error, afterRead func()) (err error) {
	var chunks dechunker
	sink := func(data []byte) (more bool) {
		rest, end := chunks.split(data, feed)
		if end == nil {
			afterRead()
			return true
		}
		err, b.ended = end, errors.Is(end, io.EOF) && len(rest) == 0
		return false
	}
	afterHead, _ := b.reader.Peek(b.reader.Buffered())
	more := sink(afterHead)
	b.releaseReader()
	if !more {
		return err
	}
	broken := b.socket.stream(sink)
	if errors.Is(broken, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if broken != nil {
		return broken
	}
	return err
}

func (b *directBody) releaseReader() {
	if b.reader != nil {
		b.reader.Reset(nil)
		headReaders.Put(b.reader)
		b.reader, b.plain = nil, nil
	}
}

// Close reads no further. A body that was not read to its end costs the connection.
func (b *directBody) Close() error {
	b.spent = !b.unwatch() || !b.reusable || !b.ended
	b.releaseReader()
	return nil
}
