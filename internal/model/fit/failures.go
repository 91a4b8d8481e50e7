package fit

import (
	"math"
	"slices"
	"sort"

	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file tells the failures that a bounded queue explains from those that the model is blind to.

// failures are those of one load.
type failures struct {
	load         string
	sent, failed int
	// kind is that of the commonest error.
	kind string
	// attempts are its first requests, if it has records, and level is set if it has only figures.
	attempts []attempt
	level    *Observation
}

// attempt is a request, with the others that the server had taken: when it was sent, and at most until it was answered.
type attempt struct {
	failed, turnedAway bool
	// maybeQuota says that the status was 429, which a limit on the rate gives too.
	maybeQuota     bool
	before, atMost int
}

// turnedAway reports whether a request failed in the way that a full queue makes it.
func turnedAway(r *stats.Record) bool {
	busy := []string{"http_503", "http_529", client.KindRateLimited, client.KindErrorEvent}
	return r.First == nil && slices.ContainsFunc(busy, r.FailedAs)
}

// CountFailures notes those of a load, also if it was too spoiled to become an observation.
// kind is that of its commonest error, and records are its first ones, or none.
func (f *Fitter) CountFailures(load string, sent, failed int, kind string, records []*stats.Record) {
	f.failures = append(f.failures, failures{
		load: load, sent: sent, failed: failed, kind: kind, attempts: attemptsOf(records),
	})
}

// CountLevel does the same for a level of a run.
func (f *Fitter) CountLevel(l *results.Level, records []*stats.Record) {
	var kind string
	if len(l.Errors) > 0 {
		kind = l.Errors[0].Kind
	}
	f.CountFailures(l.Load.String(), l.Requests.Sent, l.Requests.Failed, kind, records)
}

func attemptsOf(records []*stats.Record) (attempts []attempt) {
	var starts, ends []stats.Time
	for _, r := range records {
		if r.Sent != nil && r.Outcome != stats.Failed {
			starts, ends = append(starts, *r.Sent), append(ends, r.End)
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)
	upTo := func(times []stats.Time, t stats.Time) int {
		return sort.Search(len(times), func(i int) bool { return times[i] > t })
	}
	for _, r := range records {
		if r.Sent == nil {
			continue
		}
		ended := upTo(ends, *r.Sent)
		attempts = append(attempts, attempt{
			failed: r.Outcome == stats.Failed, turnedAway: turnedAway(r),
			maybeQuota: r.FailedAs(client.KindRateLimited),
			before:     upTo(starts, *r.Sent-1) - ended, atMost: upTo(starts, r.End) - ended,
		})
	}
	return attempts
}

// queueBound is the requests in flight at which the server turned new ones away. It is 0 if the records show none:
// if requests were turned away with fewer in flight too, or often taken with as many.
func queueBound(loads []failures) int {
	var all []attempt
	var counts []int
	for _, l := range loads {
		all = append(all, l.attempts...)
	}
	for _, a := range all {
		if a.turnedAway {
			counts = append(counts, a.atMost)
		}
	}
	const fewest, nearlyAll, most = 3, 0.9, 0.6
	if len(counts) < fewest {
		return 0
	}
	slices.Sort(counts)
	// Each count is at least the bound, since the client sees a request end after the server does.
	bound := counts[len(counts)/20]
	var explained, atBound, refusedAtBound float64
	for _, a := range all {
		if a.metBound(bound) {
			explained++
		}
		if a.before >= bound || a.metBound(bound) {
			atBound++
		}
		if a.turnedAway && a.atMost >= bound {
			refusedAtBound++
		}
	}
	if explained < nearlyAll*float64(len(counts)) || refusedAtBound < most*atBound {
		return 0
	}
	return bound
}

// metBound allows for the client's count being a little behind the server's.
func (a attempt) metBound(bound int) bool {
	return bound > 0 && a.turnedAway && a.atMost >= bound-bound/10
}

// faults counts the failures that the model does not give.
func (f *Fitter) faults(m *servermodel.Model) (faults results.Faults) {
	for _, l := range f.failures {
		faults.Add(l.load, l.sent, int(math.Round(float64(l.failed)*l.unexplained(m))), l.kind)
	}
	return faults
}

// unexplained is a share of the load's failures.
func (l *failures) unexplained(m *servermodel.Model) float64 {
	if m.MostInFlight == 0 || l.failed == 0 {
		return 1
	}
	if l.level != nil {
		const factor = 1.5
		if math.Abs(l.level.miss(l.level.predicted(m), results.FailedShare)) < math.Log(factor) {
			return 0
		}
		return 1
	}
	var failed, explained float64
	for _, a := range l.attempts {
		if a.failed {
			failed++
		}
		if a.metBound(m.MostInFlight) && !a.maybeQuota {
			explained++
		}
	}
	return 1 - explained/max(failed, 1)
}
