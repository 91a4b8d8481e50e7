//go:build !linux || !(amd64 || arm64)

package client

import (
	"net"
	"time"
)

// socket is never made here: net/http does the reading, and a chunk arrives when it is read.
type socket struct{ net.Conn }

func adopt(c net.Conn) (net.Conn, *socket, error) { return c, nil, nil }

func (*socket) age(time.Time) time.Duration { return 0 }
func (*socket) replied()                    {}

func readDelay() time.Duration { return 0 }

func newDirect(*socket) exchanger { return nil }

const hasSockets = false
