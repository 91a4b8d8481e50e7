package diagnose

import (
	"cmp"
	"fmt"
	"math"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

func warnings(m *results.Method, l level) []results.Warning {
	found, wanted := append([]results.Warning{}, m.FileWarnings...), checks
	if m.Predicted {
		found, wanted = append(found, cmp.Or(m.Prediction, new(results.Prediction)).Warnings...), checksOfPredictions
	}
	for _, check := range wanted {
		if w := check(m, l); w != none {
			found = append(found, w)
		}
	}
	return found
}

// check gives its warning, or none.
type check func(*results.Method, level) results.Warning

var none results.Warning

// checks are in the order in which their warnings are told.
var checks = []check{
	shardOnly, partial, lateStart, warmUpCut,
	warmUpFailed, anyModel, renewalFailed, generatedAudio, unknownAudioLength, garbledReplies, cannotRepeat,
	clientLimited, rateLimited, backlog, shedding, drift,
	serverMismatch, noMetrics, gpuStale, disturbed, noServerProfile,
	capBinding, concurrencyNotReached, requestsLeftOut, buffered, blocks, noITL, rampUp, finalStall,
	promptTruncated, rowsChanged, promptLength, cacheHits, shortOutput, limitIgnored, cutByLimit, noToolCalls,
	abandonedNotFreed, emptyReplies, noUsage, resent, openingBurst, fewSamples,
}

// checksOfPredictions leave out those of a measurement, such as of the client.
var checksOfPredictions = []check{extrapolated, backlog, capBinding, rowsChanged, fewSamples}

func warnIf(found bool, code results.WarningCode, format string, args ...any) results.Warning {
	if !found {
		return none
	}
	return results.Warningf(code, format, args...)
}

func extrapolated(_ *results.Method, l level) results.Warning {
	return warnIf(l.Extrapolated != "", results.WarningExtrapolated, "%s", l.Extrapolated)
}

func value(p *float64) float64 {
	if p == nil {
		return 0
	}
	return *p
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

func clientLimited(m *results.Method, l level) results.Warning {
	finding := clientTrouble(m, l)
	if l.Stopped == results.StoppedResources {
		return results.Warningf(results.WarningClientLimited,
			"The client ran out of files or ports. A lower load needs fewer. Raise ulimit -n.")
	}
	return warnIf(finding != "", results.WarningClientLimited,
		"Our own delays are in these times. %s A lower load helps too, "+
			"and loadtest selftest finds this machine's limit. Give loadtest more CPU.", finding)
}

// clientTrouble sets the client's own delays against the latency that they would distort.
// It gives a sentence, or nothing.
func clientTrouble(m *results.Method, l level) string {
	if l.Stopped == results.StoppedResources {
		return "The client ran out of files or ports."
	}
	if m.Merged != nil && len(m.Merged.ClientLimited) > 0 { // the other shards' requests would dilute the evidence
		return fmt.Sprintf("The client of %s could not keep up.", human.Numbered("shard", m.Merged.ClientLimited))
	}
	first, name := l.TTFT, "a TTFT"
	if first.Count == 0 {
		first, name = l.E2E, "an E2E"
	}
	if first.Count == 0 {
		return ""
	}
	for _, p := range []struct {
		name                   string
		floor                  float64 // ms; plain timers are late by a millisecond or so
		ttft, lag, stall, read *float64
	}{
		{"p50", 2, first.P50, l.Evidence.OwnLag.P50, l.Stall.P50, l.ReadLag.P50},
		{"p95", 5, first.P95, l.Evidence.OwnLag.P95, l.Stall.P95, nil},
		{"p99", 10, first.P99, l.Evidence.OwnLag.P99, l.Stall.P99, nil},
	} {
		limit := max(p.floor, value(p.ttft)/10)
		lag := value(p.lag)
		if lag > limit {
			return fmt.Sprintf("The client sent late: %s at %s, inside %s of %s.",
				human.Ms(lag), p.name, name, human.Ms(*p.ttft))
		}
		// The kernel's stamps stay true until a second chunk lands on an unread one.
		if l.ReadLag.Count > 0 {
			limit = max(limit, value(l.ITL.P50))
		}
		// Read lag is each request's longest, so it is a sign only if the process stalled as well.
		late := max(value(p.stall), min(value(p.read), value(l.Stall.P99)))
		if late > limit {
			return fmt.Sprintf("The client read late: %s at %s, against %s of %s.",
				human.Ms(late), p.name, name, human.Ms(*p.ttft))
		}
	}
	return ""
}

func drift(_ *results.Method, l level) results.Warning {
	if !l.drifted {
		return none
	}
	d, changed := l.Evidence.Drift, "slowed"
	if d.Late < d.Early {
		changed = "sped up"
	}
	return results.Warningf(results.WarningDrift,
		"%s went from %s to %s. The server %s while the load stayed the same, so levels and runs differ by when "+
			"they ran. A neighbour or an autoscaler does that too. Look for heat or a leak.",
		d.Metric, human.Ms(d.Early), human.Ms(d.Late), changed)
}

func backlog(_ *results.Method, l level) results.Warning {
	grew := l.Little.Verdict == stats.Violated
	if grew && share(l.Evidence.StalledInReply, l.Requests.Sent) >= notableShare {
		return results.Warningf(results.WarningBacklog,
			"Stalled requests piled up. They never ended, and a lower --timeout would end them. See the server's log.")
	}
	if n := len(l.Incidents); grew && n > 0 && l.Incidents[n-1].NormalAfter == nil {
		return results.Warningf(results.WarningBacklog,
			"The last incident left a queue. It had not cleared at the end. Run longer to see it clear.")
	}
	if staged := stagedBacklog(l.Level); staged != "" {
		return results.Warningf(results.WarningBacklog,
			"Requests piled up in a stage. There was %s. Lower its rate, unless intended.", staged)
	}
	return warnIf(grew, results.WarningBacklog,
		"The backlog was growing. This load is more than the server can take, "+
			"and a longer run would show worse latencies. Lower the rate.")
}

func shedding(_ *results.Method, l level) results.Warning {
	failed := share(l.Requests.Failed-lostToOutages(l.Level), l.Requests.Sent)
	return warnIf(l.Little.Verdict == stats.Holds && failed > notableShare, results.WarningShedding,
		"%s of requests failed. The queue was stable, but a server that turns load away also has no backlog. "+
			"Lower the load.", human.Percent(failed))
}

func serverMismatch(m *results.Method, l level) results.Warning {
	const (
		fewestToCompare = 10   // samples, for their standard error to mean something
		rounding        = 0.5  // a gauge counts whole requests
		inTransit       = 0.15 // the share that may be on the network or in the server's front end
		standardErrors  = 3
	)
	ours, theirs := value(l.Little.InSystem), l.Little.ServerInSystem
	if theirs == nil || !m.Whole() || l.Server.Samples < fewestToCompare || l.Evidence.Held > 0 {
		return none
	}
	if math.Abs(*theirs-ours) < rounding+inTransit*ours+standardErrors*l.Evidence.ServerNoise {
		return none
	}
	if abandonedNotFreed(m, l) != none {
		return none
	}
	// A gauge that lags shows what we had in flight at some earlier time.
	if l.GaugesLag && *theirs < rounding+(1+inTransit)*float64(l.PeakInFlight) {
		return none
	}
	if *theirs > ours {
		return results.Warningf(results.WarningServerMismatch,
			"The server had more than we sent. We had %s requests in the system and the server counted %s: "+
				"something else is using it, or --metrics-url is another's. Stop other traffic.",
			human.Number(ours), human.Number(*theirs))
	}
	return results.Warningf(results.WarningServerMismatch,
		"The server had less than we sent. We had %s requests in the system and the server counted %s: "+
			"the rest are in the network, a gateway, another replica or the server's front end. Check --metrics-url.",
		human.Number(ours), human.Number(*theirs))
}

func capBinding(_ *results.Method, l level) results.Warning {
	heldBack := l.Evidence.Held > 0 || l.Requests.Unsent > 0 && l.Late == 0
	return warnIf(l.Load.Mode == results.Open && l.Load.Concurrency != nil && heldBack, results.WarningCapBinding,
		"--concurrency held back %s. They waited for up to %s, and %d were never sent. That wait counts as latency. "+
			"Raise it.",
		human.Counted(l.Evidence.Held, "request"), human.Ms(l.Evidence.LongestHeld.Ms()), l.Requests.Unsent)
}

func concurrencyNotReached(m *results.Method, l level) results.Warning {
	if l.Load.Mode != results.Closed || l.Load.Concurrency == nil ||
		m.Arrival().Pause > 0 || !m.Whole() || l.Requests.Sent == 0 {
		return none
	}
	set, reached := *l.Load.Concurrency, *cmp.Or(l.Little.InSystem, new(float64(l.PeakInFlight)))
	const nearlyAll = 0.9 // a user has nothing in flight for a moment between requests
	switch {
	case reached == 0 || reached >= nearlyAll*float64(set):
		return none
	case l.Failures(client.KindRateLimited) > 0:
		return results.Warningf(results.WarningConcurrencyNotReached, "Only %s of %d were busy. "+
			"That is because users waited after being turned away. Use fewer users.", human.Number(reached), set)
	case l.Load.MaxRate > 0:
		return results.Warningf(results.WarningConcurrencyNotReached, "Only %s of %d were busy. "+
			"The other users waited because of --max-rate. Raise --max-rate.", human.Number(reached), set)
	}
	return results.Warningf(results.WarningConcurrencyNotReached,
		"Only %s of %d were busy. The other users had no request in flight%s. Raise --requests.", human.Number(reached),
		set, human.When(l.Requests.Sent < set, ", because there were fewer requests than users"))
}

func requestsLeftOut(_ *results.Method, l level) results.Warning {
	r := l.Requests
	return warnIf(l.Evidence.UnsurePercentile > 0, results.WarningLeftOut,
		"p%v omits %s. Percentiles leave out those that failed, were cancelled or were not sent. "+
			"Had those been slow, it would be higher. Fix errors, or lower the load.",
		l.Evidence.UnsurePercentile, human.Counted(r.Failed+r.Cancelled+r.Unsent, "request"))
}

func rampUp(m *results.Method, l level) results.Warning {
	lasts := m.Arrival().Seconds(value(l.E2E.P50) / 1000)
	if m.Stretch != nil && l.Start == m.Stretch.From && l.Start.Seconds() > lasts {
		return none // the conversations were under way when the stretch began
	}
	tooShort := l.Stopped != results.StoppedSettled && l.Requests.OK > 0 && l.Duration < 2*lasts
	return warnIf(m.Conversation != nil && l.Load.Rate != nil && tooShort, results.WarningRampUp,
		"A conversation lasts about %s. So for much of this level later turns were not yet arriving, "+
			"and the load was lighter. Run several times as long.", human.Ms(1000*lasts))
}

func finalStall(_ *results.Method, l level) results.Warning {
	return warnIf(tally.FinalStall(l.Level) > 0, results.WarningFinalStall,
		"The last requests hung for %s. That is from when the last was sent. The steady rates leave it out; "+
			"throughput counts it. A lower --timeout would end them. See the server's log.",
		human.Ms(1000*tally.FinalStall(l.Level)))
}

func promptTruncated(m *results.Method, l level) results.Warning {
	return warnIf(l.Evidence.Cut > 0, results.WarningPromptTruncated,
		"The server cut %s. So TTFT is for shorter ones.%s Raise its context.", human.Counted(l.Evidence.Cut, "prompt"),
		human.When(m.Server.Context > 0, " A request may hold %s.", human.Counted(m.Server.Context, "token")))
}

func rowsChanged(_ *results.Method, l level) results.Warning {
	if l.Load.Trace == nil {
		return warnIf(l.Skipped > 0, results.WarningRowsChanged,
			"%s had no human turn. Such rows of the data set cannot be sent. Take them out of the file.",
			human.Counted(l.Skipped, "row"))
	}
	return warnIf(l.Skipped+l.Lengths.Clipped > 0, results.WarningRowsChanged,
		"%s did not fit the context. Of those, %s were clipped and %s skipped, so the load was lighter than the "+
			"trace's.%s A larger context would hold them. Add --shrink.",
		human.Counted(l.Skipped+l.Lengths.Clipped, "row"), human.Count(l.Lengths.Clipped), human.Count(l.Skipped),
		human.When(l.Sessions != nil, " Clipped steps are all alike, and hit the cache."))
}

func promptLength(_ *results.Method, l level) results.Warning {
	asked, got := value(l.Lengths.Prompt.Asked), value(l.Lengths.Prompt.Mean)
	const fewTokens, smallShare = 3, 0.02 // prompts are sized without the server's tokenizer, so they are never exact
	isOff := math.Abs(got-asked) > max(fewTokens, smallShare*asked)
	return warnIf(asked > 0 && got > 0 && l.Evidence.Cut == 0 && isOff, results.WarningPromptLength,
		"Prompts had %s tokens, not %s. That is their mean by the server's count, "+
			"in which the chat template counts too, and sets the least. Go by that count.",
		human.Number(got), human.Number(asked))
}

func resent(_ *results.Method, l level) results.Warning {
	return warnIf(l.Requests.Resent > 0, results.WarningResent,
		"%s had to go twice. The server closed a kept connection under each, which went again on a new one "+
			"with the clock running. Raise the server's keep-alive.", human.Counted(l.Requests.Resent, "request"))
}

func openingBurst(_ *results.Method, l level) results.Warning {
	if l.Load.Mode != results.Closed || l.Load.Concurrency == nil || *l.Load.Concurrency == 1 {
		return none
	}
	later := l.Evidence.LaterTTFT
	for _, p := range []struct {
		name       string
		all, later *float64
	}{{"p50", l.TTFT.P50, later.P50}, {"p95", l.TTFT.P95, later.P95}, {"p99", l.TTFT.P99, later.P99}} {
		const timerMs = 1
		if p.later != nil && *p.all > *p.later*clearlySlower+timerMs {
			return results.Warningf(results.WarningOpeningBurst,
				"Users starting together set TTFT %s. It is %s, and %s without their first requests. "+
					"A longer run helps too. Use --stagger.", p.name, human.Ms(*p.all), human.Ms(*p.later))
		}
	}
	return warnIf(later.Count == 0 && l.TTFT.Count > 1, results.WarningOpeningBurst,
		"Each user sent only once. So every request was part of the opening burst. Raise --requests.")
}

func fewSamples(_ *results.Method, l level) results.Warning {
	n, which := cmp.Or(l.TTFT.Count, l.E2E.Count), "p99"
	if n < results.SamplesForP95 {
		which = "p95"
	}
	return warnIf(n > 0 && n < results.SamplesForP99, results.WarningFewSamples,
		"%s needs more than %s. With so few, it is only the slowest one. "+
			"A p99 needs 100, and 299 to bound it with confidence. Run longer.", which, human.Counted(n, "sample"))
}
