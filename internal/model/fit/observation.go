package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Observation is a load that was measured, in a form that a model can be tried on.
type Observation struct {
	Name string
	// Load is nil for a probe.
	Load     *results.Load
	Measured results.Figures

	traffic fleet.Load
	// counted says which requests the figures are of; nil for all.
	counted []bool
	// keys are those of the measured figures that are fitted, and requests is how many those rest on.
	keys     []results.Figure
	requests int
	// failed counts the requests that a table says were lost.
	failed int
	// actual is what became of each request. It is nil if only the figures are known, and the requests are made up.
	actual []fleet.Outcome
	// chunks is the number that the actual tokens came in.
	chunks int
}

// MostReplayed is the requests of a level that are replayed. More would slow the fit, and teach it little.
const MostReplayed = 800

// FromRecords replays a level's first requests. Only then is the model's queue the one that the server had.
// It returns nil if too few succeeded. prefixTokens gives each class's shared prefix.
func FromRecords(name string, load results.Load, records []*stats.Record, prefixTokens func(class string) int) *Observation {
	records = slices.DeleteFunc(slices.Clone(records), func(r *stats.Record) bool { return r.Sent == nil })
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
	since := func(t *stats.Time) float64 {
		if t == nil {
			return 0
		}
		return (*t - origin).Ms()
	}
	bySeq, failed := map[int]*stats.Record{}, 0
	for _, r := range records {
		bySeq[r.Seq] = r
		if r.Outcome == stats.Failed {
			failed++
			continue
		}
		request := fleet.Request{Due: since(r.Sent), Prompt: *cmp.Or(r.PromptTokens, &r.AskedPrompt), Output: max(1, r.OutputTokens)}
		request.Reusable = reusable(r, bySeq[r.Seq-1], prefixTokens)
		actual := fleet.Outcome{Due: request.Due, Sent: request.Due, First: since(r.First), Last: since(r.Last), End: since(&r.End), Made: request.Output}
		if r.Answered() {
			actual.Status, actual.End = fleet.Done, actual.Last
			o.chunks += r.Chunks
		} else {
			request.Output, request.GiveUpAfter = max(r.AskedOutput, request.Output), actual.End-actual.Sent
		}
		if r.MaxGap != nil {
			actual.LongestGap = r.MaxGap.Ms()
		}
		// Where tokens were held back, only the whole reply's time says anything of the steps.
		if r.Withheld != "" || r.HiddenTokens != 0 {
			actual.First = 0
		}
		counts := r.Answered() && r.End < cutAt && request.Prompt > 0
		if counts {
			o.requests++
		}
		o.traffic.Requests, o.actual, o.counted = append(o.traffic.Requests, request), append(o.actual, actual), append(o.counted, counts)
	}
	const mostFailed = 0.1
	if o.requests == 0 || float64(failed) > mostFailed*float64(len(records)) {
		return nil
	}

	// Replayed at set times, a closed loop would pile up under a model that is a little too slow.
	pauses := slices.ContainsFunc(records, func(r *stats.Record) bool { return r.Turn > 0 }) || load.MaxRate > 0
	if users > 0 && len(o.actual) > users && !pauses {
		o.traffic.Users = users
		o.traffic.Stagger = (o.actual[users-1].Due - o.actual[0].Due) / float64(max(1, users-1))
	}
	o.Measured = fleet.Summarise(o.actual, o.counted)
	o.chooseKeys()
	return o
}

// reusable is the prompt tokens that a prefix cache would have had. before is the request with the number before.
func reusable(r, before *stats.Record, prefixTokens func(string) int) int {
	switch {
	case r.CachedTokens != nil && r.Shared:
		return *r.CachedTokens
	case r.Turn > 1 && before != nil && before.PromptTokens != nil:
		return *before.PromptTokens + before.OutputTokens
	case r.Shared:
		return prefixTokens(r.Class)
	}
	return 0
}

// chooseKeys picks the figures of a replay that each say something of their own.
func (o *Observation) chooseKeys() {
	const enoughForATail = 4
	_, streamed := o.Measured[results.TTFTP50]
	o.keys = []results.Figure{results.E2EP50, results.E2EP95}
	if streamed {
		o.keys = []results.Figure{results.TTFTP50, results.TTFTP95, results.ITLP50, results.ITLP95}
	}
	if streamed && o.traffic.Users > 1 {
		// Users with equal lengths fall into step, in groups that chance decides, and a median jumps from one group to the other.
		o.keys = []results.Figure{results.TTFTMean, results.TTFTP95, results.ITLMean, results.E2EP50}
	}
	// Only a gap that stands well out of the noise shows how long prompts stall the others.
	if o.Measured[results.LongestGapP50] > 3*o.Measured[results.ITLP50] {
		o.keys = append(o.keys, results.LongestGapP50)
	}
	o.keys = slices.DeleteFunc(o.keys, func(key results.Figure) bool {
		return !(o.Measured[key] > 0) || o.requests < enoughForATail && key.Percentile() == 95
	})
}

func (o *Observation) play(m *servermodel.Model) fleet.Result {
	return fleet.Fleet{Model: *m, Seed: 1}.Run(&o.traffic)
}

func (o *Observation) predicted(m *servermodel.Model) results.Figures {
	return fleet.Summarise(o.play(m).Outcomes, o.counted)
}

// tolerance is how far a right model may miss a figure by, as the standard deviation of a log ratio.
func (o *Observation) tolerance(key results.Figure) float64 {
	inherent, chance := 0.06, 0.3
	switch {
	case key.Metric() == slo.ITL || key.IsThroughput():
		inherent, chance = 0.03, 0.1
	case key == results.LongestGapP50:
		inherent = 0.2
	}
	if o.actual != nil { // a replay has the same lengths and arrivals, and so leaves little to chance
		chance = 0.06
	}
	if o.actual != nil && o.Load != nil { // predictions are of steady loads, so those count for more than probes
		inherent /= 2
	}
	if key.Percentile() >= 90 {
		inherent, chance = 1.6*inherent, 1.6*chance
	}
	return math.Hypot(inherent, chance/math.Sqrt(float64(o.requests)))
}

// Lengths are the mean tokens of a request.
func (o *Observation) Lengths() (prompt, output float64) {
	for _, r := range o.traffic.Requests {
		prompt, output = prompt+float64(r.Prompt), output+float64(r.Output)
	}
	n := float64(len(o.traffic.Requests))
	return prompt / n, output / n
}

// Peak is the most requests that were seen to stream at once, and the most tokens that such requests held.
func (o *Observation) Peak() (streams, tokens int) {
	type change struct {
		at              float64
		streams, tokens int
	}
	var changes []change
	for i, a := range o.actual {
		if a.First > 0 && a.Last > a.First {
			// The ends are trimmed, since one's last token and its successor's first can arrive in either order.
			trim := min(1, (a.Last-a.First)/4)
			changes = append(changes, change{a.First + trim, 1, o.traffic.Requests[i].Prompt}, change{a.Last - trim, -1, -o.traffic.Requests[i].Prompt})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	var now change
	for _, c := range changes {
		now.streams, now.tokens = now.streams+c.streams, now.tokens+c.tokens
		streams, tokens = max(streams, now.streams), max(tokens, now.tokens)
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

// heldBack reports whether the server showed what a full KV cache does, while it had slots to spare:
// a request was queued, or stood still for most of its reply.
func (o *Observation) heldBack(slots int) bool {
	if streams, _ := o.Peak(); streams >= slots && o.traffic.Users > 0 {
		return false
	}
	const fewTokens = 8
	stoodStill := func(a fleet.Outcome) bool {
		return a.First > 0 && a.Made > fewTokens && a.LongestGap > (a.Last-a.First)/2
	}
	return len(o.actual) > 1 && (o.queued(slots) || slices.ContainsFunc(o.actual, stoodStill))
}
