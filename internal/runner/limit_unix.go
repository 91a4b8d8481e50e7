//go:build unix

package runner

import (
	"math"
	"syscall"
)

// openFileLimit is the limit in force, which the Go runtime has already raised as far as it may.
func openFileLimit() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // signed on some systems
}
