package incidents

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file finds the times in which no request got any output, and tells stalls and outages from the rest.

const (
	// shortestSilence leaves room for the tokens that were on their way when a pause of a second began.
	shortestSilence = 9 * second / 10
	// fewestFailures make an outage or a burst of errors.
	fewestFailures = 3
	// batchSize is how many requests are gathered before their silences are judged.
	batchSize = 16384
	// mostIncidents bounds the memory and the document of a server that stalls all the time.
	mostIncidents = 5000
)

// silenceFinder works on a batch of requests at a time, so that its memory is bounded.
type silenceFinder struct {
	closedLoop bool

	pending []request
	// kept is how many of those were left over from the last batch.
	kept int
	// judged is the time up to which found is complete, and latest is the latest end so far.
	judged, latest stats.Time
	// served says that some output had come by then.
	served bool
	found  []results.Incident
}

// add is also told how long a request may have been streaming before its record comes.
func (f *silenceFinder) add(q request, longestSuccess stats.Time) {
	f.pending, f.latest = append(f.pending, q), max(f.latest, q.end)
	if len(f.pending) < f.kept+max(batchSize, f.kept) {
		return
	}
	f.judgeUntil(f.latest-longestSuccess, false)
	f.pending = slices.DeleteFunc(f.pending, func(q request) bool { return q.end < f.judged })
	f.kept = len(f.pending)
}

// result leaves the finder as it is, so that it can go on.
func (f *silenceFinder) result() []results.Incident {
	last := *f
	last.found = slices.Clone(f.found)
	last.judgeUntil(f.latest, true)
	return last.found
}

func (f *silenceFinder) judgeUntil(until stats.Time, final bool) {
	silences := silencesIn(f.pending, span{f.judged, until})
	// One that goes on is left for the next batch, unless it is long enough to be judged in parts.
	const longEnough = 60 * second
	if n := len(silences); !final && n > 0 && silences[n-1].to == until && silences[n-1].length() < longEnough {
		until, silences = silences[n-1].from, silences[:n-1]
	}
	long := slices.DeleteFunc(slices.Clone(silences), func(s span) bool { return s.length() < shortestSilence })

	firstOutput := stats.Time(math.MaxInt64)
	for i := range f.pending {
		if f.pending[i].hadOutput {
			firstOutput = min(firstOutput, f.pending[i].first)
		}
	}
	if len(long) > 0 {
		usual := newUsualWaits(f.pending, f.closedLoop)
		silentShare := usual.silentShare(silences, span{f.judged, until})
		for i, inFlight := range inFlightIn(long, f.pending) {
			s := silence{long[i], inFlight, usual, silentShare}
			if outage, ok := s.outage(); ok {
				f.note(outage)
			} else if stall, ok := s.stall(); ok && (f.served || firstOutput <= s.from) {
				f.note(stall)
			}
		}
	}
	f.judged, f.served = max(f.judged, until), f.served || firstOutput <= until
}

// note joins the parts of one silence.
func (f *silenceFinder) note(next results.Incident) {
	if n := len(f.found); n > 0 && f.found[n-1].To >= f.judged-second && next.From <= f.judged+second {
		last := &f.found[n-1]
		last.To, last.Requests = next.To, last.Requests+next.Requests
		if next.Kind == results.IncidentOutage {
			last.Kind = next.Kind
		}
	} else if n < mostIncidents {
		f.found = append(f.found, next)
	}
}

// silencesIn lists the parts of a time in which none of the requests was getting output.
func silencesIn(requests []request, within span) (silences []span) {
	output := make([]span, 0, len(requests))
	for i := range requests {
		q := &requests[i]
		if q.blind.length() > 0 {
			output = append(output, q.blind)
		}
		if q.hadOutput {
			from := q.first
			for _, pause := range q.pauses {
				output, from = append(output, span{from, pause.from}), pause.to
			}
			output = append(output, span{from, q.last})
		}
	}
	slices.SortFunc(output, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	quietFrom := within.from
	for _, o := range append(output, span{within.to, within.to}) {
		if to := min(o.from, within.to); to > quietFrom {
			silences = append(silences, span{quietFrom, to})
		}
		quietFrom = max(quietFrom, o.to)
	}
	return silences
}

// inFlightIn lists the requests of each silence. The silences are in order.
func inFlightIn(silences []span, requests []request) [][]*request {
	inFlight := make([][]*request, len(silences))
	for r := range requests {
		q := &requests[r]
		i, _ := slices.BinarySearchFunc(silences, q.sent+1, func(s span, t stats.Time) int {
			return cmp.Compare(s.to, t)
		})
		for ; i < len(silences) && silences[i].from <= q.end; i++ {
			if !q.ok || silences[i].from < q.end { // the output of a success may be the last before it
				inFlight[i] = append(inFlight[i], q)
			}
		}
	}
	return inFlight
}

// silence is one that is being judged.
type silence struct {
	span
	inFlight    []*request
	usual       *usualWaits
	silentShare float64
}

// outage reports whether requests kept failing, with the server at work on none.
func (s silence) outage() (_ results.Incident, ok bool) {
	failing, failures, overQuota := span{s.to, s.from}, 0, 0
	firstFailed := s.to
	for _, q := range s.inFlight {
		if !q.failed || q.end > s.to || q.crowdedOut {
			continue
		}
		failures++
		if q.overQuota {
			overQuota++
		}
		failing = span{min(failing.from, max(s.from, q.sent)), max(failing.to, q.end)}
		firstFailed = min(firstFailed, q.end)
	}
	if failures < fewestFailures || failing.length() < shortestSilence || 2*overQuota > failures {
		return results.Incident{}, false
	}
	outage := results.Incident{Kind: results.IncidentOutage, From: failing.from, To: failing.to}
	for _, q := range s.inFlight {
		switch {
		case q.sent > failing.to || !q.ok && q.end > s.to: // the next part of the silence counts a later failure
			continue
		case q.ok && q.sent <= firstFailed && q.sawOthersRefused(s.inFlight):
			return results.Incident{}, false // the server was at work, and shed what it had no room for
		case q.ok && q.sent < failing.to-second: // the server hung, and this one outlasted that
			outage.To = s.to
		}
		outage.Requests++
	}
	return outage, true
}

// sawOthersRefused reports whether a request that was sent after this one failed before it had any output.
func (q *request) sawOthersRefused(others []*request) bool {
	return slices.ContainsFunc(others, func(o *request) bool { return o.failed && o.sent > q.sent && o.end < q.first })
}

// stall reports whether output was overdue, for longer than reading the waiting prompts explains.
func (s silence) stall() (_ results.Incident, ok bool) {
	// Where requests are crowded out, the server may be at work only on those that time out before their output.
	overloaded := slices.ContainsFunc(s.inFlight, func(q *request) bool { return q.crowdedOut })
	from := s.to
	for _, q := range s.inFlight {
		if s.interrupts(q) || !overloaded && s.keepsWaiting(q) {
			from = min(from, max(s.from, q.sent))
		}
	}
	stalled := span{from, s.to}
	explained := s.timeForPrompts(from)
	if slices.ContainsFunc(s.inFlight, s.interrupts) {
		explained = timeOf(s.silentShare * explained.Seconds())
	}
	const margin = 2 // times as long as the prompts usually take
	if stalled.length() < shortestSilence || stalled.length() < margin*explained {
		return results.Incident{}, false
	}
	return results.Incident{Kind: results.IncidentStall, From: from, To: s.to, Requests: len(s.inFlight)}, true
}

// interrupts reports whether a stream stopped with the silence.
// One that had stopped long before has hung by itself, while the server went on with others.
func (s silence) interrupts(q *request) bool {
	const timesUsualGap = 5
	return q.steady && s.length() > timesUsualGap*s.usual.itl && slices.ContainsFunc(q.gaps(), func(gap span) bool {
		return gap.overlaps(s.span) && gap.from > s.from-second && gap.to >= s.to
	})
}

// keepsWaiting reports whether a request's first output was overdue, by its wait within the silence alone.
func (s silence) keepsWaiting(q *request) bool {
	if q.first < s.to {
		return false
	}
	// If output came while it waited, it was either next in a queue or has hung by itself.
	if q.sent < s.from && (!q.hadOutput || q.first > s.to+second) && s.from-q.sent > second {
		return false
	}
	return s.to-max(s.from, q.sent) > s.usual.longestWait(q, len(s.inFlight)) && !s.wasOvertaken(q)
}

// wasOvertaken reports whether a later request ended the silence, while this one went on waiting.
// It has then hung by itself, or with its replica, and the others were only idle.
func (s silence) wasOvertaken(q *request) bool {
	return q.first > s.to+second && slices.ContainsFunc(s.inFlight, func(o *request) bool {
		return o.sent > q.sent && o.hadOutput && o.first == s.to
	})
}

// timeForPrompts is how long the server usually needs for the prompts that it may have been reading since from.
func (s silence) timeForPrompts(from stats.Time) stats.Time {
	// Those that were read together got their first output as the silence ended. Of the rest, any one may have been
	// read in part.
	const together = second / 10
	sentBy := func(t stats.Time) stats.Time {
		var sum, longest stats.Time
		for _, q := range s.inFlight {
			if q.sent > t || q.first < s.to {
				continue
			}
			if q.first <= s.to+together && q.hadOutput && !q.kind.inOnePiece {
				sum += timeOf(s.usual.prefill(q).Seconds() / s.usual.atOnce)
			}
			longest = max(longest, s.usual.prefill(q))
		}
		return max(sum, longest)
	}
	// More may have joined while the first ones were read. Later arrivals only piled up.
	return sentBy(from + together + sentBy(from+together))
}
