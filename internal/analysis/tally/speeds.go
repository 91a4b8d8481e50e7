package tally

import (
	"cmp"
	"math"
	"slices"
)

// Speeds describes replies that fall into a fast and a slow group under the same load, as from unlike replicas.
type Speeds struct {
	Fast, Slow       int
	FastITL, SlowITL float64 // medians, in milliseconds
}

const (
	// unevenRatio is the least by which the groups' ITLs differ. Any closer may be one engine's own spread.
	unevenRatio = 1.4
	// beyondCompany is by how much the ratio must exceed what more streams could explain.
	beyondCompany = 1.3
	// unlikeRatio says that the groups also differ in something else, which may be the reason.
	unlikeRatio = 1.5
)

// findSpeeds returns nil unless there are two clear groups, and nothing that one engine does explains them.
// all is in the order of sending.
func findSpeeds(all []timing, inFlight overlap) *Speeds {
	timed := slices.DeleteFunc(slices.Clone(all), func(t timing) bool { return t.itl <= 0 })
	const fewest = 12
	if len(timed) < fewest {
		return nil
	}
	byITL := slices.SortedFunc(slices.Values(timed), func(a, b timing) int { return cmp.Compare(a.itl, b.itl) })
	cut := splitByITL(byITL)
	fast, slow := byITL[:cut], byITL[cut:]
	s := &Speeds{Fast: len(fast), Slow: len(slow), FastITL: fast[len(fast)/2].itl, SlowITL: slow[len(slow)/2].itl}
	ratio := s.SlowITL / s.FastITL
	// A few slow replies are a tail, not a group. A few fast ones still show what the server can do.
	if ratio < unevenRatio || s.Fast < 2 || s.Slow < max(3, len(timed)/20) || !s.apart(byITL) {
		return nil
	}

	// slowOverFast sets something else of the two groups side by side.
	slowOverFast := func(of func(timing) float64) float64 { return medianOf(slow, of) / medianOf(fast, of) }
	company := inFlight.integral(func(n int) float64 { return float64(n) })
	// A step costs a fixed time and some for each stream, so twice the streams are at most twice as slow.
	moreCompany := slowOverFast(func(t timing) float64 { return company.between(t.first, t.last) / (t.last - t.first) })
	// Reading other prompts, and preemption, slow a reply by a few long gaps.
	lessEven := slowOverFast(func(t timing) float64 {
		return max(1, t.longestGap*float64(t.chunks-1)/(t.last-t.first))
	})
	longerPrompts := slowOverFast(func(t timing) float64 { return t.promptTokens })
	longerReplies := slowOverFast(func(t timing) float64 { return float64(t.chunks) })
	if ratio < beyondCompany*moreCompany || lessEven > unlikeRatio ||
		longerPrompts > unlikeRatio || math.Abs(math.Log(longerReplies)) > math.Log(2) {
		return nil
	}
	if !s.mixed(timed, slow[0].itl) {
		return nil
	}
	return s
}

// splitByITL returns the cut that leaves the most variance of log ITL between the two sides (Otsu's method).
func splitByITL(sorted []timing) (cut int) {
	var total, below, best float64
	for _, t := range sorted {
		total += math.Log(t.itl)
	}
	cut = 1
	for i := 1; i < len(sorted); i++ {
		below += math.Log(sorted[i-1].itl)
		few, rest := float64(i), float64(len(sorted)-i)
		distance := (total-below)/rest - below/few
		between := few * rest * distance * distance
		if between > best {
			cut, best = i, between
		}
	}
	return cut
}

// apart reports whether hardly any reply lies in the middle third between the groups.
func (s *Speeds) apart(all []timing) bool {
	third := math.Cbrt(s.SlowITL / s.FastITL)
	between := 0
	for _, t := range all {
		if t.itl > s.FastITL*third && t.itl < s.SlowITL/third {
			between++
		}
	}
	return 10*between <= min(s.Fast, s.Slow)
}

// mixed reports whether the two speeds held at the same time, and not one after the other.
func (s *Speeds) mixed(bySending []timing, slowFrom float64) bool {
	switches, sideBySide, streamedAtOnce := 0, false, false
	for i := 1; i < len(bySending); i++ {
		a, b := bySending[i-1], bySending[i]
		if (a.itl < slowFrom) != (b.itl < slowFrom) {
			switches++
			streamedAtOnce = streamedAtOnce || b.first < a.last
			overlapped := b.sent < a.first && b.first < a.last+b.itl
			notQueued := b.ttft() < 2*s.SlowITL/s.FastITL*a.ttft()
			sideBySide = sideBySide || a.itl < slowFrom && overlapped && notQueued
		}
	}
	if !streamedAtOnce {
		// Only the order then tells replicas from one machine's slow spells. A balancer chooses for each request,
		// so the speed switches about as often as in a random order, or more often.
		const fewestSwitches, leastShare = 10, 0.6
		ifRandom := 2 * float64(s.Fast*s.Slow) / float64(s.Fast+s.Slow)
		return switches >= fewestSwitches && float64(switches) >= leastShare*ifRandom
	}
	// Either the speeds alternate, or a slow reply was sent while a fast one was waiting for its first token.
	smaller := min(s.Fast, s.Slow)
	return switches >= max(6, smaller/5) || sideBySide && s.Fast < s.Slow && 8*switches >= s.Fast
}

func medianOf[T any](all []T, of func(T) float64) float64 {
	values := make([]float64, len(all))
	for i, t := range all {
		values[i] = of(t)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
