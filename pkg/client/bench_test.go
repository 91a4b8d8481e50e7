package client

import (
	"context"
	"testing"
	"time"
)

// BenchmarkAReplyOf128Tokens feeds many streams in turn, as a poller does, so that their state is not in the cache.
func BenchmarkAReplyOf128Tokens(b *testing.B) {
	const streams, tokens = 1000, 128
	chunk, end := []byte(text(" word")), []byte(finish+done)
	payload := &Payload{maxTokens: tokens}
	all := make([]*stream, streams)
	b.ReportAllocs()
	for range max(1, b.N/streams) {
		now := time.Now()
		for i := range all {
			all[i] = newStream(&chatKind, payload)
			all[i].Sent = now
		}
		for range tokens {
			now = now.Add(20 * ms)
			for _, s := range all {
				s.now = now
				_ = s.feed(chunk)
			}
		}
		for _, s := range all {
			s.finish(context.Background(), s.feed(end))
		}
	}
}
