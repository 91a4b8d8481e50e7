//go:build linux && (amd64 || arm64)

package client

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is a TCP connection that a poller reads, in place of Go's own, which would wake a thread for each chunk.
//
// The kernel says when each segment arrived, so that a late read is not booked as the server's time.
// Segments wait in a queue for Read, or go straight to a sink on the poller's goroutine.
type socket struct {
	fd            int
	poller        *poller
	local, remote net.Addr
	arrived       atomic.Int64 // wall-clock nanoseconds of the newest segment that was taken; 0 if unknown

	mu sync.Mutex
	// changed is signalled whenever a waiting call may be able to go on.
	changed sync.Cond
	sink    func(data []byte) (more bool)
	// queue holds the segments end to end. The first taken bytes and the first next segments have been read.
	queue       []byte
	segments    []segment
	taken, next int
	// readErr is what follows the queue.
	readErr error
	closed  bool
	// watched is what the poller waits for, and writeWaits says that a Write waits.
	watched                     uint32
	writeWaits                  bool
	readDeadline, writeDeadline time.Time
	reads                       replyReads
}

type segment struct {
	end   int
	stamp int64
}

// mostQueued is where reading pauses, so that a server that floods cannot fill the memory.
const mostQueued = 256 << 10

// adopt takes a TCP connection over, and closes the original. Any other comes back as it is, with a nil socket.
func adopt(c net.Conn) (net.Conn, *socket, error) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c, nil, nil
	}
	defer func() { _ = c.Close() }()
	s := &socket{local: c.LocalAddr(), remote: c.RemoteAddr(), watched: unix.EPOLLIN}
	s.changed.L = &s.mu
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if controlErr != nil || err != nil {
		return nil, nil, cmp.Or(controlErr, err)
	}
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) // without stamps, the plain clock is used
	if err := watch(s); err != nil {
		_ = unix.Close(s.fd)
		return nil, nil, err
	}
	return s, s, nil
}

// ready is called by the poller, and makes one read.
func (s *socket) ready(events uint32, in *receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if events&^unix.EPOLLIN != 0 {
		s.writeWaits = false
		s.changed.Broadcast()
	}
	if events&^unix.EPOLLOUT != 0 && s.readErr == nil {
		data, stamp, err := in.receive(s.fd)
		if len(data) > 0 {
			s.reads.add(stamp, &s.poller.ticks)
			s.deliver(data, stamp)
		} else if err != nil {
			s.readErr = err
			s.changed.Broadcast()
		}
	}
	s.updateWatch()
}

func (s *socket) deliver(data []byte, stamp int64) {
	if s.sink == nil {
		s.queue = append(s.queue, data...)
		s.segments = append(s.segments, segment{len(s.queue), stamp})
		s.changed.Broadcast()
		return
	}
	s.arrived.Store(stamp)
	if !s.sink(data) {
		s.sink = nil
		s.changed.Broadcast()
	}
}

// updateWatch stops the poller from being told, again and again, of what nobody waits for.
func (s *socket) updateWatch() {
	var events uint32
	if s.readErr == nil && len(s.queue) < mostQueued {
		events |= unix.EPOLLIN
	}
	if s.writeWaits {
		events |= unix.EPOLLOUT
	}
	if events != s.watched {
		s.poller.change(s.fd, s.watched, events)
		s.watched = events
	}
}

// wait returns an error if the socket is closed or the deadline has passed. Otherwise it waits for a change.
func (s *socket) wait(deadline time.Time) error {
	switch {
	case s.closed:
		return net.ErrClosed
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	case !deadline.IsZero():
		defer time.AfterFunc(time.Until(deadline), s.wake).Stop()
	}
	s.changed.Wait()
	return nil
}

func (s *socket) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

// take removes up to so many bytes of one segment from the queue. They are good until the lock is released.
func (s *socket) take(most int) []byte {
	first := s.segments[s.next]
	data := s.queue[s.taken:min(first.end, s.taken+most)]
	s.arrived.Store(first.stamp)
	s.taken += len(data)
	if s.taken == first.end {
		s.next++
	}
	if s.next == len(s.segments) {
		const mostKept = 4 << 10
		s.queue, s.segments, s.taken, s.next = s.queue[:0], s.segments[:0], 0, 0
		if cap(s.queue) > mostKept {
			s.queue = nil
		}
		if !s.closed {
			s.updateWatch()
		}
	}
	return data
}

// Read never joins two segments, since each has a time of its own.
func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.segments) == 0 {
		if s.readErr != nil {
			return 0, s.readErr
		} else if err := s.wait(s.readDeadline); err != nil {
			return 0, err
		}
	}
	return copy(p, s.take(len(p))), nil
}

// stream gives all that arrives to the sink, until that wants no more or the connection ends.
// The sink may run on the poller's goroutine, so it must not wait, nor keep the bytes.
func (s *socket) stream(sink func(data []byte) (more bool)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.segments) > 0 {
		if !sink(s.take(mostQueued)) {
			return nil
		}
	}
	s.queue, s.segments = nil, nil // a stream may last long, and needs no queue
	defer func() { s.sink = nil }()
	for s.sink = sink; s.sink != nil; {
		if s.readErr != nil {
			return s.readErr
		} else if err := s.wait(time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

func (s *socket) Write(p []byte) (int, error) { return s.write(p, false) }

// write gives up with io.ErrShortWrite, if it is told to, once the server has answered and takes no more.
func (s *socket) write(p []byte, untilAnswered bool) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(p) {
		if s.closed {
			return written, net.ErrClosed
		}
		// The socket never blocks, so the scheduler need not be told of the call.
		n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(&p[written])),
			uintptr(len(p)-written), unix.MSG_NOSIGNAL, 0, 0)
		switch {
		case errno == 0:
			written += int(n)
		case errno == unix.EAGAIN && untilAnswered && len(s.segments) > 0:
			return written, io.ErrShortWrite
		case errno == unix.EAGAIN:
			s.writeWaits = true
			s.updateWatch()
			if err := s.wait(s.writeDeadline); err != nil {
				return written, err
			}
		case errno != unix.EINTR:
			return written, os.NewSyscallError("write", errno)
		}
	}
	return written, nil
}

// quiet reports whether it is open, and nothing has come that was not asked for.
func (s *socket) quiet() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed && s.readErr == nil && len(s.segments) == 0
}

// replied notes that a reply has ended.
func (s *socket) replied() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reads.endReply(&s.poller.ticks)
	}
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

func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	s.closed = true
	s.changed.Broadcast()
	s.poller.change(s.fd, s.watched, 0)
	forget(s)
	return unix.Close(s.fd)
}

func (s *socket) LocalAddr() net.Addr  { return s.local }
func (s *socket) RemoteAddr() net.Addr { return s.remote }

func (s *socket) SetReadDeadline(t time.Time) error  { return s.set(&s.readDeadline, t) }
func (s *socket) SetWriteDeadline(t time.Time) error { return s.set(&s.writeDeadline, t) }
func (s *socket) SetDeadline(t time.Time) error {
	return cmp.Or(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *socket) set(deadline *time.Time, t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*deadline = t
	s.changed.Broadcast()
	return nil
}
