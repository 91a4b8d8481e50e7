package incidents

import (
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file finds the times in which latency was far above normal, and the load does not explain that.

// A slow spell lasts so long, and has slow requests in so many of its bins, at the least.
const shortestSpell, fewestSlowBins = 5 * second, 4

// slowSpells leaves out the aftermath of the known incidents.
func (t *timeline) slowSpells(stage span, known []results.Incident) (found []results.Incident) {
	const relearnAfter = 10 * second
	var usual *normal
	var learned, resume stats.Time
	for own, b := range t.within(stage) {
		if own.from < resume {
			continue
		}
		if own.from >= learned+relearnAfter || usual == nil {
			usual, learned = t.normalBefore(own.from, stage, slices.Concat(known, found)), own.from
		}
		if usual == nil || usual.excess(b) == 0 {
			continue
		}
		end, ended := t.normalFrom(own.from, usual)
		spell := span{own.from, min(end, stage.to)}
		resume = end
		if spell.length() < shortestSpell || !t.isUnexplained(spell, usual, known) {
			continue
		}
		incident := results.Incident{
			Kind: results.IncidentSlow, From: spell.from, To: spell.to,
			Requests: int(t.sum(spell).offered[inRequests]),
		}
		if ended {
			incident.NormalAfter = new(end - spell.to)
		}
		incident.Delay = t.delay(spell, usual)
		found = append(found, incident)
	}
	return found
}

// isUnexplained plays the load on a queue that serves only as much as the server is known to (Lindley's recursion).
// The server cannot be slower than that queue, so latency beyond its backlog is not the load's doing.
func (t *timeline) isUnexplained(spell span, usual *normal, known []results.Incident) bool {
	const margin = 2 // times the backlog
	from := t.leadIn(spell.from, usual)
	backlogs := t.backlogs(span{from, spell.to + reach}, usual)

	var i, slowBins int
	for own, b := range t.within(span{from, spell.to}) {
		// A request may be held up by whatever comes while it waits.
		waited := int(min(b.usualWait(), reach) / t.width())
		explained := slices.Max(backlogs[i:min(len(backlogs), i+waited+1)])
		if i++; own.from < spell.from || usual.excess(b) <= margin*explained || t.isAftermath(own, b, usual, known) {
			continue
		}
		if slowBins++; slowBins == fewestSlowBins {
			return true
		}
	}
	return false
}

// reach is how far around an instant the requests that were waiting then are looked for.
const reach = 60 * second

// leadIn is when a backlog that shows at an instant may have begun to build up.
func (t *timeline) leadIn(instant stats.Time, usual *normal) (from stats.Time) {
	const least, lifetimes = 5 * second, 3
	from = instant - max(least, timeOf(lifetimes*usual.lifetime))
	for own, b := range t.within(span{instant - reach, instant + shortestSpell}) {
		if own.to+b.usualWait() > instant {
			from = min(from, own.from-2*b.usualWait())
		}
	}
	return from
}

// backlogs has that queue's for each bin of a span, in seconds.
func (t *timeline) backlogs(s span, usual *normal) (all []float64) {
	var backlog [len(work{})]float64
	oneRequest := 1 / usual.capacity[inRequests]
	for own, b := range t.within(s) {
		for i := range backlog {
			backlog[i] = max(0, backlog[i]+float64(b.offered[i])/usual.capacity[i]-own.length().Seconds())
		}
		if t.closedLoop { // its users cannot come faster than they are served, and only longer prompts add load
			all = append(all, max(0, backlog[inPromptTokens]-oneRequest))
		} else {
			all = append(all, slices.Max(backlog[:])+oneRequest)
		}
	}
	return all
}

// isAftermath reports whether a bin's requests were waiting during one of the incidents, or before it had passed.
// Those that were sent before it cannot have lost much more time to it than it lasted.
func (t *timeline) isAftermath(own span, b *bin, usual *normal, known []results.Incident) bool {
	const margin = 2
	waiting := span{own.from, own.to + b.usualWait()}
	return slices.ContainsFunc(known, func(i results.Incident) bool {
		mayBeItsDoing := own.to > i.From || usual.excess(b) <= margin*i.Length().Seconds()
		return mayBeItsDoing && waiting.overlaps(t.affected(i))
	})
}
