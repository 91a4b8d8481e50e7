package record

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/loadtest/loadtest/pkg/client"
)

// The copies of all calls that are in flight or wait to be read stay within these bytes.
const mostHeld, mostHeldByOne = 256 << 20, 64 << 20

// capture is the copy of one call, made as it passes.
type capture struct {
	kind    *client.RequestKind
	header  http.Header
	start   time.Time
	request requestCopy
	// reply is nil unless the server's status was 200.
	reply *replyCopy
	// isOver says that the server refused the call, or ended its reply.
	isOver bool
	// isCancelled says that the application hung up before that.
	isCancelled bool

	// room is the bytes that all copies together may still take, and held is this one's.
	room *atomic.Int64
	held atomic.Int64
	// isLost says that there was no room.
	isLost atomic.Bool
}

type captureKey struct{}

func captureOf(r *http.Request) *capture {
	c, _ := r.Context().Value(captureKey{}).(*capture)
	return c
}

// hold reports whether so many more bytes may be kept.
func (c *capture) hold(bytes int) bool {
	if c.isLost.Load() {
		return false
	}
	own, left := c.held.Add(int64(bytes)), c.room.Add(-int64(bytes))
	if own > mostHeldByOne || left < 0 {
		c.release(int64(bytes))
		c.isLost.Store(true)
	}
	return !c.isLost.Load()
}

// take hands over what was copied, and gives back its room. The call must have ended. ok is false if some was lost.
func (c *capture) take() (request []byte, reply client.Overheard, ok bool) {
	if c.reply != nil {
		reply = c.reply.result()
	}
	c.request.mu.Lock() // a server may have answered before it had read all
	defer c.request.mu.Unlock()
	ok = !c.isLost.Swap(true)
	c.release(c.held.Load())
	return c.request.data, reply, ok
}

func (c *capture) release(bytes int64) {
	c.held.Add(-bytes)
	c.room.Add(bytes)
}

// requestCopy keeps a body as it is forwarded. It can be read again from its start, even before it has all come.
type requestCopy struct {
	*capture
	mu      sync.Mutex
	source  io.Reader
	length  int64 // as declared
	data    []byte
	isWhole bool
}

type requestReader struct {
	*requestCopy
	at int
}

func (r *requestCopy) reader() io.ReadCloser { return io.NopCloser(&requestReader{requestCopy: r}) }

func (r *requestReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.at < len(r.data):
		n = copy(p, r.data[r.at:])
	case r.isWhole:
		err = io.EOF
	default:
		n, err = r.source.Read(p)
		r.keep(p[:n])
		r.isWhole = err == io.EOF
	}
	r.at += n
	return n, err
}

func (r *requestCopy) keep(data []byte) {
	const mostUnread = 4 << 20 // a declared length is trusted only so far
	if r.data == nil && r.hold(int(min(max(r.length, 0), mostUnread))) {
		r.data = make([]byte, 0, min(max(r.length, 0), mostUnread))
	}
	if before := cap(r.data); !r.isLost.Load() {
		r.data = append(r.data, data...)
		r.hold(cap(r.data) - before)
	}
}

// replyCopy keeps a reply as it is forwarded, until that has been parsed.
type replyCopy struct {
	*capture
	io.ReadCloser
	header   http.Header
	isStream bool
	// end is when the latest bytes came.
	end time.Time

	mu      sync.Mutex
	pieces  net.Buffers
	isEnded bool
	// These are nil until a parser runs beside the stream.
	more   chan struct{}
	parsed chan client.Overheard
}

const pieceBytes = 8 << 10

// watch has a good reply copied as the proxy reads it.
func (c *capture) watch(resp *http.Response) {
	if resp.StatusCode != http.StatusOK {
		c.isOver = true
		return
	}
	form := resp.Header.Get("Content-Type")
	r := &replyCopy{
		capture: c, ReadCloser: resp.Body, header: resp.Header, end: time.Now(),
		isStream: strings.Contains(form, "event-stream") || strings.Contains(form, "ndjson"),
	}
	c.reply, resp.Body = r, r
}

func (r *replyCopy) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.isOver = err == io.EOF
	if n == 0 {
		return n, err
	}
	r.end = time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	last, size := len(r.pieces)-1, max(n, pieceBytes)
	switch {
	case last >= 0 && len(r.pieces[last])+n <= cap(r.pieces[last]):
		r.pieces[last] = append(r.pieces[last], p[:n]...)
	case r.hold(size):
		r.pieces = append(r.pieces, append(make([]byte, 0, size), p[:n]...))
		if last >= 0 && r.isStream { // a long stream is not held whole, nor is its parser woken for each chunk
			r.wake()
		}
	default:
		r.drop()
	}
	return n, err
}

// drop frees at once what a lost reply holds, so that other calls have room.
func (r *replyCopy) drop() {
	for _, piece := range r.pieces {
		r.release(int64(cap(piece)))
	}
	r.pieces = nil
}

// wake starts a parser beside the stream, or tells that of more.
func (r *replyCopy) wake() {
	if r.parsed == nil {
		r.more, r.parsed = make(chan struct{}, 1), make(chan client.Overheard, 1)
		go func() { r.parsed <- r.parse() }()
	}
	select {
	case r.more <- struct{}{}:
	default:
	}
}

func (r *replyCopy) parse() client.Overheard {
	body := &replyReader{replyCopy: r}
	reply := r.kind.Overhear(r.header, decompressed(r.header, body))
	_, _ = io.Copy(io.Discard, body) // what follows an error must not pile up
	return reply
}

// result parses what is left. Nothing more must be forwarded.
func (r *replyCopy) result() client.Overheard {
	r.mu.Lock()
	r.isEnded = true
	r.mu.Unlock()
	if r.parsed == nil {
		return r.parse()
	}
	r.wake()
	return <-r.parsed
}

// replyReader is the parser's end of the copy.
type replyReader struct {
	*replyCopy
	piece []byte
}

func (r *replyReader) Read(p []byte) (int, error) {
	for len(r.piece) == 0 {
		r.mu.Lock()
		isEnded := r.isEnded
		if len(r.pieces) > 1 || len(r.pieces) == 1 && isEnded { // until then the last is still being filled
			r.piece, r.pieces[0], r.pieces = r.pieces[0], nil, r.pieces[1:]
		}
		r.mu.Unlock()
		switch {
		case len(r.piece) > 0:
			r.release(int64(cap(r.piece)))
		case isEnded:
			return 0, io.EOF
		default:
			<-r.more
		}
	}
	n := copy(p, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

// decompressed undoes a body's Content-Encoding. If it cannot, what it returns will not parse.
func decompressed(header http.Header, body io.Reader) io.Reader {
	var plain io.Reader
	var err error
	switch strings.ToLower(header.Get("Content-Encoding")) {
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(body)
	case "deflate":
		plain, err = zlib.NewReader(body)
	case "br":
		plain = brotli.NewReader(body)
	case "zstd":
		plain, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(mostHeldByOne))
	default:
		return body
	}
	if err != nil {
		return http.NoBody
	}
	return io.LimitReader(plain, mostHeldByOne)
}
