//go:build unix

package runner

import (
	"math"
	"syscall"
)

// OpenFileLimit is how many files this process may open. The Go runtime has already raised it as far as it may.
func OpenFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
