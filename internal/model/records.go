package model

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file turns what became of the requests of a simulation into records.

var timeOf = fleet.TimeOf

// recordStore is a record together with all that it points to, so that it is one allocation.
type recordStore struct {
	record                 stats.Record
	sent, first, last, gap stats.Time
	prompt, cached, output int
}

// record makes that of a request, in a level that began at start.
func (t *traffic) record(store *recordStore, result *fleet.Result, i int, start stats.Time) *stats.Record {
	r, o := &t.Requests[i], &result.Outcomes[i]
	at := func(millis float64) stats.Time { return start + timeOf(millis) }
	store.sent, store.first, store.last, store.gap = at(o.Sent), at(o.First), at(o.Last), timeOf(o.LongestGap)
	store.prompt, store.cached, store.output = r.Prompt, o.Cached, o.Made

	reply := level.Reply{
		Outcome: outcomeOf[o.Status], ClosedEarly: o.Status == fleet.GivenUp, Due: at(o.Due), End: at(o.End),
	}
	if o.Status != fleet.Unsent {
		reply.Sent, reply.Held = &store.sent, store.sent-reply.Due
	}
	if o.Made > 0 && !t.asked[i].NoStream {
		reply.First, reply.Last, reply.Chunks = &store.first, &store.last, o.Made
	}
	if o.Made > 1 {
		reply.LongestGap = &store.gap
	}
	if o.Status == fleet.Done {
		reply.Last = &store.last
		reply.PromptTokens, reply.CachedTokens, reply.OutputTokens = &store.prompt, &store.cached, &store.output
	}
	reply.Place = result.Places[int32(i)]
	reply.Place.FirstDue += start
	if r.Turn > 0 && t.plan.Load.Trace == nil {
		reply.LastPrompt, reply.LastReply = t.Requests[i-1].Prompt, t.Requests[i-1].Output
	}
	store.record = t.asked[i].Record(&reply)
	if o.Status == fleet.TimedOut {
		store.record.ErrorKind, store.record.Error = new(client.KindTimeout), "it would take longer than --timeout"
	}
	if o.Status == fleet.Refused {
		store.record.ErrorKind, store.record.Error = new("http_503"), "the server's queue would be full"
	}
	return &store.record
}

var outcomeOf = [...]stats.Outcome{
	fleet.Done: stats.OK, fleet.GivenUp: stats.Cancelled, fleet.Cancelled: stats.Cancelled,
	fleet.TimedOut: stats.Failed, fleet.Refused: stats.Failed, fleet.Unsent: stats.Unsent,
}

// inOrder lists the requests that fell due, by one of their times.
func inOrder(outcomes []fleet.Outcome, timeOf func(*fleet.Outcome) float64) []int {
	type entry struct {
		at    float64
		index int
	}
	entries := make([]entry, 0, len(outcomes))
	for i := range outcomes {
		if outcomes[i].Status != fleet.NeverDue {
			entries = append(entries, entry{timeOf(&outcomes[i]), i})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.at, b.at), a.index-b.index) })
	order := make([]int, len(entries))
	for i, e := range entries {
		order[i] = e.index
	}
	return order
}

// watch gives a plan's watcher the records in due order, and returns when it would have seen enough.
// As in a real run, it sees a record only once all that were due before it have ended.
func (t *traffic) watch(
	result *fleet.Result, enough func(*stats.Record) bool, start stats.Time,
) (at float64, ok bool) {
	outcomes := result.Outcomes
	for _, i := range inOrder(outcomes, func(o *fleet.Outcome) float64 { return o.Due }) {
		at = max(at, outcomes[i].End)
		if enough(t.record(new(recordStore), result, i, start)) {
			return at, true
		}
	}
	return 0, false
}

// engineView has what a real server's metrics would tell. Its means follow from Little's law.
func engineView(result *fleet.Result, kvTokens int) *results.EngineView {
	v := &results.EngineView{Preemptions: result.Preemptions}
	var waiting, inFlight, end float64
	for i := range result.Outcomes {
		if o := &result.Outcomes[i]; o.Status != fleet.NeverDue && o.Status != fleet.Unsent {
			waiting += min(o.Waited, o.End-o.Sent)
			inFlight += o.End - o.Sent
			end = max(end, o.End)
		}
	}
	if end > 0 {
		v.Running, v.Waiting = (inFlight-waiting)/end, waiting/end
	}
	if kvTokens > 0 {
		v.PeakKV = min(1, float64(result.Peak.HeldTokens)/float64(kvTokens))
	}
	return v
}
