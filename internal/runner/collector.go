package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

const (
	tick = 250 * time.Millisecond
	// A level is given up when nothing but failures came for this long.
	failingFor = 5 * time.Second
)

// collector counts and saves records, away from the goroutines that time requests.
type collector struct {
	*level
	tally  *results.Tally
	writer *results.Writer
	recent recent
	// unwatched records wait for earlier requests to end.
	unwatched []*stats.Record
	settled   bool
	// streak is the failures since the last success.
	streak struct {
		count          int
		since, longest stats.Time
		last           *stats.Record
	}
}

func (c *collector) collect() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case f, more := <-c.finished:
			if !more {
				c.release(true)
				return
			}
			// With few in flight, looking at once saves sending a slow request for nothing.
			if c.add(f); len(c.unwatched) < 8 {
				c.release(false)
			}
		case <-ticker.C:
			c.writer.Flush()
			c.release(false)
			c.stopIfFailing()
			if c.env.Progress != nil {
				c.env.Progress(c.progress())
			}
		}
	}
}

func (c *collector) add(f finished) {
	c.tally.Add(f.Record)
	c.writer.Add(f.Record)
	c.recent.add(f.Record)
	if c.measured && c.OnRecord != nil {
		c.OnRecord(f.Record)
	}
	if c.Watch != nil && !c.settled {
		c.unwatched = append(c.unwatched, f.Record)
	}
	switch s := &c.streak; f.Outcome {
	case stats.OK:
		for _, gap := range f.gaps {
			c.tally.AddGap(stats.Time(gap))
		}
		s.count, s.longest = 0, 0
	case stats.Failed:
		if s.count == 0 {
			s.since = f.End + stats.Time(f.retryAfter) // until then, failures are what the server announced
		}
		s.count, s.longest, s.last = s.count+1, max(s.longest, f.End-f.Due), f.Record
		c.abandoned = c.abandoned || *f.ErrorKind == client.KindTimeout || *f.ErrorKind == client.KindEndless
	case stats.Cancelled:
		c.abandoned = true
	}
}

func (c *collector) stopIfFailing() {
	s := c.streak
	if s.count < 5 || time.Duration(s.last.End-s.since) < failingFor {
		return
	}
	// A server that sheds load fails many requests at once while it works on a few long ones.
	if oldest, ok := c.oldestInFlight(); ok && time.Since(oldest) > time.Duration(s.longest)+time.Second {
		return
	}
	remedy := "see the server's log"
	if *s.last.ErrorKind == client.KindRateLimited {
		remedy = "keep under the limit with --max-rate, or a lower --rate"
	}
	c.abort(results.StoppedFailing, fmt.Errorf("stopped early: every request failed for %v (%s: %s); %s",
		failingFor, *s.last.ErrorKind, s.last.Error, remedy))
}

func (l *level) oldestInFlight() (oldest time.Time, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, due := range l.inFlight {
		if !ok || due.Before(oldest) {
			oldest, ok = due, true
		}
	}
	return oldest, ok
}

// verdict says whether a level that ran to its limit still measured nothing that can be trusted.
func (c *collector) verdict(ctx context.Context) error {
	if last := c.streak.last; c.streak.count > 0 && !c.Server.Reachable(ctx) {
		return fmt.Errorf("the server was lost in mid-run (%s: %s); see its log", *last.ErrorKind, last.Error)
	}
	return nil
}
