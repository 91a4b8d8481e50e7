package incidents

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/results"
)

// This file finds the times in which far more requests failed than usual.

// fewestInPart is how many requests give a rough share of failures.
const fewestInPart = 30

// failures finds a stage's bursts of errors, and keeps those of them and of its outages that chance does not explain.
// An outage among the earlier incidents may reach into it.
func (t *timeline) failures(stage span, outages, earlier []results.Incident) []results.Incident {
	rest := t.backgroundOf(stage, outages)
	outages = rest.beyondChance(outages, func(i results.Incident) float64 { return float64(i.Requests) })
	// Errors that last for most of a stage are its median, so its best parts are tried next.
	for _, ordinary := range []float64{0.5, 0.1} {
		bursts := t.errorBursts(stage, t.usualFailures(stage, ordinary), slices.Concat(earlier, outages))
		bursts = slices.DeleteFunc(bursts, func(i results.Incident) bool {
			return i.Requests < fewestFailures || t.isShedding(span{i.From, i.To}, stage)
		})
		bursts = rest.beyondChance(bursts, func(i results.Incident) float64 {
			own := t.sum(span{i.From, i.To})
			return own.ended()
		})
		if bursts != nil {
			return append(outages, bursts...)
		}
	}
	return outages
}

// backgroundOf counts a stage's requests, or the whole level's if the outages leave too few of those to go by.
func (t *timeline) backgroundOf(stage span, outages []results.Incident) background {
	all := t.sum(stage)
	others := all.ended()
	for _, outage := range outages {
		others -= float64(outage.Requests)
	}
	if outages != nil && others < fewestInPart {
		all = t.sum(span{t.start, never})
	}
	return background{float64(all.failed), all.ended(), min(all.ended(), float64(len(t.line.All)))}
}

// background counts a stage's requests outside the incidents that have been accepted.
type background struct {
	failed, ended float64
	// places is how many there are for a burst to begin in.
	places float64
}

// beyondChance keeps the candidates whose failures would hardly occur anywhere at the background's rate.
// Each that is kept lowers that rate, so the others are then tried again.
func (b *background) beyondChance(
	candidates []results.Incident, requestsIn func(results.Incident) float64,
) (kept []results.Incident) {
	const risk = 0.001
	for before := -1; len(kept) > before; {
		before = len(kept)
		candidates = slices.DeleteFunc(candidates, func(i results.Incident) bool {
			failed, requests := float64(i.Requests), requestsIn(i)
			otherFailed, otherEnded := max(0, b.failed-failed), max(0, b.ended-requests)
			usual := (otherFailed + 1) / (max(otherFailed, otherEnded) + 1) // so that it is never 0
			if usual == 1 || b.places*(distuv.Binomial{N: requests, P: usual}).Survival(failed-1) >= risk {
				return false
			}
			kept, b.failed, b.ended = append(kept, i), otherFailed, otherEnded
			return true
		})
	}
	return kept
}

// errorBursts uses Page's CUSUM test: a sum that failures raise and successes lower, whose peak ends a burst.
func (t *timeline) errorBursts(stage span, usual float64, known []results.Incident) (found []results.Incident) {
	const leastShare, timesUsual = 0.01, 3
	const calmTime, calmRequests = 10 * second, 30 // without a new peak, these end a burst
	threshold := min(max(leastShare, timesUsual*usual), (1+usual)/2)

	var outages []span
	for _, i := range known {
		if i.Kind == results.IncidentOutage { // requests that were on their way fail just outside it
			outages = append(outages, span{i.From - second, i.To + second})
		}
	}
	var burst span
	var sum, peak, calm float64
	finish := func() {
		if peak > 0 {
			found = append(found, results.Incident{
				Kind: results.IncidentErrors, From: burst.from, To: burst.to, Requests: int(t.sum(burst).failed),
			})
		}
		sum, peak, calm = 0, 0, 0
	}
	for own, b := range t.within(stage) {
		if slices.ContainsFunc(outages, own.overlaps) {
			finish()
			continue
		}
		if peak == 0 {
			burst.from = own.from
		}
		sum += float64(b.failed) - threshold*b.ended()
		calm += b.ended()
		if sum > peak {
			peak, burst.to, calm = sum, own.to, 0
		} else if sum <= 0 || own.to-burst.to >= calmTime && calm >= calmRequests {
			finish()
		}
	}
	finish()
	return found
}

// usualFailures is roughly the share of a stage's requests that fail at an ordinary time.
// It is a quantile of many parts, so that the bursts themselves do not count.
func (t *timeline) usualFailures(stage span, ordinary float64) float64 {
	const parts = 100
	var shares []float64
	var part bin
	from := stage.from
	for own, b := range t.within(stage) {
		part.Merge(b)
		if part.ended() >= fewestInPart && own.to-from >= stage.length()/parts {
			shares, part, from = append(shares, float64(part.failed)/part.ended()), bin{}, own.to
		}
	}
	slices.Sort(shares)
	return quantile(shares, ordinary)
}

// isShedding reports whether a burst is of a full server, which turns away what exceeds its capacity and still serves
// as many as at other times.
func (t *timeline) isShedding(burst, stage span) bool {
	own, all := t.sum(burst), t.sum(stage)
	seconds, otherSeconds := burst.length().Seconds(), (stage.length() - burst.length()).Seconds()
	if 2*own.refused < own.failed {
		return false
	} else if otherSeconds < seconds/4 { // too little is left to go by
		return true
	}
	expected := float64(all.done[inRequests]-own.done[inRequests]) * seconds / otherSeconds
	lacking := expected - float64(own.done[inRequests])
	const standardErrors = 3
	if lacking < standardErrors*math.Sqrt(expected) {
		return true
	} else if !t.closedLoop {
		return lacking < float64(own.failed)/2
	}
	return lacking < expected/2 // users try again at once, so their failures are no measure of what they lacked
}
