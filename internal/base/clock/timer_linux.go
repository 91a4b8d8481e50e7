package clock

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Timer sleeps on a timerfd. It is for one goroutine at a time.
//
// An idle Go runtime waits in whole milliseconds, and each of its own timers also wakes its monitor thread.
// So does any system call that it is told of, which is why the one here is raw.
type Timer struct {
	file *os.File
	raw  syscall.RawConn
	spec unix.ItimerSpec
	// armed says that the timer has been set for this sleep.
	armed bool
	arm   func(fd uintptr) (done bool)

	interrupted atomic.Bool
}

// NewTimer returns nil if the system has no descriptor to spare.
func NewTimer() *Timer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	t := &Timer{file: os.NewFile(uintptr(fd), "timerfd")}
	t.raw, _ = t.file.SyscallConn() // it fails only for a nil file
	// Setting the timer clears its last expiry, so it never has to be read.
	t.arm = func(fd uintptr) bool {
		t.armed = !t.armed
		if !t.armed {
			return true
		}
		_, _, errno := syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&t.spec)), 0, 0, 0)
		return errno != 0
	}
	return t
}

// Sleep may return early: after Interrupt, or if the timer fails. A nil Timer sleeps in the usual way.
func (t *Timer) Sleep(d time.Duration) {
	if t == nil {
		time.Sleep(d)
	} else if d > 0 {
		t.spec.Value, t.armed = unix.NsecToTimespec(int64(d)), false
		_ = t.raw.Read(t.arm)
	}
}

// SleepUntil also sets one of Go's timers, since a busy runtime looks at those often, and at descriptors seldom.
func (t *Timer) SleepUntil(at time.Time) {
	d := time.Until(at)
	if d <= 0 {
		return
	}
	_ = t.file.SetReadDeadline(at)
	if !t.interrupted.Load() { // or its deadline would just have been undone
		t.Sleep(d)
	}
}

// Interrupt ends the present sleep, and all later ones. Any goroutine may call it.
func (t *Timer) Interrupt() {
	t.interrupted.Store(true)
	_ = t.file.SetReadDeadline(time.Now())
}

// Close frees the descriptor.
func (t *Timer) Close() {
	if t != nil {
		_ = t.file.Close()
	}
}
