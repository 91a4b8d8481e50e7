// Package stretch cuts a saved run to the requests that fell due between two times.
//
// The part is a run like any other, so every report works on it. It keeps the incidents that were found in the
// whole, where more is known of what is normal. Nothing is written.
package stretch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis"
	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Cut counts the part of a run between two bounds. A nil bound is the start or the end of the load.
func Cut(whole *store.Saved, from, to *Bound, watch analysis.Watch) (*store.Saved, error) {
	if whole.Method.Predicted {
		return nil, errors.New("a prediction has no course in time to cut; predict the load of that time instead")
	} else if len(whole.Levels) == 0 {
		return nil, errors.New("the run has sent no load")
	}
	// Its length and its incidents are needed, and the first release did not look for any.
	if whole.Unfinished() || whole.Levels[0].Incidents == nil {
		if err := analysis.Recount(whole, nil); err != nil {
			return nil, err
		}
	}
	load := results.Stretch{From: whole.Levels[0].Start, To: endOf(whole.Levels[len(whole.Levels)-1])}
	within, err := resolve(&whole.Method, load, from, to)
	if err != nil {
		return nil, err
	}
	run := cutRun(whole.Run, within)
	if within.To == load.To { // only the records tell exactly when the last request fell due
		run.Method.Stretch.To = math.MaxInt64
	}
	run.Label += fmt.Sprintf(" from %s to %s", nameOf(from, "its start"), nameOf(to, "its end"))

	first := firstRecords(whole)

	// Only the records tell which levels have a part in it.
	var counted []*part
	ofLevel := map[int]*part{}
	cut := whole.Part(run, func(r *stats.Record) {
		if ofLevel[r.Level] == nil {
			p := newPart(&run.Method, whole.Levels[r.Level], len(counted), first)
			ofLevel[r.Level], counted, run.Levels = p, append(counted, p), append(run.Levels, p.Level())
		}
		ofLevel[r.Level].adopt(r)
	})
	isOver, see := within.To < load.To && isRecorded(whole.Run, within), watch.Start(run)
	err = cut.Records(func(r *stats.Record) {
		see(r)
		isOver = isOver && r.Outcome != stats.Cancelled
		counted[r.Level].add(r)
		within.To = max(within.To, r.Due+1)
	})
	*run.Method.Stretch = within
	if err != nil {
		return nil, err
	} else if counted == nil {
		return nil, errors.New("no request fell due in that stretch, or none of them has ended yet; widen it")
	}
	if isOver { // what became of the run later does not touch it
		run.Interrupted, run.InProgress, run.Error = false, false, ""
	}
	var tallies []*tally.Tally
	for _, p := range counted {
		p.Level().PeakInFlight = p.peak.Result()
		p.Level().Incidents = cutIncidents(p.Level().Incidents, within, p.lastEnd)
		tallies = append(tallies, p.Tally)
	}
	analysis.New(run).Conclude(tallies...)
	return cut, nil
}

// firstRecords leaves a damaged file to be reported when all of it is read.
func firstRecords(whole *store.Saved) (first []*stats.Record) {
	const enough = 2000
	for r, err := range whole.All {
		if err != nil || len(first) == enough {
			break
		}
		first = append(first, r)
	}
	return first
}

func nameOf(b *Bound, otherwise string) string {
	if b == nil {
		return otherwise
	}
	return b.text
}

// endOf is about when a level ended. It is early by the wait for its first request.
func endOf(l *results.Level) stats.Time { return l.Start + stats.Time(l.Duration*float64(time.Second)) }

// cutRun has no levels yet.
func cutRun(whole *results.Run, within results.Stretch) *results.Run {
	run := *whole
	run.Levels, run.Capacity, run.Answer = nil, nil, nil
	run.Method.Stretch, run.Method.Settle = &within, false
	return &run
}

// isRecorded reports whether none of a stretch's requests is still under way, or was when the run was killed.
// Those would be its slowest.
func isRecorded(whole *results.Run, within results.Stretch) bool {
	return !slices.ContainsFunc(whole.Levels, func(l *results.Level) bool {
		return l.Stopped == "" && max(l.Start, l.RecordedUntil) < within.To
	})
}

// part counts a level's share of the stretch.
type part struct {
	*tally.Tally
	peak tally.Peak
	// lastEnd is when the last of its requests ended.
	lastEnd stats.Time
	// index is its place among the stretch's levels, and stagesBefore counts the stages that it leaves out.
	index, stagesBefore int
}

func newPart(m *results.Method, whole *results.Level, index int, first []*stats.Record) *part {
	within := *m.Stretch
	l := &results.Level{Load: whole.Load, Block: whole.Block}
	l.Start, l.Stopped = max(whole.Start, within.From), whole.Stopped
	if within.To < endOf(whole) {
		l.Stopped = results.StoppedDuration
	}
	skipped := l.Start - whole.Start
	l.Stagger, l.Late = max(0, whole.Stagger-skipped), max(0, whole.Late-skipped)
	l.Recheck, l.GaugesLag, l.Disturbed = whole.Recheck, whole.GaugesLag, whole.Disturbed
	l.Stall = whole.Stall // a client that was short of CPU must not pass for a slow server
	l.Samples = cutSamples(whole.Samples, within)
	l.GPUSamples = keep(whole.GPUSamples, func(s results.GPUSample) bool { return within.Has(s.At) })
	l.Recoveries = keep(whole.Recoveries, func(r results.Recovery) bool { return within.Has(r.From) })
	l.Incidents = whole.Incidents // cut once its requests are known
	p := &part{index: index, peak: tally.Peak{Reach: stats.Time(time.Hour)}}
	l.Load.Stages, p.stagesBefore = cutStages(whole.Load.Stages, whole.Start, within)
	p.Tally = tally.New(m, l)
	if skipped > 0 {
		p.Follow(first)
	}
	return p
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return !wanted(each) })
}

func (p *part) adopt(r *stats.Record) {
	r.Level = p.index
	if r.Stage > 0 { // a conversation belongs to the stage in which it began, which may be left out
		r.Stage = min(max(1, r.Stage-p.stagesBefore), len(p.Level().Load.Stages))
	}
}

func (p *part) add(r *stats.Record) {
	p.Add(r)
	p.peak.Add(r)
	p.lastEnd = max(p.lastEnd, r.End)
}

// cutIncidents keeps those that reached the stretch, or began after it while its requests were still under way.
func cutIncidents(all []results.Incident, within results.Stretch, lastEnd stats.Time) []results.Incident {
	kept := keep(all, func(i results.Incident) bool {
		beganInTime := i.From < within.To || i.From <= lastEnd
		return beganInTime && !i.IsOverBy(within.From)
	})
	for i := range kept {
		if kept[i].From >= within.To {
			kept[i].Delay = 0 // that is the wait of later requests, and must not hide a queue of the stretch's own
		}
	}
	return kept
}

// cutStages shortens the stages at the ends, and ramps keep their slope. It also counts those left out at the start.
func cutStages(stages []results.Stage, start stats.Time, within results.Stretch) (kept []results.Stage, before int) {
	for i, s := range stages {
		from, to := max(start, within.From), min(start+s.Duration, within.To)
		rateAt := func(t stats.Time) float64 {
			return s.Rate + (s.EndRate-s.Rate)*float64(t-start)/float64(s.Duration)
		}
		switch {
		case from < to:
			part := s
			part.Duration, part.Rate, part.EndRate = to-from, rateAt(from), rateAt(to)
			kept = append(kept, part)
		case kept == nil && i == len(stages)-1: // only later turns of conversations fell due after the last
			s.Duration, s.Rate = 1, s.EndRate
			kept = append(kept, s)
		case kept == nil:
			before++
		}
		start += s.Duration
	}
	return kept, before
}

// cutSamples starts the server's counters again. Its acceptance is of the whole level, and cannot be cut.
func cutSamples(all []results.Sample, within results.Stretch) (kept []results.Sample) {
	var before results.Sample
	since := func(now, before *float64) *float64 {
		if now == nil || before == nil {
			return now
		}
		return new(max(0, *now-*before))
	}
	for _, s := range all {
		if s.At < within.From {
			before = s
		} else if s.At < within.To {
			s.Preemptions, s.Corrupted = since(s.Preemptions, before.Preemptions), since(s.Corrupted, before.Corrupted)
			s.PrefixHits, s.PrefixQueries = prefixHitsBetween(before, s), max(0, s.PrefixQueries-before.PrefixQueries)
			s.Generated, s.Acceptance = nil, nil
			kept = append(kept, s)
		}
	}
	return kept
}

// prefixHitsBetween is nil if the server was asked nothing, or the release that saved the run did not count that.
func prefixHitsBetween(from, to results.Sample) *float64 {
	hits := func(s results.Sample) float64 { return s.PrefixQueries * *cmp.Or(s.PrefixHits, new(0.0)) }
	queries := to.PrefixQueries - from.PrefixQueries
	if queries <= 0 || to.PrefixHits == nil {
		return nil
	}
	return new(min(max(0, (hits(to)-hits(from))/queries), 1))
}
