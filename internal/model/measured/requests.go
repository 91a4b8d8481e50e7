package measured

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file makes records of the single requests that another load tester saved.

// read gives them in the order of sending, and says whether some were later turns of a conversation.
// Where the tool does not say when a request was sent, that is at 0.
func (k *requestKeys) read(level object, apart []object) (records []*stats.Record, conversations bool) {
	add := func(o object, outcome stats.Outcome) {
		if o.get(k.phase).String() != "warmup" {
			records = append(records, k.record(o, outcome))
			conversations = conversations || o.has(k.laterTurn)
		}
	}
	if k.inColumns {
		apart = k.transpose(level)
	}
	for _, o := range apart {
		add(o, stats.OK)
	}
	for _, outcome := range slices.Sorted(maps.Keys(k.lists)) {
		for _, item := range level.get(k.lists[outcome]).Array() {
			add(item.Map(), outcome)
		}
	}
	if slices.ContainsFunc(records, func(r *stats.Record) bool { return r.Due > 0 }) {
		// One that was given up before it was sent has no time.
		records = slices.DeleteFunc(records, func(r *stats.Record) bool { return r.Due <= 0 })
	}
	slices.SortStableFunc(records, func(a, b *stats.Record) int { return cmp.Compare(a.Due, b.Due) })
	for i, r := range records {
		r.Seq = i
	}
	return records, conversations
}

// transpose returns none unless each column that is there has every request.
func (k *requestKeys) transpose(level object) []object {
	requests := make([]object, len(level.get(k.ttft.keys).Array()))
	for i := range requests {
		requests[i] = object{}
	}
	for _, key := range []keys{k.sent.keys, k.ttft.keys, k.gaps.keys, k.prompt, k.output, k.cached, k.failed} {
		column := level.get(key).Array()
		needed := key == k.gaps.keys || key == k.prompt
		if len(column) != len(requests) && (needed || len(column) > 0) {
			return nil
		}
		for i, value := range column {
			requests[i][string(key)] = value
		}
	}
	return requests
}

func (k *requestKeys) record(o object, outcome stats.Outcome) *stats.Record {
	sent, output, gaps := o.time(k.sent), o.count(k.output), o.get(k.gaps.keys).Array()
	if output == 0 && len(gaps) > 0 { // SGLang writes what it asked for, and a server may take 0 for no limit
		output = len(gaps) + 1
	}
	r := &stats.Record{
		Outcome: outcome, Due: sent, Sent: &sent, End: max(sent, o.time(k.ended)),
		PromptTokens: new(o.count(k.prompt)), OutputTokens: output, Chunks: cmp.Or(o.count(k.chunks), output),
	}
	switch {
	case o.has(k.cancelled):
		r.Outcome = stats.Cancelled
	case o.has(k.failed), outcome == stats.OK && output == 0:
		r.Outcome = stats.Failed
	}
	if cached := o.count(k.cached); cached > 0 {
		r.CachedTokens, r.Shared = &cached, true
	}
	if r.Outcome != stats.OK {
		return r
	}

	ttft, decoding := o.time(k.ttft), o.time(k.itl)*stats.Time(output-1)
	if len(gaps) > 0 {
		r.Chunks, r.MaxGap = min(output, len(gaps)+1), new(stats.Time)
		for _, gap := range gaps {
			decoding, *r.MaxGap = decoding+k.gaps.of(gap), max(*r.MaxGap, k.gaps.of(gap))
		}
	}
	if streamed := ttft > 0 && decoding.Ms() >= leastITL*float64(output-1); streamed {
		r.First, r.Last = new(sent+ttft), new(sent+ttft+decoding)
	} else {
		r.NoStream, r.Last = true, new(sent+cmp.Or(o.time(k.e2e), ttft+decoding))
	}
	r.End = *r.Last
	return r
}

func countOf(records []*stats.Record, outcome stats.Outcome) (n int) {
	for _, r := range records {
		if r.Outcome == outcome {
			n++
		}
	}
	return n
}

func isCached(r *stats.Record) bool { return r.Shared }

func isTimed(records []*stats.Record) bool { return len(records) > 0 && records[0].Due > 0 }

// takeRequests gives the level their lengths, and their latencies in place of the tool's summary.
func (l *Level) takeRequests(records []*stats.Record) {
	var prompts, outputs []float64
	var outcomes []fleet.Outcome
	for _, r := range records {
		if r.Outcome != stats.OK {
			continue
		}
		l.Sizes = append(l.Sizes, workload.Size{Prompt: *r.PromptTokens, Output: r.OutputTokens})
		prompts, outputs = append(prompts, float64(*r.PromptTokens)), append(outputs, float64(r.OutputTokens))
		ttft, _ := r.TTFT()
		e2e, _ := r.E2E()
		outcomes = append(outcomes,
			fleet.Outcome{Status: fleet.Done, First: ttft.Ms(), Last: e2e.Ms(), End: e2e.Ms(), Made: r.OutputTokens})
	}
	length := func(tokens []float64) workload.Length {
		mean, deviation := stat.PopMeanStdDev(tokens, nil)
		return lengthOf(mean, deviation, slices.Max(tokens))
	}
	l.Prompt, l.Output = length(prompts), length(outputs)

	own := fleet.Summarise(outcomes, nil)
	for _, f := range results.Latencies {
		if delete(l.Figures, f); own[f] > 0 {
			l.Figures[f] = own[f]
		}
	}
	for _, r := range records {
		if r.Outcome == stats.Cancelled { // no tool says how long it would have been
			r.AskedOutput = int(l.Output.Mean())
		}
	}
}

// inTurn gives a closed loop's requests their times: each was sent, in order, by the first user to be free.
func inTurn(records []*stats.Record, users int) []*stats.Record {
	free := make([]stats.Time, users)
	for _, r := range records {
		user := slices.Index(free, slices.Min(free))
		for _, at := range []*stats.Time{&r.Due, r.Sent, r.First, r.Last, &r.End} {
			if at != nil {
				*at += free[user]
			}
		}
		free[user] = r.End
	}
	return records
}

// loadOf tells from requests' times what their load was.
func loadOf(records []*stats.Record) results.Load {
	ends := make([]stats.Time, len(records))
	for i, r := range records {
		ends[i] = r.End
	}
	slices.Sort(ends)
	peak := 1
	for i, r := range records {
		ended, _ := slices.BinarySearch(ends, r.Due+1)
		peak = max(peak, i+1-ended)
	}
	// A closed loop's users start together, and nearly every other request is sent as soon as one has ended.
	const nearlyAll, shareOfALatency = 0.9, 4
	soon, atOnce := (ends[0]-records[0].Due)/shareOfALatency, 0
	for i, r := range records[peak:] {
		if r.Due-ends[i] < soon {
			atOnce++
		}
	}
	span := time.Duration(records[len(records)-1].Due - records[0].Due)
	together := records[peak-1].Due-records[0].Due < soon
	if span == 0 || together && float64(atOnce) >= nearlyAll*float64(len(records)-peak) {
		return results.Load{Mode: results.Closed, Concurrency: &peak}
	}
	return results.Load{Mode: results.Open, Rate: new(human.Round(float64(len(records)-1)/span.Seconds(), 3))}
}
