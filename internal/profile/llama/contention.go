//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// watchCPU starts to measure the share of the threads' time in which they were ready to run and had no CPU.
// Only Linux tells; elsewhere it is 0.
func watchCPU(threads int) (lostShare func() float64) {
	began, waitedBefore, stolenBefore := time.Now(), runQueueWait(), stolenTime()
	return func() float64 {
		elapsed := time.Since(began).Seconds()
		waited := (runQueueWait() - waitedBefore).Seconds() / float64(threads)
		// A hypervisor takes time only from CPUs that are busy, and is counted for the whole machine.
		stolen := (stolenTime() - stolenBefore).Seconds() / float64(max(threads, runtime.NumCPU()/2))
		return min(1, (waited+stolen)/elapsed)
	}
}

// runQueueWait is how long this process's threads have waited for a CPU, all together.
func runQueueWait() (total time.Duration) {
	files, _ := filepath.Glob("/proc/self/task/*/schedstat")
	for _, file := range files {
		var ran, waited time.Duration
		text, _ := os.ReadFile(file) // a thread may have ended
		_, _ = fmt.Sscan(string(text), &ran, &waited)
		total += waited
	}
	return total
}

// stolenTime is the eighth figure of the first line of /proc/stat, in hundredths of a second.
func stolenTime() time.Duration {
	var name string
	var other, stolen time.Duration
	text, _ := os.ReadFile("/proc/stat")
	_, _ = fmt.Sscan(string(text), &name, &other, &other, &other, &other, &other, &other, &other, &stolen)
	return stolen * 10 * time.Millisecond
}
