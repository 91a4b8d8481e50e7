//go:build linux && (amd64 || arm64)

package client

import (
	"bytes"
	"io"
	"net"
	"net/http/httputil"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestChunksCutAnywhereGiveTheSameBytes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var wire, want, got bytes.Buffer
		chunks := httputil.NewChunkedWriter(&wire)
		for _, data := range rapid.SliceOf(rapid.SliceOf(rapid.SampledFrom([]byte("a0\r\n;")))).Draw(t, "chunks") {
			_, _ = io.MultiWriter(chunks, &want).Write(data)
		}
		require.NoError(t, chunks.Close())
		wire.WriteString("\r\n")

		var d dechunker
		var err error
		for wire.Len() > 0 {
			require.NoError(t, err)
			_, err = d.split(wire.Next(rapid.IntRange(1, 9).Draw(t, "piece")), func(data []byte) error {
				got.Write(data)
				return nil
			})
		}
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, want.String(), got.String())
	})
}

// shareOfTicks plays five seconds of streams, each with a chunk every so many milliseconds,
// and gives the share of the last two that ticked.
func shareOfTicks(chunksInReply int, gaps map[int]int) float64 {
	var p tickPolicy
	replies := map[[2]int]*replyReads{}
	ticked := 0
	for now := range 5000 {
		for gap, streams := range gaps {
			for i := now % gap; i < streams; i += gap {
				r := replies[[2]int{gap, i}]
				if r == nil {
					r = new(replyReads)
					replies[[2]int{gap, i}] = r
				}
				r.add(int64(now)*int64(ms), &p)
				if r.reads == chunksInReply {
					r.endReply(&p)
				}
			}
		}
		if p.mayTick(time.Unix(0, 0).Add(time.Duration(now)*ms)) && now >= 3000 {
			ticked++
		}
	}
	return float64(ticked) / 2000
}

func TestATickGivesWayWhereItCouldMoveAFigure(t *testing.T) {
	t.Parallel()
	assert.Equal(t, 1.0, shareOfTicks(128, map[int]int{20: 500}))
	assert.Zero(t, shareOfTicks(128, map[int]int{20: 8}), "few streams")
	assert.Zero(t, shareOfTicks(128, map[int]int{1: 8}), "fast streams")
	assert.Zero(t, shareOfTicks(128, map[int]int{20: 500, 2: 1}), "one fast stream among many")
	assert.Zero(t, shareOfTicks(4, map[int]int{20: 500}), "short replies")
}

func TestAReaderThatFallsBehindSaysSo(t *testing.T) {
	// Not parallel: it holds up a poller, which all sockets share.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	c, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	server, err := l.Accept()
	require.NoError(t, err)
	defer func() { _ = server.Close() }()
	_, s, err := adopt(c)
	require.NoError(t, err)
	defer func() { _ = s.Close() }()

	// Each read asks for another byte and then takes long. The first may be made before the poller has the sink.
	reads, delay := 0, time.Duration(0)
	_, _ = server.Write([]byte("a"))
	require.NoError(t, s.stream(func([]byte) bool {
		reads, delay = reads+1, ReadDelay()
		_, _ = server.Write([]byte("a"))
		time.Sleep(5 * tick)
		return reads < 5
	}))
	assert.GreaterOrEqual(t, delay, 2*5*tick, "a chunk can wait for two rounds")
}
