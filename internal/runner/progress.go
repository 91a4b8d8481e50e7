package runner

import (
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Progress is the state of a level under way.
type Progress struct {
	WarmUp    bool
	Level, Of int // Of is 0 if it is not known
	Load      results.Load
	Elapsed   time.Duration
	// Left is an estimate, and negative while there is none. Draining says that sending has ended.
	Left     time.Duration
	Draining bool

	InFlight, OK, Failed int
	LastError            string
	// These are of the latest successes.
	Rate, TokenRate float64
	TTFT, ITL       *Rolling
	SLOs            []slo.Result
}

// Rolling holds percentiles in milliseconds.
type Rolling struct{ P50, P95 float64 }

// recent keeps the latest successes.
type recent struct {
	ring       [256]*stats.Record
	ok, failed int
	tokens     int
	marks      []mark
}

// mark is the totals at an instant.
type mark struct {
	at         time.Duration
	ok, tokens int
}

// rates are over the last five seconds, or as much longer as takes in a hundred successes.
func (r *recent) rates(elapsed time.Duration) (requests, tokens float64) {
	if r.marks == nil {
		r.marks = []mark{{}}
	}
	if r.ok > r.marks[len(r.marks)-1].ok {
		r.marks = append(r.marks, mark{elapsed, r.ok, r.tokens})
	}
	for len(r.marks) > 1 && elapsed-r.marks[1].at >= 5*time.Second && r.ok-r.marks[1].ok >= 100 {
		r.marks = r.marks[1:]
	}
	since := r.marks[0]
	seconds := max(elapsed-since.at, time.Millisecond).Seconds()
	return float64(r.ok-since.ok) / seconds, float64(r.tokens-since.tokens) / seconds
}

func (r *recent) add(rec *stats.Record) {
	switch rec.Outcome {
	case stats.OK:
		r.ring[r.ok%len(r.ring)] = rec
		r.ok, r.tokens = r.ok+1, r.tokens+rec.OutputTokens
	case stats.Failed:
		r.failed++
	}
}

func (r *recent) rolling(metric func(*stats.Record) (stats.Time, bool)) *Rolling {
	var values []stats.Time
	for _, rec := range r.ring[:min(r.ok, len(r.ring))] {
		if v, ok := metric(rec); ok {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	at := func(percent int) float64 { return values[(percent*len(values)+99)/100-1].Ms() }
	return &Rolling{at(50), at(95)}
}

func (c *collector) progress() Progress {
	p := Progress{
		WarmUp: c.index == len(c.Run.Levels), Level: c.index, Of: c.Of, Load: c.Load, Elapsed: time.Since(c.began),
		OK: c.recent.ok, Failed: c.recent.failed, SLOs: c.tally.Verdicts(),
		TTFT: c.recent.rolling((*stats.Record).TTFT), ITL: c.recent.rolling((*stats.Record).ITL),
	}
	c.mu.Lock()
	p.InFlight, p.Draining = len(c.inFlight), c.grace != nil
	c.mu.Unlock()
	if last := c.streak.last; last != nil {
		p.LastError = *last.ErrorKind + ": " + last.Error
	}
	p.Rate, p.TokenRate = c.recent.rates(p.Elapsed)
	p.Left = c.left(p.Elapsed, (p.OK+p.Failed)*c.share.Count) // a limit is of all the shards together
	if span := c.Workload.Span; c.Load.Trace != nil && span > 0 && (p.Left < 0 || p.Left > span-p.Elapsed) {
		p.Left = max(0, span-p.Elapsed)
	}
	return p
}

func (p Plan) left(elapsed time.Duration, done int) time.Duration {
	until := func(requests int) time.Duration {
		return time.Duration(float64(elapsed) * float64(max(0, requests-done)) / float64(done))
	}
	toDeadline := max(0, p.deadline()-elapsed)
	switch {
	case p.Limit.Requests == 0 && p.deadline() > 0 && !p.byDefault():
		return toDeadline
	case done == 0 || p.Limit.Requests == 0 && p.deadline() == 0:
		return -1
	case p.byDefault():
		return min(toDeadline, max(leastDuration-elapsed, until(leastRequests)))
	case p.deadline() > 0:
		return min(toDeadline, until(p.Limit.Requests))
	}
	return until(p.Limit.Requests)
}
