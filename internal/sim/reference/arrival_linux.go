package reference

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// arrivals notes when the kernel received what was last read,
// or this server's own delay would pass for the client's error.
type arrivals struct {
	raw     syscall.RawConn
	arrived atomic.Pointer[time.Time] // over HTTP/2, another goroutine reads
}

func (a *arrivals) latest() time.Time { return *a.arrived.Load() }

func stamped(c net.Conn) *arrivals {
	raw, _ := c.(*net.TCPConn).SyscallConn() // fails only for a nil connection
	_ = raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
	})
	return &arrivals{raw: raw}
}

func (a *arrivals) Read(p []byte) (n int, err error) {
	var control [64]byte
	var size int
	waitErr := a.raw.Read(func(fd uintptr) bool {
		n, size, _, _, err = syscall.Recvmsg(int(fd), p, control[:], 0)
		return !errors.Is(err, syscall.EAGAIN)
	})
	err = cmp.Or(waitErr, err)
	if err != nil || n == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	arrived := time.Now()
	messages, _ := syscall.ParseSocketControlMessage(control[:size])
	if len(messages) == 1 {
		stamp := (*syscall.Timespec)(unsafe.Pointer(&messages[0].Data[0]))
		arrived = arrived.Add(time.Duration(stamp.Nano() - arrived.UnixNano()))
	}
	a.arrived.Store(&arrived)
	return n, nil
}
