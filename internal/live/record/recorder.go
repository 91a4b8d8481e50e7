package record

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// recorder turns the copies of calls into lines, one at a time and in the order in which they ended.
type recorder struct {
	out   *disk.Journal
	warn  func(string)
	began time.Time
	room  atomic.Int64
	ended chan *capture
	busy  sync.WaitGroup

	dropped                atomic.Int64
	fellBehind, cannotSave sync.Once

	// The rest belongs to the goroutine that writes.
	linker  *session.Linker
	counter *counter
	// stored has the conversations that the server keeps, by the names under which a request can go on from them.
	stored  *session.Recent[string, conversation]
	summary Summary
	flushed time.Time
}

// conversation is one whose history the server keeps, so that its requests hold only what is new.
type conversation struct {
	name   string
	tokens int
}

func newRecorder(o Options) *recorder {
	const mostWaiting, mostStored = 1 << 14, 1 << 15
	r := &recorder{
		out: o.Out, warn: o.Warn, began: time.Now(), ended: make(chan *capture, mostWaiting),
		linker: session.NewLinker(), counter: newCounter(o),
		stored: session.NewRecent[string, conversation](mostStored),
	}
	r.room.Store(mostHeld)
	r.busy.Go(func() {
		_, _ = io.WriteString(r.out, session.Header) // a journal fails only when it is flushed
		r.flush()
		for c := range r.ended {
			r.record(c)
			if len(r.ended) == 0 || time.Since(r.flushed) > longestUnflushed {
				r.flush()
			}
		}
	})
	return r
}

func (r *recorder) capture(kind *client.RequestKind, request *http.Request) *capture {
	c := &capture{kind: kind, header: request.Header, start: time.Now(), room: &r.room}
	c.request.capture, c.request.source, c.request.length = c, request.Body, request.ContentLength
	return c
}

// add takes a call that has ended. It never waits.
func (r *recorder) add(c *capture) {
	select {
	case r.ended <- c:
	default:
		r.busy.Go(func() {
			c.take()
			r.drop()
		})
	}
}

func (r *recorder) drop() {
	r.dropped.Add(1)
	r.fellBehind.Do(func() {
		r.warn("A call is left out, though forwarded: too large, or we fell behind. Check CPU and disk.")
	})
}

func (r *recorder) record(c *capture) {
	defer func() {
		if recover() != nil { // a fault in reading one call must not end the application's traffic
			r.summary.Unreadable++
		}
	}()
	data, reply, ok := c.take()
	isCut := reply.Err != nil && c.isCancelled && reply.Err.Kind != client.KindErrorEvent
	switch {
	case !ok:
		r.drop()
		return
	case c.isCancelled && (c.reply == nil || isCut && reply.Chunks == 0):
		r.summary.Unanswered++
		return
	case c.reply == nil || reply.Err != nil && !isCut:
		r.summary.Failed++
		return
	}
	if c.header.Get("Content-Encoding") != "" {
		data, _ = io.ReadAll(decompressed(c.header, bytes.NewReader(data))) // if it is cut short, it is no JSON
	}
	var body rows.Row
	if data = bytes.TrimSpace(data); len(data) > 0 && data[0] == '{' {
		body, ok = rows.FromJSON(data).Object()
	}
	messages := promptOf(body)
	if !ok || len(messages) == 0 && reply.Usage.Prompt == nil {
		r.summary.Unreadable++
		return
	}
	if isCut {
		r.summary.Cancelled++
	}
	r.link(exchange{c, body, messages, reply})
}

// exchange is a call that has been read.
type exchange struct {
	*capture
	body     rows.Row
	messages []session.Message
	answer   client.Overheard
}

// field is blank if the body has none of the keys.
func (e exchange) field(keys ...string) rows.Field {
	f, _ := e.body.Get(keys...)
	return f
}

func (r *recorder) link(e exchange) {
	call := session.Call{Start: e.start.Sub(r.began), End: e.reply.end.Sub(r.began), Session: sessionIn(e.header)}
	name := e.field("conversation").String()
	earlier := r.stored.Get(cmp.Or(e.field("previousresponseid").String(), name))
	var isEstimate bool
	call.Prompt, call.Output, isEstimate = r.counter.count(e, earlier.tokens)
	if earlier.name == "" && len(e.messages) > 0 { // otherwise the lengths show what it goes on from
		call.SetPrompt(e.messages)
	}
	call.Cached = *cmp.Or(e.answer.Usage.Cached, new(0))
	call.SetReply(replyOf(e.answer))
	if e.answer.ID != "" {
		call.Trace = cmp.Or(earlier.name, e.answer.ID)
		call.Agent = call.Trace
		for _, key := range []string{e.answer.ID, name} {
			if key != "" {
				r.stored.Put(key, conversation{call.Trace, call.Prompt + call.Output})
			}
		}
	}
	step := r.linker.Add(call)
	_, _ = r.out.Write(step.AppendLine(nil))
	step.IsEstimate = isEstimate
	r.summary.Add(step)
}

// sessionIn reads X-Session-ID, and the headers of agents and gateways that end alike.
func sessionIn(header http.Header) (id string) {
	for name, values := range header {
		name = strings.ToLower(name)
		if strings.HasSuffix(name, "session-id") || strings.HasSuffix(name, "session_id") {
			id = max(id, values[0]) // of several, always the same
		}
	}
	return id
}

const longestUnflushed = 100 * time.Millisecond

// flush hands the lines to the system, where they outlive this process.
func (r *recorder) flush() {
	r.flushed = time.Now()
	if err := r.out.Flush(); err != nil {
		r.cannotSave.Do(func() {
			r.warn(fmt.Sprintf("Cannot write %v. Lines wait in memory. Make room.", err))
		})
	}
}

// close waits for the calls that have been added, which must be all.
func (r *recorder) close() (Summary, error) {
	close(r.ended)
	r.busy.Wait()
	r.summary.Sessions, r.summary.Dropped = r.linker.Sessions(), int(r.dropped.Load())
	return r.summary, r.out.Close()
}
