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
}

func (r *recent) add(rec *stats.Record) {
	switch rec.Outcome {
	case stats.OK:
		r.ring[r.ok%len(r.ring)] = rec
		r.ok++
	case stats.Failed:
		r.failed++
	}
}

func (r *recent) records() []*stats.Record { return r.ring[:min(r.ok, len(r.ring))] }

func (r *recent) rolling(metric func(*stats.Record) (stats.Time, bool)) *Rolling {
	var values []stats.Time
	for _, rec := range r.records() {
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
	since, tokens := c.result.Start, 0
	if p.OK > len(c.recent.ring) {
		since = c.recent.ring[p.OK%len(c.recent.ring)].End
	}
	for _, rec := range c.recent.records() {
		tokens += rec.OutputTokens
	}
	if seconds := (c.at(time.Now()) - since).Seconds(); seconds > 0 {
		p.Rate, p.TokenRate = float64(len(c.recent.records()))/seconds, float64(tokens)/seconds
	}
	p.Left = c.left(p.Elapsed, p.OK+p.Failed)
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
