package predict

import (
	"cmp"
	"math"
	"slices"

	"time"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

func timeOf(millis float64) stats.Time { return stats.Time(math.Round(millis * 1e6)) }

// record is a record together with all that it points to, so that it is one allocation.
type record struct {
	stats.Record
	sent, first, last, gap stats.Time
	prompt, cached         int
	task                   stats.TaskPart
}

// fill makes it the record of a request, in a level that began at start.
func (rec *record) fill(m *results.Method, t *traffic, outcomes []fleet.Outcome, i int, start stats.Time) {
	r, d, o := &t.Requests[i], t.details[i], &outcomes[i]
	class := &m.Workload[d.class]
	at := func(millis float64) stats.Time { return start + timeOf(millis) }
	*rec = record{sent: at(o.Sent), first: at(o.First), last: at(o.Last), gap: timeOf(o.LongestGap), prompt: r.Prompt, cached: o.Cached}
	rec.Record = stats.Record{
		Seq: i, Class: class.Name, Due: at(o.Due), Sent: &rec.sent, End: at(o.End), Held: at(o.Sent) - at(o.Due),
		Outcome: stats.OK, OutputTokens: o.Made, Chunks: o.Made, AskedPrompt: r.Prompt, AskedOutput: r.Output,
		Shared: r.Blocks != nil, Clipped: d.clipped, NoStream: class.NoStream, Inputs: class.BatchSize, LeavesAfter: timeOf(r.GiveUpAfter),
	}
	if o.Made > 0 && !class.NoStream {
		rec.First = &rec.first
	}
	switch {
	case o.Status == fleet.Done:
		rec.Last, rec.PromptTokens, rec.CachedTokens = &rec.last, &rec.prompt, &rec.cached
	case r.GiveUpAfter > 0 && rec.End-rec.sent >= rec.LeavesAfter-1:
		rec.Outcome = stats.Abandoned
	default:
		rec.Outcome, rec.ErrorKind, rec.Error = stats.Failed, new(client.KindTimeout), "it would take longer than --timeout"
	}
	if o.Made > 1 && !class.NoStream {
		rec.MaxGap = &rec.gap
	}
	if class.BatchSize > 0 {
		rec.OutputTokens, rec.AskedOutput = 0, 0
	}
	if d.conversation {
		rec.task = stats.TaskPart{Due: at(outcomes[i-r.Turn].Due), Ends: d.lastTurn}
		if r.Turn > 0 {
			rec.task.Before = at(outcomes[i-1].End) - rec.task.Due
		}
		rec.Turn, rec.Task = r.Turn+1, &rec.task
	}
}

// Records calls visit with each request's record in the order of their ends, as a real run would.
func (l *Level) Records(start stats.Time, visit func(*stats.Record)) {
	outcomes := l.result.Outcomes
	type ending struct {
		at    float64
		index int
	}
	order := make([]ending, 0, len(outcomes))
	for i := range outcomes {
		if outcomes[i].Status != fleet.NeverDue {
			order = append(order, ending{outcomes[i].End, i})
		}
	}
	slices.SortFunc(order, func(a, b ending) int { return cmp.Or(cmp.Compare(a.at, b.at), a.index-b.index) })
	for _, e := range order {
		rec := new(record)
		rec.fill(l.predictor.Method, l.traffic, outcomes, e.index, start)
		arrival := outcomes[e.index-l.traffic.Requests[e.index].Turn].Due
		rec.Level, rec.Stage = l.plan.Index, l.plan.StageAt(time.Duration(timeOf(arrival)))
		visit(&rec.Record)
	}
}
