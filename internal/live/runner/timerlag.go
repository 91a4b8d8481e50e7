package runner

import (
	"time"

	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// watchStalls measures how late this process is for a timer or for a chunk, until the returned function is called.
// A client that is starved of CPU shows here, whatever the server does.
func watchStalls() (stop func() stats.Summary) {
	const period = 10 * time.Millisecond
	done, result := make(chan struct{}), make(chan stats.Summary)
	go func() {
		var late stats.Histogram
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for due := time.Now().Add(period); ; {
			select {
			case <-done:
				result <- late.Summary()
				return
			case <-ticker.C:
				reading := client.ReadDelay()
				// Each tick that a stall swallowed counts, so that the percentiles are of time.
				for now := time.Now(); due.Before(now.Add(period / 2)); due = due.Add(period) {
					late.Add(stats.Time(max(now.Sub(due), reading)))
				}
			}
		}
	}()
	return func() stats.Summary {
		close(done)
		return <-result
	}
}
