//go:build !linux

package reference

import (
	"net"
	"sync/atomic"
	"time"
)

// arrivals notes when the last read returned. The server's own read delay then counts as the client's error.
type arrivals struct {
	conn    net.Conn
	arrived atomic.Pointer[time.Time] // over HTTP/2, another goroutine reads
}

func (a *arrivals) latest() time.Time { return *a.arrived.Load() }

func stamped(c net.Conn) *arrivals { return &arrivals{conn: c} }

func (a *arrivals) Read(p []byte) (int, error) {
	n, err := a.conn.Read(p)
	a.arrived.Store(new(time.Now()))
	return n, err
}
