//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

// readSpeed is the bytes per second at which so many threads scan more memory than most caches hold, at best.
func readSpeed(threads int) (best float64) {
	memory := bytes.Repeat([]byte{1}, 256<<20) // written, since untouched pages are all the same page
	for range 5 {
		var readers sync.WaitGroup
		began := time.Now()
		for share := range slices.Chunk(memory, len(memory)/threads+1) {
			readers.Go(func() { _ = bytes.IndexByte(share, 0) })
		}
		readers.Wait()
		best = max(best, float64(len(memory))/time.Since(began).Seconds())
	}
	return best
}
