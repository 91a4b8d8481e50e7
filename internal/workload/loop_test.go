package workload

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/workload/session"
)

func TestOneUserPlaysAllThePartsOfASession(t *testing.T) {
	part := func(number int, start time.Duration, continues bool, requests ...session.Request) *traceSession {
		s := session.Session{Number: number, Start: start, Continues: continues, Requests: requests}
		return &traceSession{Session: s}
	}
	first, second := session.Request{Took: time.Second}, session.Request{After: []int{0}, Took: time.Second}
	w := &Workload{Trace: new(Trace), kept: &keptSessions{err: io.EOF, sessions: []*traceSession{
		part(1, 0, true, first, second, second),
		part(2, time.Second, false, first),
		part(1, 5*time.Second, false, first, second),
	}}}
	sessions, err := w.openSessions()
	require.NoError(t, err)
	p := &loopPlayer{Workload: w, sessionStream: sessions}

	whole, err := p.next()
	require.NoError(t, err)
	require.Len(t, whole.Requests, 5)
	assert.Equal(t, session.Request{After: []int{1, 2}, Pause: 3 * time.Second, Took: time.Second}, whole.Requests[3])
	assert.Equal(t, []int{3}, whole.Requests[4].After)
	for _, want := range [][2]int{{2, 0}, {1, 1}} {
		next, err := p.next()
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{next.Number, next.copy})
	}
}
