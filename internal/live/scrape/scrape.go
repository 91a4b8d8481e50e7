// Package scrape reads a server's metrics during a level. Whatever goes wrong there, the run goes on.
//
// What each engine calls its metrics is data, in engines.go. The package returns samples and draws no conclusion.
//
// Each address is recognised as an engine's or as a DCGM exporter's, and several of a kind are added up. If none is an
// engine's, the server is still asked for its own. SGLang refreshes its running and waiting requests only every so many
// steps, so only an excess over our own count is reported. Dynamo counts a request as waiting until its first token.
//
// GPU readings from before the exporter's first new one are left out. The energy counter is used only with readings 20
// s apart. Under MIG, each instance's utilization is weighted by its size. The names are those of the exporter's
// default list of counters, except that those of version 4.9 come from release notes and other projects.
package scrape

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Scraper reads the metrics of a run's servers, and adds them up. Its methods must not be called at the same time.
type Scraper struct {
	Sources []*Source
	Origin  time.Time
	// GaugesLag is set if a server refreshes its counts of requests only now and then.
	GaugesLag atomic.Bool

	baseline *reading // from before the level
}

// Source is one server's metrics.
type Source struct {
	Target *target.Target
	// URLs are the places to try. Once one has answered, it is the only one.
	URLs []string
	// Model picks its series, on a server with several. Empty takes all.
	Model string

	found  bool
	misses int // rounds in which every address answered, with nothing of use

	// latest is its last reading, and beforeRestart what it had counted by the time of its last restart.
	latest, beforeRestart *reading
	wasAway               bool
}

const (
	mostMisses = 3
	// edgeTimeout bounds the readings before and after a level, which hold up the run.
	edgeTimeout   = time.Second
	sampleTimeout = 5 * time.Second
)

// Page says whose metrics an address has.
type Page struct {
	Engine, GPU bool
	// Other says that it has metrics, and none of those. Asking again would not change that.
	Other bool
}

var anySeries = regexp.MustCompile(`(?m)^[a-zA-Z_:][\w:]*(\{.*\})? [-+]?\d`)

// Identify reads a page once. One that gives no reply has no metrics.
func Identify(ctx context.Context, t *target.Target, url string) Page {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	reply, _ := t.Call(ctx, url, nil)
	p := Page{Engine: parse(reply.Body, "") != nil, GPU: len(parseGPUs(reply.Body)) > 0}
	p.Other = !p.Engine && !p.GPU && reply.Status == http.StatusOK && anySeries.Match(reply.Body)
	return p
}

// Prepare notes where the server's counters stand before a level sends anything.
func (s *Scraper) Prepare(ctx context.Context) { s.baseline = s.read(ctx, edgeTimeout) }

// Watch starts to sample.
func (s *Scraper) Watch(ctx context.Context) *Series[results.Sample] { return watch(ctx, s.sample) }

func (s *Scraper) sample(ctx context.Context) (sample results.Sample, ok bool) {
	r := s.read(ctx, sampleTimeout)
	if r == nil {
		return sample, false
	}
	s.baseline = cmp.Or(s.baseline, r)
	sample = results.Sample{
		At: stats.Time(time.Since(s.Origin)), Running: r.running, Waiting: r.waiting, KVUsage: r.kvUsage,
	}
	if r.acceptance > 0 { // SGLang reports 0 while it does not speculate
		sample.Acceptance = new(r.acceptance)
	}
	setCounters(&sample, s.baseline, r)
	return sample, true
}

// Finish brings the counters of a level's last sample up to date, since some rise only when a request ends.
// The gauges now are those of an idle server, and are not kept.
func (s *Scraper) Finish(ctx context.Context, last *results.Sample) {
	if r := s.read(ctx, edgeTimeout); r != nil {
		setCounters(last, s.baseline, r)
	}
}

// worthReading is false if any server has no metrics, since a sum without it would pass for the whole.
func (s *Scraper) worthReading() bool {
	return len(s.Sources) > 0 && !slices.ContainsFunc(s.Sources, func(source *Source) bool {
		return len(source.URLs) == 0 || !source.found && source.misses >= mostMisses
	})
}

// read returns nil unless every server gave a reading.
func (s *Scraper) read(ctx context.Context, timeout time.Duration) *reading {
	if !s.worthReading() {
		return nil
	}
	readings := make([]*reading, len(s.Sources))
	var pending sync.WaitGroup
	for i, source := range s.Sources {
		pending.Go(func() { readings[i] = source.read(ctx, timeout) })
	}
	pending.Wait()
	if slices.Contains(readings, nil) {
		return nil
	}
	for _, other := range readings[1:] {
		readings[0].add(other)
	}
	s.GaugesLag.Store(readings[0].lags)
	return readings[0]
}

// read returns nil if no address gave a reading.
func (s *Source) read(ctx context.Context, timeout time.Duration) *reading {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	mayBeBusy := false
	for _, url := range s.URLs {
		reply, err := s.Target.Call(ctx, url, nil)
		// llama-server answers 501 if it was started without metrics.
		if err != nil || reply.Status == http.StatusTooManyRequests ||
			reply.Status >= 500 && reply.Status != http.StatusNotImplemented {
			mayBeBusy = true
			continue
		}
		r := parse(reply.Body, s.Model)
		if r != nil {
			s.URLs = []string{url}
			s.found = true
			s.countOn(r)
			return r
		}
	}
	if !mayBeBusy {
		s.misses++
	}
	s.wasAway = true
	return nil
}

// countOn adds to a reading what the server had counted before it was restarted. Counters that fall are a restart
// only if the server was away, since a load balancer may give one replica's page and then another's.
func (s *Source) countOn(r *reading) {
	own := *r
	if s.wasAway && s.latest != nil && own.countsLess(s.latest) {
		s.beforeRestart = s.latest.countersPlus(s.beforeRestart)
	}
	s.latest, s.wasAway = &own, false
	if s.beforeRestart != nil {
		r.add(s.beforeRestart)
	}
}

// hitShare is the share of prompt tokens that the cache supplied between two readings.
// It is nil if there were none, or if the counters fell.
func hitShare(from, to *reading) *float64 {
	hits, queries := to.hits-from.hits, to.queries-from.queries
	if queries <= 0 || hits < 0 {
		return nil
	}
	return new(min(1, hits/queries))
}

// setCounters writes into a sample what the server has counted between two readings.
func setCounters(sample *results.Sample, from, to *reading) {
	sample.PrefixHits, sample.PrefixQueries = hitShare(from, to), max(0, to.queries-from.queries)
	sample.Preemptions = rise(from.preemptions, to.preemptions)
	sample.Generated = rise(from.generated, to.generated)
	sample.Corrupted = rise(from.corrupted, to.corrupted)
	drafted, accepted := to.drafted-from.drafted, to.accepted-from.accepted
	if drafted > 0 && accepted >= 0 {
		sample.Acceptance = new(min(1, accepted/drafted))
	}
}

// rise allows for a counter that is missing until it has counted something.
func rise(from, to *float64) *float64 {
	if to == nil {
		return nil
	}
	return new(max(0, *to-*cmp.Or(from, new(0.0))))
}
