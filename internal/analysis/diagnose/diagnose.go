// Package diagnose says what a level's figures mean, and when they should not be trusted.
//
// It works from a level's figures and the tally's evidence, and changes no figure. Its thresholds
// are set so that a mild effect is left unnamed: no cause is better than a wrong one.
package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// level is a level together with the evidence about it.
type level struct {
	*results.Level
	Evidence *tally.Evidence
}

// Annotate writes the warnings and the diagnosis of every level.
func Annotate(run *results.Run, evidence map[*results.Level]*tally.Evidence) {
	if len(run.Levels) == 0 {
		return
	}
	levels := make([]level, len(run.Levels))
	for i, l := range run.Levels {
		levels[i] = level{l, evidence[l]}
	}
	lightest := slices.MinFunc(levels, func(a, b level) int { return cmp.Compare(inSystem(a), inSystem(b)) })
	for _, l := range levels {
		l.Warnings = warnings(&run.Method, l)
		l.Diagnosis = (&examination{level: l, method: &run.Method, lightest: lightest}).diagnose()
		l.Diagnosis.Arithmetic = arithmetic(&run.Method, l)
	}
	markKnee(levels)
}

// inSystem is about how many requests were in the system, by Little's law.
func inSystem(l level) float64 {
	if l.E2E.Mean == nil {
		return math.Inf(1)
	}
	return *l.E2E.Mean * value(l.Throughput.Requests)
}

// markKnee finds the level with the most throughput for its latency, if a heavier one has clearly less.
// That ratio is Kleinrock's "power", which peaks where a queue begins to form.
func markKnee(levels []level) {
	power := func(l level) float64 {
		return value(cmp.Or(l.Steady.OutputTokens, l.Throughput.OutputTokens)) / max(value(l.E2E.Mean), 1e-9)
	}
	knee := slices.MaxFunc(levels, func(a, b level) int { return cmp.Compare(power(a), power(b)) })
	knee.Diagnosis.Knee = slices.ContainsFunc(levels, func(l level) bool {
		return l.Load.Mode == knee.Load.Mode && inSystem(l) > 1.2*inSystem(knee) && power(l) < 0.85*power(knee)
	})
}

// examination is one level under diagnosis. Its times are means, in milliseconds.
type examination struct {
	level
	method   *results.Method
	lightest level

	ttft, e2e, queue, prefill, contention float64
	soloITL                               float64 // 0 if unknown
}

func (r *examination) diagnose() results.Diagnosis {
	found := func(cause, format string, args ...any) results.Diagnosis {
		return results.Diagnosis{Cause: cause, Evidence: strings.TrimSpace(fmt.Sprintf(format, args...))}
	}
	n, f := r.Requests, r.Evidence.Breakdown
	switch finding, _ := clientTrouble(r.method, r.level); {
	case finding != "":
		return found("client", "%s These figures are partly the client's.", finding)
	case share(n.Failed, n.Sent) >= 0.05:
		return found("errors", "%d of %d requests failed, most as %s. The latencies are of the rest only.", n.Failed, n.Sent, r.Errors[0].Kind)
	case !r.method.Whole():
		return found("unknown", "Only some shards' requests are here, so what else the server was doing is not known.")
	case f.Requests < 5:
		return found("unknown", "Only %s had output: too few to tell.", human.Counted(f.Requests, "request"))
	case 2*r.Evidence.Buffered > n.OK:
		return found("unknown", "Replies arrived all at once, so waiting cannot be told from decoding.")
	}
	r.measure()
	slowdown := value(r.ITL.Mean) / cmp.Or(r.soloITL, math.Inf(1))
	decode := f.Decode / float64(f.Requests)

	// Each cause that shows is weighed by the time that it adds to a request.
	d, most := found("none", "Requests hardly waited, and streamed about as fast as one alone."), 0.0
	if r.soloITL == 0 && f.MeanBatch > 1.5 {
		d = found("unknown", "Requests hardly waited, but there is no ITL of a lone request to set this one against; add --concurrency 1 to the sweep.")
	}
	consider := func(shows bool, adds float64, candidate results.Diagnosis) {
		if shows && adds > most {
			d, most = candidate, adds
		}
	}
	held, cold := f.Held/float64(f.Requests), f.Cold/float64(f.Requests)
	consider(r.prefill > 0.3*r.e2e && value(r.Lengths.Prompt.Mean) >= 256, r.prefill, found("prefill",
		"Reading a prompt of %s tokens takes about %s of the %s E2E, even with no wait. Shorter or cached prompts would help most.",
		human.Number(value(r.Lengths.Prompt.Mean)), human.Ms(r.prefill), human.Ms(r.e2e)))
	consider(slowdown > 1.25 && f.MeanBatch > 1.5, decode*(1-1/slowdown)+r.contention, found("batching",
		"About %s streams decoded at once, and ITL was %s against %s alone. Each user is slower so that more are served together.",
		human.Number(math.Round(f.MeanBatch)), human.Ms(value(r.ITL.Mean)), human.Ms(r.soloITL)))
	// A wait counts double, since it is pure loss, while batching at least buys throughput.
	consider(r.queue > 0.3*r.ttft && r.queue > 0.03*r.e2e, 2*r.queue, found("queueing", "%s", r.queueEvidence()))
	consider(held > 0.3*r.ttft, 2*held, found("queueing",
		"Requests waited for this client's --concurrency cap, about %s of the %s TTFT, before the server saw them.", human.Ms(held), human.Ms(r.ttft)))
	consider(f.ColdStarts > 0 && (cold > 0.2*r.ttft || share(f.ColdStarts, f.Requests) >= 0.01), 2*cold, found("cold_start",
		"%d of %d requests took about %s longer to start than a warm one, as when the model has to be loaded. Keep it loaded, or warm it up.",
		f.ColdStarts, f.Requests, human.Ms(f.Cold/float64(max(1, f.ColdStarts)))))
	d.Streams = f.Streams
	if r.queue > 0.1*r.ttft && f.Waited >= 3 && r.ITL.Count > 0 {
		d.Slots = &f.Streams
	}
	return d
}

func (r *examination) measure() {
	f := r.Evidence.Breakdown
	n := float64(f.Requests)
	r.ttft = f.TTFT / n
	r.e2e = value(r.E2E.Mean)
	r.queue = f.Queue / n
	r.prefill = f.Prefill / n
	unexplained := max(0, r.ttft-r.prefill-(f.Held+f.Cold)/n)
	// By Little's law, the server's own count of waiting requests is a wait too.
	if v, rate := r.Server, value(r.Throughput.Requests); v != nil && v.Samples >= 5 && rate > 0 && v.Waiting > (v.Running+v.Waiting)/4 {
		r.queue = max(r.queue, min(unexplained, 1000*v.Waiting/rate))
	}
	r.contention = max(0, unexplained-r.queue)
	r.soloITL = cmp.Or(f.AloneITL, r.lightest.Evidence.Breakdown.AloneITL, r.method.WarmITL)
	if f.Streams == 1 {
		r.soloITL = value(r.ITL.Mean)
	}
}

func (r *examination) queueEvidence() string {
	f := r.Evidence.Breakdown
	who := fmt.Sprintf("%d of %d requests had to wait", f.Waited, f.Requests)
	if c := r.Load.Concurrency; r.Load.Mode == results.Closed && c != nil && *c > f.Streams && *c <= r.PeakInFlight &&
		r.method.Arrival().Pause == 0 && r.Load.MaxRate == 0 {
		who = fmt.Sprintf("%d of %d requests were waiting", *c-f.Streams, *c)
	}
	text := fmt.Sprintf("%s, about %s of the %s mean TTFT", who, human.Ms(r.queue), human.Ms(r.ttft))
	if v := r.Server; v != nil {
		text += fmt.Sprintf("; the server counted %s waiting", human.Number(v.Waiting))
	}
	switch {
	case r.ITL.Count == 0:
		return text + "."
	case f.Streams == 1:
		return text + ". Streams never overlapped, so the server runs one request at a time."
	}
	return text + fmt.Sprintf(". At most %d streams decoded at once, so the server has about that many slots.", f.Streams)
}

// arithmetic works out what users would otherwise do by hand.
func arithmetic(m *results.Method, l level) (sentences []string) {
	for _, o := range m.SLOs {
		tokens := value(l.Lengths.Output.Mean)
		if o.Metric != slo.E2E || l.TTFT.P95 == nil || tokens < 2 {
			continue
		}
		sentence := fmt.Sprintf("A TTFT p95 of %s leaves no time to decode within %s.", human.Ms(*l.TTFT.P95), o)
		if left := o.Limit.Ms() - *l.TTFT.P95; left > 0 {
			sentence = fmt.Sprintf("After a TTFT p95 of %s, %s allows an ITL of at most %s for %s tokens.",
				human.Ms(*l.TTFT.P95), o, human.Ms(left/(tokens-1)), human.Number(tokens))
		}
		sentences = append(sentences, sentence)
	}
	if m.Chain < 2 || l.E2E.P99 == nil {
		return sentences
	}
	chance := func(each float64) string { return human.Percent(1 - math.Pow(each, float64(m.Chain))) }
	sentence := fmt.Sprintf("Of chains of %d independent calls, %s have one slower than the E2E p99 of %s", m.Chain, chance(0.99), human.Ms(*l.E2E.P99))
	for _, v := range l.Verdicts() {
		if v.Attainment != nil {
			sentence += fmt.Sprintf("; %s have one that misses %s", chance(*v.Attainment), v.Objective)
		}
	}
	return append(sentences, sentence+".")
}
