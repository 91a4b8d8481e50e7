package runner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

const (
	tick = 250 * time.Millisecond
	// fewestFailures in a row are an outage.
	fewestFailures = 5
)

// collector hands records on, away from the goroutines that time requests.
// It stops a level that is decided or failing.
type collector struct {
	*Options
	plan     level.Plan
	control  *control
	finished <-chan finished
	observer level.Observer
	outage   *outage
	lag      *lagWatch

	checkpoint   func(SoFar)
	checkpointed time.Duration // since the level began

	recent   recent
	failures failureStreak
	// failedTasks have had an invalid reply, but go on. They are known by their session.
	failedTasks map[int]bool
	// cancelled requests all come as the level ends, and wait to be judged together.
	cancelled  []finished
	stalls     stallJudge
	inspection inspection
	// unwatched records wait for earlier requests to end, before the plan's watcher gets them.
	unwatched []*stats.Record
	// settled says that the watcher has seen enough.
	settled   bool
	mayBeBusy bool
}

// failureStreak is the failures since the last success.
type failureStreak struct {
	count   int
	since   stats.Time
	slowest stats.Time // the longest that one took to fail
	last    *stats.Record
}

func (c *collector) collect() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case f, more := <-c.finished:
			if !more {
				c.judgeCancelled()
				c.feedWatcher(true)
				return
			}
			c.add(f)
			// With few in flight, looking at once saves sending a slow request for nothing.
			const few = 8
			if len(c.unwatched) < few {
				c.feedWatcher(false)
			}
		case <-ticker.C:
			c.feedWatcher(false)
			c.stopIfFailing()
			c.checkpointIfDue()
			if c.observer.Tick != nil {
				c.observer.Tick(c.progress())
			}
		}
	}
}

func (c *collector) add(f finished) {
	r := f.record
	r.ClientPause = c.lag.longestPause(c.Origin.Add(time.Duration(r.Due)), c.Origin.Add(time.Duration(r.End)))
	c.checkSchema(f)
	c.inspection.inspect(f)
	c.stalls.observe(f)
	if r.Outcome == stats.Cancelled {
		c.mayBeBusy = true
		c.cancelled = append(c.cancelled, finished{record: r, promptBytes: f.promptBytes})
		return
	}
	c.handOn(f)
	switch streak := &c.failures; r.Outcome {
	case stats.OK:
		streak.count, streak.slowest = 0, 0
		c.outage.noteSuccess(r.End)
	case stats.Abandoned:
		c.mayBeBusy = true
	case stats.Failed:
		if streak.count == 0 {
			streak.since = r.End + stats.Time(f.retryAfter) // until then, failures are what the server announced
		}
		streak.count++
		streak.slowest = max(streak.slowest, r.End-r.Due)
		streak.last = r
		if streak.count == fewestFailures {
			c.outage.noteFailing(streak.since)
		}
		givenUp := r.FailedAs(client.KindTimeout) || r.FailedAs(client.KindEndless) || r.FailedAs(stats.KindStalled)
		c.mayBeBusy = c.mayBeBusy || givenUp
	}
}

func (c *collector) judgeCancelled() {
	c.stalls.judge(c.cancelled)
	for _, f := range c.cancelled {
		c.handOn(f)
	}
}

func (c *collector) handOn(f finished) {
	c.observer.Record(f.record, f.gaps)
	c.recent.add(f.record)
	if c.plan.Watch != nil && !c.settled {
		c.unwatched = append(c.unwatched, f.record)
	}
}

// catchUp takes the records that are waiting, and returns the time before which no request is still outstanding.
func (c *collector) catchUp() stats.Time {
	oldest, busy := c.control.oldestInFlight()
	if !busy {
		oldest = time.Now()
	}
	// A request that is no longer in flight may have its record waiting in the channel.
	for range len(c.finished) {
		c.add(<-c.finished)
	}
	return stats.Time(oldest.Sub(c.Origin))
}

// checkpointIfDue waits the longer the older the level is, since there is then more to write.
func (c *collector) checkpointIfDue() {
	const soonest, latest, shareOfAge = 2 * time.Second, time.Minute, 30
	elapsed := time.Since(c.control.began)
	isDue := elapsed-c.checkpointed >= min(max(soonest, elapsed/shareOfAge), latest)
	// Cancelled requests are no longer in flight, and not yet handed on.
	if c.checkpoint != nil && isDue && c.control.inFlight.Err() == nil {
		c.checkpointed = elapsed
		c.checkpoint(SoFar{RecordedUntil: c.catchUp(), PeakInFlight: c.control.outcome().PeakInFlight})
	}
}

// feedWatcher hands the plan's watcher the records that no earlier request is still outstanding for,
// or at the end all of them. In order of ending the quick would come first, and flatter the level.
func (c *collector) feedWatcher(all bool) {
	if c.plan.Watch == nil || !all && c.control.inFlight.Err() != nil {
		return
	}
	complete := c.catchUp()
	slices.SortFunc(c.unwatched, func(a, b *stats.Record) int { return cmp.Compare(a.Due, b.Due) })
	for len(c.unwatched) > 0 && (all || c.unwatched[0].Due <= complete) && !c.settled {
		c.settled = c.plan.Watch(c.unwatched[0])
		c.unwatched = c.unwatched[1:]
	}
	if c.settled {
		c.unwatched = nil
		c.control.beginDraining(results.StoppedSettled)
		c.control.stopSending()
	}
}

func (c *collector) stopIfFailing() {
	streak := c.failures
	if c.plan.ExpectFailures || streak.count < fewestFailures {
		return
	}
	allowed := c.outage.allowed()
	if time.Duration(streak.last.End-streak.since) < allowed {
		return
	}
	// A server that sheds load fails many requests at once while it works on a few long ones.
	oldest, busy := c.control.oldestInFlight()
	if busy && time.Since(oldest) > time.Duration(streak.slowest)+time.Second {
		return
	}
	remedy := "see the server's log, or raise --max-outage"
	switch *streak.last.ErrorKind {
	case client.KindRateLimited:
		remedy = "keep under the limit with --max-rate, or a lower --rate"
	case client.KindUnauthorized:
		remedy = "check the credentials; --api-key-command renews a key that expires"
	}
	c.control.abort(results.StoppedFailing, fmt.Errorf("stopped early: every request failed for %v (%s: %s); %s",
		human.Duration(allowed), *streak.last.ErrorKind, streak.last.Error, remedy))
}
