//go:build !linux || !(amd64 || arm64)

package client

import (
	"net"
	"time"
)

// socket does nothing here: a chunk arrives when it is read.
type socket struct{}

func stampArrivals(c net.Conn) (net.Conn, *socket) { return c, nil }

func (*socket) age(time.Time) time.Duration { return 0 }
