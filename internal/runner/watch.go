package runner

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// release hands the plan's watcher the records that no earlier request is still
// outstanding for. In order of ending the quick would come first, and flatter the level.
func (c *collector) release(all bool) {
	if c.Watch == nil {
		return
	}
	oldest, busy := c.oldestInFlight()
	if !busy {
		oldest = time.Now()
	}
	for range len(c.finished) {
		c.add(<-c.finished)
	}
	slices.SortFunc(c.unwatched, func(a, b *stats.Record) int { return cmp.Compare(a.Due, b.Due) })
	for len(c.unwatched) > 0 && (all || c.unwatched[0].Due <= c.at(oldest)) && !c.settled {
		c.settled, c.unwatched = c.Watch(c.unwatched[0]), c.unwatched[1:]
	}
	if c.settled {
		c.unwatched = nil
		c.windDown(results.StoppedSettled)
		c.stopSending()
	}
}
