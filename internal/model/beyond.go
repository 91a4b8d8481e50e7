package model

import (
	"fmt"
	"math"
	"slices"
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

// A load may ask a little more than the fit saw without a warning, since a peak is one request's chance.
const (
	streamSlack = 1.1
	tokenSlack  = 1.25
)

func beyondFit(f *results.Fit, t *traffic, result *fleet.Result) (b beyond) {
	needed, seen := fleet.ExtentOf(&t.Load, result), f.Seen
	exceeds := func(needed, seen int, slack float64, format string) {
		ratio := float64(needed) / float64(max(seen, 1))
		if ratio > slack {
			b.unknowns = append(b.unknowns, fmt.Sprintf(format+".", human.Count(needed), human.Count(seen)))
			b.doublings = max(b.doublings, math.Log2(ratio))
		}
	}
	unreached := func(l results.Limit) bool { return l.Basis == results.Unreached }

	exceeds(needed.Streams, seen.Streams, streamSlack, "It runs %s requests at once, and the fit saw %s"+
		human.When(unreached(f.Limits.Slots), ", so the server may run out of slots"))
	if unreached(f.Limits.KVTokens) {
		exceeds(needed.HeldTokens, seen.HeldTokens, tokenSlack,
			"It holds %s tokens at once, and the fit saw %s, so the KV cache may be too small")
	}
	exceeds(needed.PromptTokens, seen.PromptTokens, tokenSlack, "Its prompts have up to %s tokens, and the fit saw %s"+
		human.When(unreached(f.Limits.TokenBudget), ", so the token budget is unknown too"))
	if needed.Context > 2*needed.PromptTokens {
		exceeds(needed.Context, seen.Context, 2, "A prompt and its reply have up to %s tokens, and the fit saw %s")
	}
	if context := f.Method.Server.Context; context > 0 && needed.Context > context {
		b.unknowns = append(b.unknowns, fmt.Sprintf(
			"Some requests are longer than the server's context of %s tokens, and it would refuse or cut them.",
			human.Count(context)))
	}
	const otherSize = 1.5
	unlike := max(needed.HeldTokens, seen.HeldTokens) > int(otherSize*float64(min(needed.HeldTokens, seen.HeldTokens)))
	if f.Limits.Slots.Basis == results.Assumed && needed.Streams >= f.Model.Slots && unlike {
		b.unknowns = append(b.unknowns, "It fills the slots with requests of another size, "+
			"and the fit could not tell the slots from a full KV cache.")
	}
	b.cache = unreached(f.Limits.PrefixCache) &&
		slices.ContainsFunc(t.Requests, func(r fleet.Request) bool { return r.Blocks != nil })
	if b.cache {
		b.unknowns = append(b.unknowns, "Its prompts share prefixes, "+
			"and the fit could not tell whether the server has a prefix cache, so none is assumed.")
	}

	const furthest = 2
	b.distance = furthest
	own := fleet.ConditionsOf(&t.Load, result)
	for _, l := range f.Levels {
		apart := math.Hypot(math.Log2(own.PromptTokens/l.PromptTokens), math.Log2(own.OutputTokens/l.OutputTokens))
		b.distance = min(b.distance, apart)
	}
	return b
}

func (b beyond) message() string {
	if b.unknowns == nil {
		return ""
	}
	return results.Warningf(results.WarningExtrapolated,
		"This load goes beyond what the fit saw. So its ranges are wider. %s A longer --budget sees more. "+
			"Fit with this workload.", strings.Join(b.unknowns, " ")).Message
}

// modelError is the fit's usual error in a figure, and more for lengths unlike those that it was fitted on.
// TTFT suffers most, since much of it lies outside the engine, where the model is crudest.
func (b beyond) modelError(usual results.Figures, key results.Figure) float64 {
	perDoubling := 0.007
	if key.Metric() == slo.TTFT {
		perDoubling = 0.03
	}
	return math.Hypot(errorOf(usual, key), perDoubling*b.distance)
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
