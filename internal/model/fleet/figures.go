package fleet

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Ranged are the figures that a level has ranges for.
var Ranged = append(slices.Clone(results.Latencies), results.RequestRate, results.TokenRate)

// latency gathers one time of each request.
type latency struct {
	// sample has each value as often as its weight says, over all. owed is the weight not yet in it.
	sample            []float64
	owed, sum, weight float64
}

func (l *latency) add(value, weight float64) {
	l.sum += weight * value
	l.weight += weight
	for l.owed += weight; l.owed >= 0.5; l.owed-- {
		l.sample = append(l.sample, value)
	}
}

// at gives a percentile or the mean. The sample must be sorted. It interpolates, and so moves smoothly with the model.
func (l *latency) at(percentile float64) float64 {
	if percentile == results.Mean {
		return l.sum / l.weight
	}
	place, along := math.Modf(percentile / 100 * float64(len(l.sample)-1))
	below := int(place)
	return l.sample[below]*(1-along) + l.sample[min(below+1, len(l.sample)-1)]*along
}

// sampling gives the weight that keeps a sample of so many requests small, and an empty latency for it.
func sampling(requests int) (weight float64, empty func() latency) {
	const mostSamples = 20_000
	empty = func() latency { return latency{sample: make([]float64, 0, min(requests, mostSamples)+1)} }
	return min(1, mostSamples/float64(requests)), empty
}

// Sample gives the server's own part of the TTFTs, and the ITLs, in order of size. It has those of requests that
// were closed early too. weights is as for [Summarise].
func Sample(outcomes []Outcome, weights []float64) (ttfts, itls []float64) {
	weight, empty := sampling(len(outcomes))
	ttft, itl := empty(), empty()
	for i := range outcomes {
		o := &outcomes[i]
		if weights != nil {
			weight = weights[i]
		}
		if o.Made > 0 {
			ttft.add(o.First-o.Sent, weight)
		}
		if o.Made > 1 {
			itl.add(o.itl(), weight)
		}
	}
	slices.Sort(ttft.sample)
	slices.Sort(itl.sample)
	return ttft.sample, itl.sample
}

func (o *Outcome) itl() float64 { return (o.Last - o.First) / float64(o.Made-1) }

// Summarise gives the figures of a load. weights says how much each request's latencies count; nil counts all alike.
// It is the quick way, for the thousands of simulations that a fit or a range needs.
func Summarise(outcomes []Outcome, weights []float64) results.Figures {
	weight, empty := sampling(len(outcomes))
	ttft, itl, e2e := empty(), empty(), empty()
	start, end := math.Inf(1), 0.0
	var requests, tokens, refused float64
	for i := range outcomes {
		o := &outcomes[i]
		if weights != nil {
			weight = weights[i]
		}
		if o.Status == Refused {
			refused += weight
		}
		if o.Status != Done {
			continue
		}
		start, end = min(start, o.Due), max(end, o.End)
		requests++
		tokens += float64(o.Made)
		e2e.add(o.Last-o.Due, weight)
		if o.First > 0 {
			ttft.add(o.First-o.Due, weight)
		}
		if o.First > 0 && o.Made > 1 {
			itl.add(o.itl(), weight)
		}
	}

	for _, l := range []*latency{&ttft, &itl, &e2e} {
		slices.Sort(l.sample)
	}
	f := results.Figures{}
	byMetric := map[slo.Metric]*latency{slo.TTFT: &ttft, slo.ITL: &itl, slo.E2E: &e2e}
	for _, key := range results.Latencies {
		if l := byMetric[key.Metric()]; len(l.sample) > 0 {
			f[key] = l.at(key.Percentile())
		}
	}
	if refused > 0 {
		f[results.FailedShare] = refused / (refused + e2e.weight)
	}
	if seconds := (end - start) / 1000; seconds > 0 {
		f[results.RequestRate], f[results.TokenRate] = requests/seconds, tokens/seconds
	}
	return f
}

// ExtentOf is the most that a load asked of one replica.
func ExtentOf(load *Load, result *Result) results.Extent {
	peak := result.Peak
	e := results.Extent{Streams: peak.Streams, HeldTokens: peak.HeldTokens, StepTokens: peak.StepTokens}
	for i := range result.Outcomes {
		if r := &load.Requests[i]; result.Outcomes[i].Status != NeverDue {
			e.PromptTokens, e.Context = max(e.PromptTokens, r.Prompt), max(e.Context, r.Prompt+r.Output)
		}
	}
	return e
}

// ConditionsOf says how a load found each replica.
func ConditionsOf(load *Load, result *Result) results.Conditions {
	var requests, prompt, cached, output, inSystem float64
	for i := range result.Outcomes {
		r, o := &load.Requests[i], &result.Outcomes[i]
		if o.Status == NeverDue || o.Status == Unsent || o.Status == Refused {
			continue
		}
		requests++
		prompt += float64(max(1, r.Prompt))
		output += float64(max(1, r.Output))
		cached += float64(o.Cached)
		inSystem += o.End - o.Sent
	}
	if requests == 0 || result.Busy == 0 {
		return results.Conditions{InFlight: 1, PromptTokens: 1, OutputTokens: 1}
	}
	return results.Conditions{
		InFlight: max(1, inSystem/result.Busy), Closed: load.Users > 0,
		PromptTokens: prompt / requests, OutputTokens: output / requests, CachedShare: cached / prompt,
	}
}
