package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file makes an observation of a level's records, and reads the signs of a limit off them.

// MostReplayed is the requests of a level that are replayed. More would slow the fit, and teach it little.
const MostReplayed = 800

// FromRecords replays a level's first requests. Only then is the model's queue the one that the server had.
// It returns nil if too few succeeded. prefixTokens gives each class's shared prefix.
func FromRecords(
	name string, load results.Load, records []*stats.Record, prefixTokens func(class string) int,
) *Observation {
	shed := slices.ContainsFunc(records, turnedAway)
	neverTaken := func(r *stats.Record) bool { return r.Sent == nil || turnedAway(r) }
	records = slices.DeleteFunc(slices.Clone(records), neverTaken)
	slices.SortFunc(records, func(a, b *stats.Record) int { return cmp.Compare(*a.Sent, *b.Sent) })
	users := 0
	if load.Mode == results.Closed && load.Concurrency != nil {
		users = *load.Concurrency
	}
	// A request that overlaps those left out would have an easier time in the replay.
	cutAt := stats.Time(math.MaxInt64)
	if most := max(MostReplayed, 4*users); len(records) > most {
		records, cutAt = records[:most], *records[most].Sent
	}
	if len(records) == 0 {
		return nil
	}

	o := &Observation{Name: name, Load: &load}
	origin := *records[0].Sent - stats.Time(1e6) // so that no time is 0, which stands for none
	bySeq, failed := map[int]*stats.Record{}, 0
	for _, r := range records {
		bySeq[r.Seq] = r
		if r.Outcome == stats.Failed {
			failed++
			continue
		}
		request, actual := replayOf(r, origin)
		request.Reusable = reusable(r, bySeq[r.Seq-1], prefixTokens)
		if r.Answered() {
			o.chunks += r.Chunks
		}
		if r.CachedTokens != nil && !r.Shared && r.Turn <= 1 {
			o.cachedByChance = append(o.cachedByChance, float64(*r.CachedTokens))
		}
		weight := 0.0
		if r.Answered() && r.End < cutAt && request.Prompt > 0 {
			weight = 1
			o.requests++
		}
		o.traffic.Requests = append(o.traffic.Requests, request)
		o.actual = append(o.actual, actual)
		o.weights = append(o.weights, weight)
	}
	const mostFailed = 0.1
	if o.requests == 0 || float64(failed) > mostFailed*float64(len(records)) {
		return nil
	}

	// Replayed at set times, a closed loop would pile up under a model that is a little too slow.
	isTurn := func(r *stats.Record) bool { return r.Turn > 0 }
	pauses := shed || load.MaxRate > 0 || slices.ContainsFunc(records, isTurn)
	if users > 0 && len(o.actual) > users && !pauses {
		o.traffic.Users = users
		o.traffic.Stagger = (o.actual[users-1].Due - o.actual[0].Due) / float64(max(1, users-1))
	}
	o.Measured = o.figuresOf(o.actual)
	o.chooseKeys()
	return o
}

// replayOf gives what a record asked, and what came of it.
func replayOf(r *stats.Record, origin stats.Time) (fleet.Request, fleet.Outcome) {
	since := func(t *stats.Time) float64 {
		if t == nil {
			return 0
		}
		return (*t - origin).Ms()
	}
	sent := since(r.Sent)
	request := fleet.Request{Due: sent, Prompt: *cmp.Or(r.PromptTokens, &r.AskedPrompt), Output: max(1, r.OutputTokens)}
	actual := fleet.Outcome{
		Due: sent, Sent: sent, First: since(r.First), Last: since(r.Last), End: since(&r.End), Made: request.Output,
	}
	if r.Answered() {
		actual.Status, actual.End = fleet.Done, actual.Last
	} else {
		request.Output, request.GiveUpAfter = max(r.AskedOutput, request.Output), actual.End-sent
	}
	if r.MaxGap != nil {
		actual.LongestGap = r.MaxGap.Ms()
	}
	// Where tokens were held back, only the whole reply's time says anything of the steps.
	if r.Withheld != "" || r.HiddenTokens != 0 {
		actual.First = 0
	}
	return request, actual
}

// reusable is the prompt tokens that a prefix cache would have had. before is the request with the number before.
func reusable(r, before *stats.Record, prefixTokens func(string) int) int {
	switch {
	case r.CachedTokens != nil && r.Shared:
		return *r.CachedTokens
	case r.Reusable != nil:
		return *r.Reusable
	case r.Turn > 1 && before != nil && before.PromptTokens != nil:
		return *before.PromptTokens + before.OutputTokens
	case r.Shared:
		return prefixTokens(r.Class)
	}
	return 0
}

// chooseKeys picks the figures of a replay that each say something of their own.
func (o *Observation) chooseKeys() {
	_, streamed := o.Measured[results.TTFTP50]
	switch {
	case !streamed:
		o.keys = []results.Figure{results.E2EP50, results.E2EP95}
	case o.traffic.Users == 1 && o.requests < 20: // the tail is the first request, on a connection that had gone cold
		o.keys = []results.Figure{results.TTFTP50, results.ITLP50}
	case o.traffic.Users > 1:
		// Users with equal lengths fall into step, in groups that chance decides, and a median jumps between those.
		o.keys = []results.Figure{results.TTFTMean, results.TTFTP95, results.ITLMean, results.E2EP50}
	default:
		o.keys = []results.Figure{results.TTFTP50, results.TTFTP95, results.ITLP50, results.ITLP95}
	}
	const standsOutOfNoise, enoughForATail = 3, 4
	if o.Measured[results.LongestGapP50] > standsOutOfNoise*o.Measured[results.ITLP50] {
		o.HeedLongestGap()
	}
	o.keys = slices.DeleteFunc(o.keys, func(key results.Figure) bool {
		return !(o.Measured[key] > 0) || o.requests < enoughForATail && key.Percentile() == 95
	})
}

// HeedLongestGap fits the longest gap too. It shows how long prompts stall the requests that are decoding.
func (o *Observation) HeedLongestGap() {
	if o.Measured[results.LongestGapP50] > 0 && !slices.Contains(o.keys, results.LongestGapP50) {
		o.keys = append(o.keys, results.LongestGapP50)
	}
}

// Peak is the most requests that were seen to stream at once, and the most tokens that such requests held.
func (o *Observation) Peak() (streams, tokens int) {
	return o.peakOf(func(r *fleet.Request) int { return r.Prompt })
}

func (o *Observation) peakOf(tokensOf func(*fleet.Request) int) (streams, tokens int) {
	type change struct {
		at              float64
		streams, tokens int
	}
	var changes []change
	for i, a := range o.actual {
		if a.First == 0 || a.Last <= a.First {
			continue
		}
		// The ends are trimmed, since one's last token and its successor's first can arrive in either order.
		trim := min(1, (a.Last-a.First)/4)
		held := tokensOf(&o.traffic.Requests[i])
		changes = append(changes, change{a.First + trim, 1, held}, change{a.Last - trim, -1, -held})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	var now change
	for _, c := range changes {
		now.streams, now.tokens = now.streams+c.streams, now.tokens+c.tokens
		streams = max(streams, now.streams)
		if now.streams > 1 { // a lone request is let in, whatever its size
			tokens = max(tokens, now.tokens)
		}
	}
	return streams, tokens
}

// queued reports whether a request got its first token only after another, which streamed while it waited, had ended.
// Of those before it, so many are looked at.
func (o *Observation) queued(among int) bool {
	for i, a := range o.actual {
		outwaited := func(before fleet.Outcome) bool {
			return before.First > 0 && a.Sent < before.Last && before.Last < a.First
		}
		if slices.ContainsFunc(o.actual[max(0, i-among):i], outwaited) {
			return true
		}
	}
	return false
}

// HeldBack reports whether the server showed what a full KV cache does, while it had slots to spare:
// a request was queued, or stood still for most of its reply.
func (o *Observation) HeldBack(slots int) bool {
	streams, _ := o.Peak()
	if streams >= slots && o.traffic.Users > 0 {
		return false
	}
	const fewTokens = 8
	stoodStill := func(a fleet.Outcome) bool {
		return a.First > 0 && a.Made > fewTokens && a.LongestGap > (a.Last-a.First)/2
	}
	return len(o.actual) > 1 && (o.queued(slots) || slices.ContainsFunc(o.actual, stoodStill))
}
