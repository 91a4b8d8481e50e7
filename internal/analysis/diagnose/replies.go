package diagnose

import (
	"cmp"
	"maps"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/withheld"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file has the warnings about what the server made of our requests.

func warmUpFailed(m *results.Method, _ level) results.Warning {
	f := m.WarmUpFailures
	if f == nil {
		return none
	}
	return results.Warningf(results.WarningWarmUpFailed,
		"%d of %s failed (%s). That was in the warm-up (%s), so the first measured ones may have met a cold server. "+
			"See the server's log.", f.Failed, human.Counted(f.Sent, "request"), f.Kind, f.Example)
}

func anyModel(m *results.Method, _ level) results.Warning {
	if !m.Server.AnyModel {
		return none
	}
	return AnyModel(m.Model)
}

func renewalFailed(m *results.Method, _ level) results.Warning {
	if !m.RenewalFailed {
		return none
	}
	return RenewalFailed()
}

// RenewalFailed is the same in a run and in a probe.
func RenewalFailed() results.Warning {
	return results.Warningf(results.WarningRenewalFailed,
		"The credentials were not renewed. So the last key or AWS credentials stayed in use. Any request that "+
			"failed as unauthorized may be due to that, and not to the server. Try that by hand.")
}

// AnyModel is the same in a run and in a probe.
func AnyModel(model string) results.Warning {
	return results.Warningf(results.WarningAnyModel, "The server does not list %q. "+
		"It answers to any name, so these figures may be another model's. Check --model.", model)
}

func generatedAudio(m *results.Method, _ level) results.Warning {
	generated := slices.ContainsFunc(m.Workload, func(c results.Class) bool { return c.AudioLength > 0 })
	return warnIf(generated, results.WarningGeneratedAudio,
		"The sound was not speech. It was generated, and a model does less work on that than on speech. "+
			"Try a real --dataset.")
}

func unknownAudioLength(_ *results.Method, l level) results.Warning {
	return warnIf(l.RTF != nil && l.AudioLength.Count < l.Requests.OK && l.Throughput.Audio == nil,
		results.WarningUnknownAudio, "Some sounds have no RTF or underrun. Their length is not known. Use WAV.")
}

func rateLimited(_ *results.Method, l level) results.Warning {
	rejected := l.Failures(client.KindRateLimited)
	if l.Load.Mode == results.Open {
		return warnIf(rejected > 0, results.WarningRateLimited,
			"A quota turned away %s of %s. So these figures show a rate limit and not what the server can do. "+
				"--concurrency with --max-rate keeps under it too. Lower --rate.",
			human.Count(rejected), human.Counted(l.Requests.Sent, "request"))
	}
	return warnIf(rejected > 0, results.WarningRateLimited,
		"A quota turned away %s of %s. So these figures show a rate limit and not what the server can do. "+
			"--max-rate 60/m would keep under one of 60 a minute. Set --max-rate.",
		human.Count(rejected), human.Counted(l.Requests.Sent, "request"))
}

func buffered(m *results.Method, l level) results.Warning {
	least := notableShare
	if clientTrouble(m, l) != "" { // the replies that ended while the client stood still came all at once too
		least = 0.5
	}
	return warnIf(share(l.Evidence.Buffered, l.Requests.OK) > least, results.WarningBuffered,
		"%s replies came all at once. So their TTFT includes the decoding, and their ITL cannot be known. "+
			"A gateway on the way may hold them back. Turn off proxy buffering.",
		outOf(l.Evidence.Buffered, l.Requests.OK))
}

func blocks(_ *results.Method, l level) results.Warning {
	return warnIf(share(l.Evidence.InBlocks, l.Requests.OK) > notableShare, results.WarningBlocks,
		"%s replies came in blocks. A content filter on the way does that. "+
			"Their TTFT includes decoding the first block, and their ITL is that of the later ones. Go by E2E, "+
			"not TTFT.",
		outOf(l.Evidence.InBlocks, l.Requests.OK))
}

var whyNoITL = map[string]string{
	withheld.Reasoning: "their reasoning was hidden or summarised, and the answer alone could not be timed",
	withheld.ToolCall:  "a tool parser kept back an unknown number of their tokens",
	withheld.Blocks:    "most of their text came in one block",
	withheld.Unseen:    "the server counted more tokens than it streamed, and did not say when it made them",
}

func noITL(_ *results.Method, l level) results.Warning {
	var total int
	var commonest string
	for _, reason := range slices.Sorted(maps.Keys(l.Evidence.NoITL)) {
		total += l.Evidence.NoITL[reason]
		if l.Evidence.NoITL[reason] > l.Evidence.NoITL[commonest] {
			commonest = reason
		}
	}
	return warnIf(total > 0, results.WarningNoITL,
		"%s replies have no ITL. That is because %s. Go by TTFT and E2E.",
		outOf(total, l.Requests.OK), cmp.Or(whyNoITL[commonest], "their tokens were kept back"))
}

func cacheHits(m *results.Method, l level) results.Warning {
	if l.Tokens.Prompt == nil {
		return none
	}
	stray, witness := share(l.Evidence.StrayCached, *l.Tokens.Prompt), ""
	if l.Tokens.Cached == nil { // its replies do not say, but its metrics may
		for _, s := range l.Samples {
			if s.PrefixHits != nil {
				stray, witness = *s.PrefixHits-share(l.Evidence.MayBeCached, *l.Tokens.Prompt), ", by its metrics"
			}
		}
	}
	if slices.ContainsFunc(m.Workload, func(c results.Class) bool { return c.Unique != "" }) {
		return warnIf(stray > notableShare, results.WarningCacheHits,
			"%s of prompt tokens were cached. The server's cache supplied them%s, though they were not meant to be "+
				"shared, which lowers TTFT. An earlier run may have sent the same file. Add --unique always.",
			human.Percent(stray), witness)
	}
	return warnIf(stray > notableShare, results.WarningCacheHits,
		"%s of prompt tokens were cached. The server's cache supplied them%s, though they were not meant to be "+
			"shared, which lowers TTFT. Its prefix cache can also be turned off. Use longer prompts.",
		human.Percent(stray), witness)
}

func shortOutput(m *results.Method, l level) results.Warning {
	asked, got := value(l.Lengths.Output.Asked), value(l.Lengths.Output.Mean)
	return warnIf(share(l.Evidence.Short, l.Requests.OK) > notableShare && !m.NaturalLength, results.WarningShortOutput,
		"%s replies ended early. They had %s tokens on average, of the %s asked. E2E and throughput are for "+
			"the shorter replies. --ignore-eos helps if the server obeys it. Lower --output-tokens.",
		outOf(l.Evidence.Short, l.Requests.OK), human.Number(got), human.Number(asked))
}

func limitIgnored(_ *results.Method, l level) results.Warning {
	asked, got := value(l.Lengths.Output.Asked), value(l.Lengths.Output.Mean)
	return warnIf(l.Evidence.Long > 0, results.WarningLimitIgnored,
		"%s replies were too long. They had %s tokens on average, of the %s asked. "+
			"E2E is for the longer replies. "+
			"They ran past their token limit, which the server may call something else. Try --extra-body.",
		outOf(l.Evidence.Long, l.Requests.OK), human.Number(got), human.Number(asked))
}

func emptyReplies(_ *results.Method, l level) results.Warning {
	return warnIf(l.Requests.Empty > 0, results.WarningEmptyReplies,
		"%s replies had no output. They have no latency, and miss every latency SLO. "+
			"Real prompts from --dataset may help. See the server's log.", outOf(l.Requests.Empty, l.Requests.OK))
}

func noUsage(m *results.Method, l level) results.Warning {
	effect := "So chunks were counted. If a chunk holds several tokens, ITL is too high and throughput too low."
	if !m.Streams() {
		effect = "So their tokens are missing from the throughput."
	}
	return warnIf(l.Evidence.NoUsage > 0, results.WarningNoUsage,
		"%s replies had no token count. %s A gateway may drop it. Have the server send it.",
		outOf(l.Evidence.NoUsage, l.Requests.OK), effect)
}

func cutByLimit(_ *results.Method, l level) results.Warning {
	return warnIf(l.Requests.CutByLimit > 0, results.WarningCutByLimit,
		"%s replies ended mid-JSON. The token limit ended them, "+
			"and they count neither as errors nor as goodput. "+
			"Raise --output-tokens.", outOf(l.Requests.CutByLimit, l.Requests.OK))
}

func noToolCalls(_ *results.Method, l level) results.Warning {
	return warnIf(l.Evidence.OfferedTools > 0 && l.Evidence.CalledTools == 0, results.WarningNoToolCalls,
		"No reply called a tool. So no results were sent. The server needs a tool parser. Try --tool-choice required.")
}

func abandonedNotFreed(_ *results.Method, l level) results.Warning {
	kept := l.Server != nil && l.Server.FreedAbandoned != nil && !*l.Server.FreedAbandoned
	return warnIf(kept, results.WarningAbandonedNotFreed,
		"Work went on after users left. The server kept generating for them, which slowed the others. "+
			"A closed connection may not be reaching it. Check any gateway.")
}
