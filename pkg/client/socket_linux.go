//go:build linux && (amd64 || arm64)

package client

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// socket reads with recvmsg, to learn when the kernel received the bytes. A
// client that shares its cores with the server is often scheduled late, and
// that delay would otherwise be booked as the server's.
type socket struct {
	net.Conn
	raw     syscall.RawConn
	arrived atomic.Int64 // wall-clock nanoseconds of the newest segment read

	// One read's state lives here so that reading allocates nothing.
	receive func(fd uintptr) bool
	msg     syscall.Msghdr
	iov     syscall.Iovec
	control struct {
		header syscall.Cmsghdr
		stamp  syscall.Timespec
	}
	n     int
	errno syscall.Errno
}

// stampArrivals wraps a TCP connection. Any other comes back as it is, with a nil socket.
func stampArrivals(c net.Conn) (net.Conn, *socket) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c, nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c, nil
	}
	// If the option is refused there are no stamps, and the plain clock is used.
	_ = raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
	})
	s := &socket{Conn: c, raw: raw}
	s.msg.Iov, s.msg.Iovlen = &s.iov, 1
	s.msg.Control = (*byte)(unsafe.Pointer(&s.control))
	s.receive = s.recvmsg
	return s, s
}

func (s *socket) recvmsg(fd uintptr) (done bool) {
	for {
		s.msg.SetControllen(int(unsafe.Sizeof(s.control)))
		// The socket never blocks, so the scheduler need not be told of the call.
		n, _, errno := syscall.RawSyscall(syscall.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&s.msg)), 0)
		if errno != syscall.EINTR {
			s.n, s.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.iov.Base = &p[0]
	s.iov.SetLen(len(p))
	err := s.raw.Read(s.receive)
	s.iov.Base = nil
	switch {
	case err != nil:
		return 0, err
	case s.errno != 0:
		return 0, os.NewSyscallError("recvmsg", s.errno)
	case s.n == 0:
		return 0, io.EOF
	}
	var stamp int64
	if s.msg.Controllen > 0 && s.control.header.Type == syscall.SCM_TIMESTAMPNS {
		stamp = s.control.stamp.Nano()
	}
	s.arrived.Store(stamp)
	return s.n, nil
}

// age is how long before now the newest bytes read had arrived; zero if unknown.
func (s *socket) age(now time.Time) time.Duration {
	if s == nil {
		return 0
	}
	stamp := s.arrived.Load()
	if stamp == 0 {
		return 0
	}
	return time.Duration(now.UnixNano() - stamp)
}
