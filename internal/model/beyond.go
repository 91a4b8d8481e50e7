package model

import (
	"fmt"
	"math"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file finds what a load asks of the server that its fit never saw, and makes the model less sure of it.

// beyond is how a load exceeds a fit.
type beyond struct {
	unknowns []string
	// doublings is how far beyond it goes, in its furthest direction.
	doublings float64
	// distance is that of its mean lengths from the nearest that were measured, in doublings.
	distance float64
	// cache says that it reuses prefixes, and that the fit could not tell whether the server does.
	cache bool
}

func beyondFit(f *results.Fit, t *traffic, result *fleet.Result) (b beyond) {
	needed, seen := fleet.ExtentOf(&t.Load, result), f.Seen
	// exceeds allows a little more than was seen, since a peak is one request's chance.
	exceeds := func(needed, seen int, slack float64, format string) {
		if ratio := float64(needed) / float64(max(seen, 1)); ratio > slack {
			b.unknowns = append(b.unknowns, fmt.Sprintf(format, human.Count(needed), human.Count(seen)))
			b.doublings = max(b.doublings, math.Log2(ratio))
		}
	}
	unless := func(l results.Limit, text string) string {
		if l.Basis != results.Unreached {
			return ""
		}
		return text
	}
	exceeds(needed.Streams, seen.Streams, 1.1, "It runs %s requests at once, and the fit saw %s"+unless(f.Limits.Slots, ", so the server may run out of slots")+".")
	if f.Limits.KVTokens.Basis == results.Unreached {
		exceeds(needed.HeldTokens, seen.HeldTokens, 1.25, "It holds %s tokens at once, and the fit saw %s, so the KV cache may be too small.")
	}
	exceeds(needed.PromptTokens, seen.PromptTokens, 1.25, "Its prompts have up to %s tokens, and the fit saw %s"+unless(f.Limits.TokenBudget, ", so the token budget is unknown too")+".")
	if needed.Context > 2*needed.PromptTokens {
		exceeds(needed.Context, seen.Context, 2, "A prompt and its reply have up to %s tokens, and the fit saw %s.")
	}
	if context := f.Method.Server.Context; context > 0 && needed.Context > context {
		b.unknowns = append(b.unknowns, fmt.Sprintf("Some requests are longer than the server's context of %s tokens, and it would refuse or cut them.", human.Count(context)))
	}
	var prompt, output float64
	for i := range t.Requests {
		r, n := &t.Requests[i], float64(len(t.Requests))
		prompt, output = prompt+float64(r.Prompt)/n, output+float64(max(1, r.Output))/n
		b.cache = b.cache || r.Blocks != nil && f.Limits.PrefixCache.Basis == results.Unreached
	}
	const furthest = 2
	b.distance = furthest
	for _, l := range f.Levels {
		b.distance = min(b.distance, math.Hypot(math.Log2(prompt/l.PromptTokens), math.Log2(output/l.OutputTokens)))
	}
	if b.cache {
		b.unknowns = append(b.unknowns, "Its prompts share prefixes, and the fit could not tell whether the server has a prefix cache, so none is assumed.")
	}
	return b
}

func (b beyond) message() string {
	if b.unknowns == nil {
		return ""
	}
	return "This load goes beyond what the fit saw, so its ranges are wider. " + strings.Join(b.unknowns, " ") + " Fit again with this workload, or with a longer --budget."
}

// modelError is the fit's usual error in a figure, and more for lengths unlike those that it was fitted on.
// TTFT suffers most, since much of it lies outside the engine, where the model is crudest.
func (b beyond) modelError(f *results.Fit, key results.Figure) float64 {
	perDoubling := 0.007
	if key.Metric() == slo.TTFT {
		perDoubling = 0.03
	}
	return math.Hypot(f.Errors[key], perDoubling*b.distance)
}

// alternative is one of the models that a range is drawn from. They come in pairs that err to opposite sides.
func (b beyond) alternative(f *results.Fit, i int) servermodel.Model {
	m := f.Model
	if len(f.Alternatives) > 0 {
		m = f.Alternatives[i%len(f.Alternatives)]
	}
	const perDoubling = 0.05
	slower := i%2 == 0
	if slower {
		m = m.Slowed(math.Exp(perDoubling * b.doublings))
	} else {
		m = m.Slowed(math.Exp(-perDoubling * b.doublings))
	}
	// A limit that was never reached may lie not far beyond what was seen.
	if i%4 == 0 && f.Limits.Slots.Basis == results.Unreached {
		m.Slots = 2 * f.Seen.Streams
	}
	if i%4 == 0 && f.Limits.KVTokens.Basis == results.Unreached {
		m.KVTokens = 4 * f.Seen.HeldTokens
	}
	if b.cache && !slower {
		m.CacheTokens = servermodel.BigCache
	}
	return m
}
