//go:build !linux

package reference

import (
	"net"
	"time"
)

// arrivals notes when the last read returned. The server's own read delay then counts as the client's error.
type arrivals struct {
	conn    net.Conn
	arrived time.Time
}

func stamped(c net.Conn) *arrivals { return &arrivals{conn: c} }

func (a *arrivals) Read(p []byte) (int, error) {
	n, err := a.conn.Read(p)
	a.arrived = time.Now()
	return n, err
}
