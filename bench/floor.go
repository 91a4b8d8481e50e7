//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readFloor is the least that a client that times chunks must do. It sends the load of the closed loop, and then
// sleeps for a tick, asks which sockets are ready, and makes one recvmsg for each. It looks only for a reply's end.
func readFloor(url string) {
	body := `{"max_tokens":128,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 128) + `"}]}`
	request := fmt.Appendf(nil, "POST /v1/chat/completions HTTP/1.1\r\nHost: floor\r\nContent-Length: %d\r\n\r\n%s",
		len(body), body)
	server := netip.MustParseAddrPort(strings.TrimPrefix(url, "http://"))
	epoll := must(unix.EpollCreate1(0))
	sockets := make([]int, streams)
	for i := range sockets {
		sockets[i] = must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
		check(unix.Connect(sockets[i], &unix.SockaddrInet4{Addr: server.Addr().As4(), Port: int(server.Port())}))
		check(unix.SetsockoptInt(sockets[i], unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1))
		check(unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, sockets[i],
			&unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(sockets[i])}))
	}

	buffer, control, events := make([]byte, 64<<10), make([]byte, 64), make([]unix.EpollEvent, streams)
	iov := unix.Iovec{Base: &buffer[0]}
	iov.SetLen(len(buffer))
	msg := unix.Msghdr{Iov: &iov, Iovlen: 1, Control: &control[0]}
	tick := unix.NsecToTimespec(int64(time.Millisecond))
	start := time.Now()
	// Raw calls keep Go's scheduler out of it. One that a signal cuts short only makes a tick shorter.
	for started, sent, ended := 0, 0, 0; ended < closedRequests; {
		for ; started < streams && time.Since(start) >= time.Duration(started)*time.Millisecond; started++ {
			must(unix.Write(sockets[started], request))
			sent++
		}
		_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&tick)), 0, 0)
		ready, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
			uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		for i := 0; errno == 0 && i < int(ready); i++ {
			msg.SetControllen(len(control))
			n, _, errno := syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(events[i].Fd), uintptr(unsafe.Pointer(&msg)),
				unix.MSG_DONTWAIT)
			if errno != 0 || n == 0 {
				check(fmt.Errorf("the floor's connection broke: %w", errno))
			}
			if !bytes.HasSuffix(buffer[:n], []byte("\r\n0\r\n\r\n")) {
				continue
			}
			ended++
			if sent < closedRequests {
				must(unix.Write(int(events[i].Fd), request))
				sent++
			}
		}
	}
}
