package client

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// This file gives the same shapes of stream to every reader. Tests in virtual time reach only the portable one.

// onEveryReader runs a test on every way of reading a socket, and in virtual time.
func onEveryReader(t *testing.T, test func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload))) {
	overEachProtocol(t, test)
	synctest.Test(t, func(t *testing.T) {
		test(t, func(h http.Handler, o Options) (*Client, *Payload) {
			o.URL, o.Dial = testnet.URL, testnet.Serve(t, h)
			return open(t, o)
		})
	})
}

// timeless is all that a result says but its times.
func timeless(r Result) []any {
	s := r.Shape
	return []any{
		see(r), r.Text, r.Reasoned, r.Usage, r.Server, len(r.Gaps), slices.Collect(s.Texts()),
		s.ReasoningChunks, s.AnswerStart, s.AnswerIsTool, s.CalledTool, s.Running.Last,
	}
}

func TestEveryCaptureOnEveryReader(t *testing.T) {
	t.Parallel()
	onEveryReader(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		c, _ := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			capture := load(t, r.Header.Get("Capture"))
			w.WriteHeader(capture.status)
			const piece = 199 // so that pieces end inside events and inside characters
			for data := range slices.Chunk(capture.body, piece) {
				_, _ = w.Write(data)
				w.(http.Flusher).Flush()
			}
		}), Options{})
		for name, want := range captures {
			capture := load(t, name)
			c.kind = capture.api.Kind()
			p, err := c.Prepare(Request{MaxTokens: 256, KeepText: true, Header: http.Header{"Capture": {name}}})
			require.NoError(t, err)
			got := c.Do(t.Context(), p)
			assert.Equal(t, want, see(got), name)
			if capture.status == http.StatusOK {
				assert.Equal(t, timeless(replay(capture.api, capture.body)), timeless(got), name)
			}
		}
	})
}

const (
	roleEvent    = `"choices":[{"delta":{"role":"assistant","content":""}}]`
	textEvent    = `"choices":[{"delta":{"content":"a"}}]`
	thoughtEvent = `"choices":[{"delta":{"reasoning":"hm"}}]`
	callEventOfF = `"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]`
	finishEvent  = `"choices":[{"delta":{},"finish_reason":"stop"}]`
	lastEvent    = `"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]`
	usageEvent   = `"choices":[],"usage":{"completion_tokens":2}`
)

// timedShapes list what each write holds, and the write that must set each of the reply's times.
var timedShapes = map[string]struct {
	writes                        [][]string
	first, answer, last, finished int
}{
	"a token in each":         {[][]string{{textEvent}, {textEvent}, {textEvent}, {finishEvent}}, 0, 0, 2, 3},
	"a role first":            {[][]string{{roleEvent}, {textEvent}, {finishEvent}, {usageEvent}}, 1, 1, 1, 2},
	"reasoning first":         {[][]string{{roleEvent}, {thoughtEvent}, {textEvent}, {finishEvent}}, 1, 2, 2, 3},
	"a call":                  {[][]string{{roleEvent}, {callEventOfF}, {callEventOfF}, {finishEvent}}, 1, 1, 2, 3},
	"a burst first":           {[][]string{{roleEvent, textEvent, textEvent}, {textEvent}, {finishEvent}}, 0, 0, 1, 2},
	"all at once":             {[][]string{{roleEvent}, {textEvent, textEvent, finishEvent, usageEvent}}, 1, 1, 1, 1},
	"text with the finish":    {[][]string{{textEvent}, {lastEvent}, {usageEvent}}, 0, 0, 1, 1},
	"events without any text": {[][]string{{textEvent}, {roleEvent}, {roleEvent}, {finishEvent}}, 0, 0, 0, 3},
}

// The server makes each write once the one before has been parsed, so a busy machine cannot change the outcome.
func TestEachTimeIsThatOfItsOwnChunkOnEveryReader(t *testing.T) {
	t.Parallel()
	onEveryReader(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		for name, shape := range timedShapes {
			parsed, written := make(chan struct{}, 8), make(chan time.Time, 8)
			c, p := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				id := 0 // which makes the events differ, so that each is parsed
				for _, events := range shape.writes {
					var data bytes.Buffer
					for _, fields := range events {
						id++
						fmt.Fprintf(&data, "data: {\"id\":%d,%s}\n\n", id, fields)
					}
					time.Sleep(ms)
					written <- time.Now()
					_, _ = data.WriteTo(w)
					w.(http.Flusher).Flush()
					for range events {
						<-parsed
					}
				}
			}), Options{})
			kind := chatKind
			kind.parse = func(e *event, data []byte) error {
				parsed <- struct{}{}
				return e.openAI(data)
			}
			c.kind = &kind

			r := c.Do(t.Context(), p)
			require.Nil(t, r.Err, name)
			var got [4]int
			for write := range shape.writes {
				began := <-written
				for i, at := range []time.Time{r.First, r.FirstAnswer, r.Last, r.Shape.Finished} {
					if !at.Before(began) {
						got[i] = write
					}
				}
			}
			assert.Equal(t, [4]int{shape.first, shape.answer, shape.last, shape.finished}, got, name)
			assert.False(t, r.First.Before(r.Sent), name)
		}
	})
}
