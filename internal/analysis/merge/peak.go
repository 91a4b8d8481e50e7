package merge

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// peakCounter finds the most requests in flight at once, which is less than the sum of the
// shards' peaks. It keeps only the instants that a record still to come could fall before.
type peakCounter struct {
	reach, latest  stats.Time
	starts, ends   []stats.Time
	inFlight, peak int
	kept           int
}

func (c *peakCounter) add(r *stats.Record) {
	c.latest = max(c.latest, r.End)
	if r.Sent == nil {
		return
	}
	c.starts, c.ends = append(c.starts, *r.Sent), append(c.ends, r.End)
	if len(c.starts) > 2*c.kept+1024 {
		c.countBefore(c.latest - c.reach)
	}
}

func (c *peakCounter) countBefore(limit stats.Time) {
	slices.Sort(c.starts)
	slices.Sort(c.ends)
	for ; len(c.starts) > 0 && c.starts[0] < limit; c.starts = c.starts[1:] {
		for ; len(c.ends) > 0 && c.ends[0] <= c.starts[0]; c.ends = c.ends[1:] {
			c.inFlight--
		}
		c.inFlight++
		c.peak = max(c.peak, c.inFlight)
	}
	c.kept = len(c.starts)
}

func (c *peakCounter) result() int {
	c.countBefore(math.MaxInt64)
	return c.peak
}
