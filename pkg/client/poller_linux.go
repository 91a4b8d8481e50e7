//go:build linux && (amd64 || arm64)

package client

import (
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// poller reads many sockets from one goroutine, with one recvmsg for each that is ready.
//
// With many slow streams it looks only once a tick, and so wakes up far less often than chunks arrive.
// Otherwise it waits for the next arrival. It lives for as long as it has sockets.
type poller struct {
	epoll int
	ticks tickPolicy
	// behind is the longest that a chunk of the last round can have waited for its turn, if rounds take a tick or more.
	behind atomic.Int64

	// These are guarded by the lock of pollers.
	sockets []*socket // by descriptor, which is quicker to look up than a map
	count   int
	// waiter is a copy of epoll that Go's own poller watches.
	// It is closed between ticks, or each arrival would wake that one.
	waiter *os.File
}

const (
	mostPollers   = 8
	eventsPerPoll = 8 << 10
	readsPerTurn  = 32
	largestRead   = 64 << 10
)

// pollers share the sockets out, so that a machine with many cores is not held to one.
var pollers struct {
	sync.Mutex
	all [mostPollers]*poller
}

func pollerIndex(s *socket) int { return s.fd % min(max(runtime.GOMAXPROCS(0)/2, 1), len(pollers.all)) }

func watch(s *socket) error {
	pollers.Lock()
	defer pollers.Unlock()
	place := &pollers.all[pollerIndex(s)]
	p := *place
	if p == nil {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("epoll_create1", err)
		}
		p = &poller{epoll: epoll}
		defer func() { go p.run() }()
	}
	wanted := unix.EpollEvent{Events: s.watched, Fd: int32(s.fd)}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, s.fd, &wanted); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	for len(p.sockets) <= s.fd {
		p.sockets = append(p.sockets, nil)
	}
	p.sockets[s.fd] = s
	p.count++
	*place, s.poller = p, p
	return nil
}

// forget ends a poller with its last socket.
func forget(s *socket) {
	pollers.Lock()
	defer pollers.Unlock()
	p := s.poller
	p.sockets[s.fd] = nil
	p.count--
	if p.count > 0 {
		return
	}
	for i := range pollers.all {
		if pollers.all[i] == p {
			pollers.all[i] = nil
		}
	}
	if p.waiter != nil {
		_ = p.waiter.SetReadDeadline(time.Now())
	}
}

// change sets what a socket is watched for.
// One that is watched for nothing is taken out, or its errors would still be told.
func (p *poller) change(fd int, from, to uint32) {
	op := unix.EPOLL_CTL_MOD
	if from == 0 {
		op = unix.EPOLL_CTL_ADD
	} else if to == 0 {
		op = unix.EPOLL_CTL_DEL
	}
	if from != to {
		// If it fails, the request times out.
		_ = unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: to, Fd: int32(fd)})
	}
}

// setWaiter opens or closes it. The result is nil if it is closed, or if there is no descriptor left for it.
func (p *poller) setWaiter(open bool) (raw syscall.RawConn) {
	pollers.Lock()
	defer pollers.Unlock()
	if p.waiter != nil {
		_ = p.waiter.Close()
		p.waiter = nil
	}
	if !open || p.count == 0 {
		return nil
	}
	if fd, err := unix.FcntlInt(uintptr(p.epoll), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		_ = unix.SetNonblock(fd, true) // which is what makes Go watch it
		p.waiter = os.NewFile(uintptr(fd), "epoll")
		raw, _ = p.waiter.SyscallConn()
	}
	return raw
}

func (p *poller) run() {
	timer := clock.NewTimer()
	defer func() {
		timer.Close()
		p.setWaiter(false)
		_ = unix.Close(p.epoll)
	}()
	events := make([]unix.EpollEvent, eventsPerPoll)
	var waiter syscall.RawConn
	in, n := newReceiver(), 0
	poll := func(uintptr) (found bool) {
		count, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll),
			uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		n = 0
		if errno == 0 {
			n = int(count)
		}
		return n > 0 || errno != 0
	}
	// A chunk that just misses a poll waits for the next one, and then for its turn in that round.
	var betweenPolls time.Duration
	for began := time.Now(); ; {
		now := time.Now()
		waits := !p.ticks.mayTick(now)
		if waits != (waiter != nil) {
			waiter = p.setWaiter(waits)
		}
		took := now.Sub(began)
		if took < tick {
			took = 0
		}
		p.behind.Store(int64(betweenPolls + took))
		switch {
		case took > 0:
			// Go looks at its own descriptors only when nothing can run, and a new connection waits for that.
			timer.Sleep(time.Nanosecond)
			poll(0)
		case in.filled:
			runtime.Gosched()
			poll(0)
		case waiter == nil || waiter.Read(poll) != nil:
			timer.Sleep(tick)
			poll(0)
		}
		betweenPolls = 0
		if took > 0 {
			betweenPolls = time.Since(began)
		}
		began, in.filled = time.Now(), false
		if !p.readAll(events[:n], in) {
			return
		}
	}
}

// readAll makes one read of each ready socket. It reports whether the poller has any sockets left.
func (p *poller) readAll(events []unix.EpollEvent, in *receiver) (inUse bool) {
	// It gives way after each small batch, so that a request that falls due is not kept waiting.
	var sockets [readsPerTurn]*socket
	for ; ; runtime.Gosched() {
		batch := events[:min(len(events), len(sockets))]
		pollers.Lock()
		inUse = p.count > 0
		for i, e := range batch {
			sockets[i] = p.sockets[e.Fd]
		}
		pollers.Unlock()
		for i, e := range batch {
			s := sockets[i]
			if s != nil { // it may have been closed just now
				s.ready(e.Events, in)
			}
		}
		events = events[len(batch):]
		if len(events) == 0 {
			return inUse
		}
	}
}

func readDelay() (longest time.Duration) {
	pollers.Lock()
	defer pollers.Unlock()
	for _, p := range pollers.all {
		if p != nil {
			longest = max(longest, time.Duration(p.behind.Load()))
		}
	}
	return longest
}

// receiver is the memory for one read, and for the time that the kernel gives with it.
type receiver struct {
	msg     unix.Msghdr
	iov     unix.Iovec
	control struct {
		header unix.Cmsghdr
		stamp  unix.Timespec
	}
	buffer []byte
	// filled says that a read took the whole buffer, and so may have left more.
	filled bool
}

func newReceiver() *receiver {
	r := &receiver{buffer: make([]byte, largestRead)}
	r.iov.Base = &r.buffer[0]
	r.iov.SetLen(len(r.buffer))
	r.msg.Iov, r.msg.Iovlen, r.msg.Control = &r.iov, 1, (*byte)(unsafe.Pointer(&r.control))
	return r
}

// receive returns neither data nor an error if there was nothing after all.
func (r *receiver) receive(fd int) (data []byte, stamp int64, err error) {
	r.msg.SetControllen(int(unsafe.Sizeof(r.control)))
	n, _, errno := syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&r.msg)), 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return nil, 0, nil
	case errno != 0:
		return nil, 0, os.NewSyscallError("recvmsg", errno)
	case n == 0:
		return nil, 0, io.EOF
	case r.msg.Controllen > 0 && r.control.header.Type == unix.SCM_TIMESTAMPNS:
		stamp = r.control.stamp.Nano()
	}
	r.filled = r.filled || int(n) == len(r.buffer)
	return r.buffer[:n], stamp, nil
}
