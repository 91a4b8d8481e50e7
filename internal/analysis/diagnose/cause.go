package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// examination is one level under diagnosis. Its times are means, in milliseconds.
type examination struct {
	level
	method   *results.Method
	lightest level
	// speedSteady says that the server did not drift, so that ITLs from different times can be compared.
	speedSteady bool

	ttft, e2e, decode, queue, prefill, contention float64
	soloITL                                       float64 // 0 if unknown
}

// candidate is a cause that shows, with the time that it adds to a request.
type candidate struct {
	results.Diagnosis
	adds float64
}

func found(cause results.Cause, format string, args ...any) results.Diagnosis {
	return results.Diagnosis{Cause: cause, Evidence: strings.TrimSpace(fmt.Sprintf(format, args...))}
}

// waitCounts makes a wait count double, since it is pure loss, while batching at least buys throughput.
const waitCounts = 2

var mildCauses = []results.Cause{results.CauseNone, results.CauseUnknown, results.CausePrefill, results.CauseBatching}

func (r *examination) diagnose() results.Diagnosis {
	if d, ok := r.overriding(); ok {
		return d
	}
	r.measure()
	best := candidate{Diagnosis: r.nothingStandsOut()}
	suspects := []func() candidate{
		r.longPrefill, r.slowStreams, r.queueing, r.clientCap, r.coldStarts, r.lateStarts, r.pauses,
	}
	for _, look := range suspects {
		c := look()
		if c.adds > best.adds {
			best = c
		}
	}
	best = r.orStandstills(best)
	// A full KV cache is what makes the queue and the pauses.
	if d, ok := r.preemption(); ok {
		best.Diagnosis = d
	}
	// Prompts that are read again in turn are what fills it.
	leastAdded := muchEvicted
	if slices.Contains(mildCauses, best.Cause) {
		leastAdded = someEvicted
	}
	if d, ok := r.eviction(leastAdded); ok {
		best.Diagnosis = d
	}
	f := r.Evidence.Breakdown
	best.Streams = f.Streams
	if r.queue > slotsShare*r.ttft && f.Waited >= fewestWaiting &&
		r.ITL.Count > 0 && best.Cause != results.CausePreemption && best.Cause != results.CauseEviction {
		best.Slots = &f.Streams
	}
	return best.Diagnosis
}

// overriding finds what makes the split of the requests' time beside the point, or impossible.
func (r *examination) overriding() (_ results.Diagnosis, ok bool) {
	n, f := r.Requests, r.Evidence.Breakdown
	stalled := r.Failures(stats.KindStalled)
	// Where requests that did start had to queue too, those that never did were starved in that queue.
	if f.Waited-f.NeverStarted >= max(fewestWaiting, f.Requests/10) &&
		2*f.NeverStarted >= stalled-r.Evidence.StalledInReply {
		stalled = r.Evidence.StalledInReply
	}
	// So were they behind prompts that had to be read again.
	if _, evicts := r.eviction(muchEvicted); evicts {
		stalled = r.Evidence.StalledInReply
	}
	otherFailures := n.Failed - r.Failures(stats.KindStalled)

	switch finding := clientTrouble(r.method, r.level); {
	case finding != "":
		return found(results.CauseClient, "%s These figures are partly the client's.", finding), true
	case stalled > otherFailures && share(stalled, n.Sent) >= tailShare || stalled > 0 && r.UsersStalled():
		return found(results.CauseStalls, "%s requests went silent and never ended, and count as failed. "+
			"Look for a hung worker, or a gateway that loses streams.", outOf(stalled, n.Sent)), true
	case share(otherFailures+stalled, n.Sent) >= notableShare:
		return found(results.CauseErrors, "%s requests failed, most as %s%s. The latencies are of the rest only.",
			outOf(n.Failed, n.Sent), r.Errors[0].Kind,
			human.When(2*lostToOutages(r.Level) > n.Failed, ", in an outage")), true
	case r.method.Streams() && r.method.Prediction != nil && r.method.Prediction.Unknown != stats.Latencies{}:
		return found(results.CauseUnknown, "The fit was given too little to tell waiting from decoding."), true
	case !r.method.Whole():
		return found(results.CauseUnknown,
			"Only some shards' requests are here, so what else the server was doing is not known."), true
	case !r.method.Streams() && n.OK >= fewestRequests:
		return r.withoutStreams(), true
	case f.Requests < fewestRequests:
		hadOutput := max(f.Requests-f.NeverStarted, min(n.OK-n.Empty, fewestRequests-1))
		return found(results.CauseUnknown, "Only %s had output: too few to tell.",
			human.Counted(hadOutput, "request")), true
	case 2*r.Evidence.Buffered > n.OK:
		return found(results.CauseUnknown,
			"Replies arrived all at once, so waiting cannot be told from decoding."), true
	}
	return results.Diagnosis{}, false
}

// withoutStreams is for replies that are no stream of tokens.
// It has only their times and the server's own metrics to go by.
func (r *examination) withoutStreams() results.Diagnosis {
	if d, ok := r.preemption(); ok {
		return d
	}
	if stood, delay := r.standstill(); delay > feltShare*value(r.E2E.Mean)*float64(r.Requests.OK) {
		return stood
	}
	const alone = 1.2 // requests in the system
	e2e, lone := value(r.E2E.Mean), value(r.lightest.E2E.Mean)
	hasLone := inSystem(r.lightest) <= alone && r.speedSteady
	switch v := r.Server; {
	case countsAQueue(v):
		return found(results.CauseQueueing, "The server counted %s requests waiting, and %s running.",
			human.Number(v.Waiting), human.Number(v.Running))
	case r.Little.Verdict == stats.Violated:
		return found(results.CauseQueueing, "More requests arrived than left, so they piled up.")
	case r.PeakInFlight == 1:
		return found(results.CauseNone, "Each request had the server to itself.")
	case hasLone && r.lightest.Level != r.Level && e2e <= clearlySlower*lone:
		return found(results.CauseNone, "Requests took about as long as one alone.")
	case hasLone && r.lightest.Level != r.Level && r.streamsAudio():
		return r.againstLoneStream()
	case hasLone && r.lightest.Level != r.Level:
		return found(results.CauseUnknown, "Requests took %s, against %s alone. "+
			"Without a stream, waiting cannot be told from working together.", human.Ms(e2e), human.Ms(lone))
	}
	return found(results.CauseUnknown, "%sAdd --concurrency 1 to the sweep, to see how long a request takes alone.",
		human.When(r.TTFT.Count == 0, "Without a stream, waiting cannot be told from working. "))
}

// streamsAudio reports whether a lone request spends a good part of its time after its first output.
func (r *examination) streamsAudio() bool {
	lone := r.lightest
	return r.TTFT.Count > 0 && lone.TTFT.Count > 0 && value(lone.TTFT.Mean) < mostShare*value(lone.E2E.Mean)
}

// againstLoneStream tells whether the time that load added came before the first output, or after it.
func (r *examination) againstLoneStream() results.Diagnosis {
	first, loneFirst := value(r.TTFT.Mean), value(r.lightest.TTFT.Mean)
	rest, loneRest := value(r.E2E.Mean)-first, value(r.lightest.E2E.Mean)-loneFirst
	cause := results.CauseBatching
	// A slower server is slower to start too, which is no wait.
	if wait := first - loneFirst*max(1, rest/loneRest); waitCounts*wait > rest-loneRest {
		cause = results.CauseQueueing
	}
	return found(cause, "Requests took %s to begin, against %s alone, and then %s to end, against %s.",
		human.Ms(first), human.Ms(loneFirst), human.Ms(rest), human.Ms(loneRest))
}

// gauges are the server's own counts, or in a prediction the model's. It is nil without either.
func (r *examination) gauges() *results.ServerView {
	e := r.Engine
	if e == nil {
		return r.Server
	}
	return &results.ServerView{Samples: fewestSamples, Running: e.Running, Waiting: e.Waiting, PeakKV: &e.PeakKV}
}

// countsAQueue reports whether the server's own gauges, if there are any, show a queue.
func countsAQueue(v *results.ServerView) bool {
	return v != nil && v.Samples >= fewestSamples && v.Waiting > waitingShare*(v.Running+v.Waiting)
}

// each spreads a sum of time over the requests.
func (r *examination) each(sum float64) float64 { return sum / float64(r.Evidence.Breakdown.Requests) }

func (r *examination) measure() {
	f := r.Evidence.Breakdown
	r.ttft = r.each(f.TTFT)
	r.decode = r.each(f.Decode)
	r.e2e = r.ttft + r.decode
	r.queue = r.each(f.Queue)
	r.prefill = r.each(f.Prefill)
	unexplained := max(0, r.ttft-r.prefill-r.each(f.Held+f.Cold))
	// By Little's law, the server's own count of waiting requests is a wait too.
	rate := value(r.Throughput.Requests)
	if rate > 0 && countsAQueue(r.gauges()) {
		r.queue = max(r.queue, min(unexplained, 1000*r.gauges().Waiting/rate))
	}
	r.contention = max(0, unexplained-r.queue)
	if r.speedSteady && r.method.OneModel() {
		r.soloITL = cmp.Or(f.AloneITL, r.lightest.Evidence.Breakdown.AloneITL, r.method.WarmITL)
	}
	if f.Streams == 1 {
		r.soloITL = value(r.ITL.Mean)
	}
}

// nothingStandsOut says "none" only if that is known.
func (r *examination) nothingStandsOut() results.Diagnosis {
	f := r.Evidence.Breakdown
	switch {
	case r.Little.Verdict == stats.Violated:
		return found(results.CauseUnknown,
			"More requests arrived than left, but where they lost their time does not show.")
	case r.contention > mostShare*r.ttft && r.contention > mainShare*r.e2e:
		return found(results.CauseUnknown,
			"Requests took %s longer to start than one alone, though no slot seemed to be lacking.",
			human.Ms(r.contention))
	case r.each(f.ReportedLoad) > max(notableLoadMs, r.ttft/2):
		return found(results.CauseUnknown, "The server puts %s of every TTFT down to loading. "+
			"That is its own overhead, unless it unloads the model after each request.",
			human.Ms(r.each(f.ReportedLoad)))
	case r.drifted || !r.speedSteady && f.MeanBatch > sharedBatch:
		return found(results.CauseUnknown, "Requests hardly waited, but the server's speed drifted during the run, "+
			"so load cannot be told from time as the cause of its ITL.")
	case !r.method.OneModel() && f.MeanBatch > sharedBatch:
		return found(results.CauseUnknown,
			"Streamed requests hardly waited. They went to several models, so see the figures of each for its speed.")
	case r.soloITL == 0 && f.MeanBatch > sharedBatch:
		return found(results.CauseUnknown, "Requests hardly waited, "+
			"but there is no ITL of a lone request to set this one against; add --concurrency 1 to the sweep.")
	}
	return found(results.CauseNone, "Requests hardly waited, and streamed about as fast as one alone.")
}

func (r *examination) longPrefill() candidate {
	tokens := value(r.Lengths.Prompt.Mean)
	if r.prefill <= mainShare*r.e2e || tokens < longPromptTokens {
		return candidate{}
	}
	return candidate{found(results.CausePrefill,
		"Reading a prompt of %s tokens takes about %s of the %s E2E, even with no wait. "+
			"Shorter or cached prompts would help most.",
		human.Number(tokens), human.Ms(r.prefill), human.Ms(r.e2e)), r.prefill}
}

// slowStreams looks for uneven replicas, and else for batching.
func (r *examination) slowStreams() candidate {
	f := r.Evidence.Breakdown
	s := f.Speeds
	if s != nil && r.method.OneModel() {
		slowTime := float64(s.Slow) * s.SlowITL
		lost := float64(s.Slow) * (s.SlowITL - s.FastITL) / (slowTime + float64(s.Fast)*s.FastITL)
		return candidate{found(results.CauseUneven,
			"Under the same load, %s streamed at an ITL of %s, and %s at %s. "+
				"Look for a slower replica or GPU behind this address.",
			human.Counted(s.Fast, "request"), human.Ms(s.FastITL), human.Count(s.Slow), human.Ms(s.SlowITL)),
			lost*r.decode + r.contention}
	}
	if r.soloITL == 0 || f.Decode <= 0 {
		return candidate{}
	}
	unpaused := 1 - f.Paused.Sum/f.Decode
	slowdown := unpaused * value(r.ITL.Mean) / r.soloITL
	if slowdown <= clearlySlower || f.MeanBatch <= sharedBatch {
		return candidate{}
	}
	adds := unpaused*r.decode*(1-1/slowdown) + max(0, r.contention-r.each(f.HeldUp.Sum))
	return candidate{found(results.CauseBatching,
		"About %s streams decoded at once, so ITL was %s against %s alone, and the mean TTFT %s against about %s. "+
			"Each user is slower so that more are served together.",
		human.Number(math.Round(f.MeanBatch)), human.Ms(value(r.ITL.Mean)), human.Ms(r.soloITL),
		human.Ms(r.ttft), human.Ms(r.prefill)), adds}
}

func (r *examination) queueing() candidate {
	switch {
	case r.queue > mainShare*r.ttft && r.queue > feltShare*r.e2e:
		return candidate{found(results.CauseQueueing, "%s", r.queueEvidence()), waitCounts * r.queue}
	case r.Little.Verdict == stats.Violated && r.contention > mostShare*r.e2e:
		return candidate{found(results.CauseQueueing,
			"More requests arrived than were let in, and they waited about %s of the %s mean TTFT. "+
				"The server's slots were not full, so look at a gateway's limit.",
			human.Ms(r.contention), human.Ms(r.ttft)), waitCounts * (r.contention + r.queue)}
	}
	return candidate{}
}

func (r *examination) queueEvidence() string {
	f := r.Evidence.Breakdown
	who := outOf(f.Waited, f.Requests) + " requests had to wait"
	c := r.Load.Concurrency
	if r.Load.Mode == results.Closed && c != nil && *c > f.Streams && *c <= r.PeakInFlight &&
		r.method.Arrival().Pause == 0 && r.Load.MaxRate == 0 {
		who = outOf(*c-f.Streams, *c) + " requests were waiting"
	}
	// The streams show only a wait for another's end. A wait for other prompts to be read shows in the gauges alone.
	onlyCounted := r.each(f.Queue) < r.queue/2
	if onlyCounted {
		who = "Requests waited in the server's queue"
	}
	text := fmt.Sprintf("%s, about %s of the %s mean TTFT", who, human.Ms(r.queue), human.Ms(r.ttft))
	text += human.When(f.NeverStarted > 0, ", with %s still waiting at the end", human.Count(f.NeverStarted))
	v := r.gauges()
	if v != nil {
		text += fmt.Sprintf("; the %s counted %s waiting", cmp.Or(human.When(r.Engine != nil, "model"), "server"),
			human.Number(v.Waiting))
		kv := value(v.PeakKV)
		if kv >= fullKVCache {
			return text + fmt.Sprintf(". Its KV cache was up to %s full, which may be what kept them out.",
				human.Percent(kv))
		}
	}
	switch {
	case r.ITL.Count == 0:
		return text + "."
	case onlyCounted:
		return text + ". No slot seemed to be lacking, so they probably waited for other prompts to be read."
	case f.Streams == 1:
		return text + ". Streams never overlapped, so the server runs one request at a time."
	}
	return text + fmt.Sprintf(". At most %d streams decoded at once, so the server has about that many slots.",
		f.Streams)
}

func (r *examination) clientCap() candidate {
	held := r.each(r.Evidence.Breakdown.Held)
	if held <= mainShare*r.ttft {
		return candidate{}
	}
	return candidate{found(results.CauseQueueing,
		"Requests waited for this client's --concurrency cap, about %s of the %s TTFT, before the server saw them.",
		human.Ms(held), human.Ms(r.ttft)), waitCounts * held}
}

func (r *examination) coldStarts() candidate {
	f := r.Evidence.Breakdown
	cold := r.each(f.Cold)
	if f.ColdStarts == 0 || cold <= coldShare*r.ttft && share(f.ColdStarts, f.Requests) < tailShare {
		return candidate{}
	}
	return candidate{found(results.CauseColdStart,
		"%s requests took about %s longer to start than a warm one, as when the model has to be loaded. "+
			"Keep it loaded, or warm it up.",
		outOf(f.ColdStarts, f.Requests), human.Ms(f.Cold/float64(f.ColdStarts))), waitCounts * cold}
}

func recurs(count, requests int) bool {
	return count >= fewestRecurring && share(count, requests) >= recurringShare
}

// lateStarts and pauses say what was seen, since several things look the same from outside.
func (r *examination) lateStarts() candidate {
	f := r.Evidence.Breakdown
	if !recurs(f.HeldUp.Count, f.Requests) {
		return candidate{}
	}
	return candidate{found(results.CauseUnknown,
		"%s requests waited up to %s to start, though no slot seemed to be lacking. "+
			"The server may pause now and then or have gained slots, or a gateway may hold requests.",
		outOf(f.HeldUp.Count, f.Requests), human.Ms(f.HeldUp.Longest)), r.each(f.HeldUp.Sum)}
}

func (r *examination) pauses() candidate {
	f := r.Evidence.Breakdown
	if !recurs(f.Paused.Count, f.Requests) {
		return candidate{}
	}
	return candidate{found(results.CauseUnknown,
		"%s replies stopped for up to %s and then went on. "+
			"The server may pause now and then, or preempt requests; its metrics would tell.",
		outOf(f.Paused.Count, f.Requests), human.Ms(f.Paused.Longest)), r.each(f.Paused.Sum)}
}

func (r *examination) preemption() (_ results.Diagnosis, ok bool) {
	var count, peakKV float64
	if r.Engine != nil {
		count, peakKV = float64(r.Engine.Preemptions), r.Engine.PeakKV
	}
	for _, s := range r.Samples {
		count = max(count, value(s.Preemptions))
		peakKV = max(peakKV, value(s.KVUsage))
	}
	fullness := human.When(peakKV > 0, ", with its KV cache up to %s full", human.Percent(peakKV))
	return found(results.CausePreemption,
		"The server put running requests back in its queue %s in %s%s. "+
			"Each such reply stops until there is room again. Give it more KV cache, or let fewer run at once.",
		human.Counted(int(count), "time"), human.Counted(r.Requests.Sent, "request"), fullness,
	), count >= max(fewestRecurring, recurringShare*float64(r.Requests.Sent))
}

func outOf(part, whole int) string { return human.Count(part) + " of " + human.Count(whole) }
