package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// This file finds the limits of a server. They change its figures in jumps, so each value is tried in turn.

// evidence is the fall in the loss that it takes to believe in a limit, or to overrule one that the server told.
// The loss is a negative log likelihood, so this is odds of about 50 to 1.
const evidence = 4

// extent is the most that the observations ask of a model.
func (p *problem) extent(m *servermodel.Model) (most results.Extent) {
	for _, o := range p.observations {
		e := fleet.ExtentOf(&o.traffic, new(o.play(m)))
		most.PromptTokens = max(most.PromptTokens, e.PromptTokens)
		most.Context = max(most.Context, e.Context)
		most.HeldTokens = max(most.HeldTokens, e.HeldTokens)
		most.Streams = max(most.Streams, e.Streams)
		most.StepTokens = max(most.StepTokens, e.StepTokens)
	}
	return most
}

// seen is the same, but with the streams that were counted, where there are records to count them in.
func (p *problem) seen(m *servermodel.Model) results.Extent {
	e := p.extent(m)
	streams, _ := p.witnessed()
	e.Streams = cmp.Or(streams, e.Streams)
	return e
}

// witnessed is the most requests that were seen to stream at once, and the tokens that they held.
// No limit is below these.
func (p *problem) witnessed() (streams, tokens int) {
	for _, o := range p.observations {
		s, t := o.Peak()
		streams, tokens = max(streams, s), max(tokens, t)
	}
	return streams, tokens
}

// implied is the same for levels without records, as means, by Little's law.
func (p *problem) implied() (streams, tokens float64) {
	for _, o := range p.observations {
		prompt, output := o.Lengths()
		rough := o.outline()
		n := rough.rate * rough.itl / 1000 * output
		if o.traffic.Users > 0 {
			n = min(n, float64(o.traffic.Users))
		}
		streams, tokens = max(streams, n), max(tokens, n*(prompt+output/2))
	}
	return streams, tokens
}

// choose sets a limit to the best of the values, if that beats the usual one by so much. It returns the loss,
// with that margin added if it was needed.
func (p *problem) choose(m *servermodel.Model, limit *int, usual int, values []int, margin float64) float64 {
	*limit = usual
	best, least := usual, p.loss(m)
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if value == usual || p.ctx.Err() != nil {
			continue
		}
		*limit = value
		if loss := p.loss(m) + margin; loss < least {
			best, least = value, loss
		}
	}
	*limit = best
	return least
}

// ladder lists values from low to below high, each so many times the last.
func ladder(low, high, ratio float64) (values []int) {
	for v := max(low, 1); v < high; v *= ratio {
		values = append(values, int(math.Round(v)))
	}
	return values
}

// roundNumbers lists those between two values that people would set a limit to.
func roundNumbers(low, high float64) []int {
	values := slices.Concat(ladder(1, 8, 1.25), ladder(8, high, 2), ladder(10, high, 2), ladder(12, high, 2))
	return slices.DeleteFunc(values, func(n int) bool { return float64(n) < low || float64(n) >= high })
}

// chooseLimits takes those that the server told as hints. It reports whether any changed.
func (p *problem) chooseLimits(m *servermodel.Model, told results.Limits) bool {
	limits := func() [6]any {
		return [...]any{m.Slots, m.KVTokens, m.ReservesReplies, m.TokenBudget, m.CacheTokens, m.MostInFlight}
	}
	before := limits()
	asTold := *m
	asTold.Slots, asTold.KVTokens, asTold.TokenBudget = told.Slots.Value, told.KVTokens.Value, told.TokenBudget.Value
	most := p.extent(&asTold)

	p.chooseBound(m)
	p.chooseSlots(m, told.Slots.Value, most)
	streams, _ := p.witnessed()
	mean, _ := p.implied()
	tooSmall := func(budget int) bool { return budget <= cmp.Or(streams, int(mean)) } // a step has every stream's token
	budgets := slices.DeleteFunc(ladder(64, float64(most.StepTokens), 2), tooSmall)
	p.choose(m, &m.TokenBudget, p.usualBudget(told), budgets, evidence)
	p.chooseKVCache(m, told.KVTokens.Value, most)
	// A small KV cache can pass for few slots, and would then keep those from being found.
	if m.KVTokens != told.KVTokens.Value {
		other := *m
		other.KVTokens, other.ReservesReplies = told.KVTokens.Value, p.engine.reservesReplies
		p.chooseSlots(&other, told.Slots.Value, most)
		if p.loss(&other) < p.loss(m) {
			*m = other
		}
	}
	p.choosePrefixCache(m, told.PrefixCache.Value)
	return limits() != before
}

func (p *problem) usualBudget(told results.Limits) int {
	if told.TokenBudget.Value == 0 && p.synthetic != nil {
		return assumedBudget
	}
	return told.TokenBudget.Value
}

func (p *problem) chooseSlots(m *servermodel.Model, told int, most results.Extent) {
	streams, _ := p.witnessed()
	values, margin := []int{streams}, float64(evidence)
	if streams == 0 {
		mean, _ := p.implied()
		values = append(roundNumbers(0.6*mean, 3*mean+2), int(mean+1))
	}
	// Records that show a queue behind a full batch are evidence enough.
	queuedBehindPeak := func(o *Observation) bool {
		peak, _ := o.Peak()
		return peak == streams && o.queued(streams)
	}
	if told == 0 && slices.ContainsFunc(p.observations, queuedBehindPeak) {
		margin = 0
	}
	values = slices.DeleteFunc(values, func(n int) bool { return n >= most.Streams })
	p.choose(m, &m.Slots, told, values, margin)
}

// chooseKVCache finds its size together with the way of admitting, since each changes what the other explains.
func (p *problem) chooseKVCache(m *servermodel.Model, told int, most results.Extent) {
	streams, _ := p.witnessed()
	sizes := p.kvSizes(most)
	if streams > 0 && !slices.ContainsFunc(p.observations, func(o *Observation) bool { return o.HeldBack(streams) }) {
		sizes = nil
	}
	p.chooseAmongKVSizes(m, told, sizes)
}

// The steps between the sizes of a KV cache that are tried: at first, and then about the best.
const coarseStep, fineStep = 1.15, 1.035

// kvSizes lists those that could have limited the loads.
func (p *problem) kvSizes(most results.Extent) []int {
	streams, tokens := p.witnessed()
	_, meanTokens := p.implied()
	// Records show only the prompts that were held together, and replies may have taken much more.
	low, high := float64(tokens), 3*max(float64(tokens), meanTokens)
	if streams == 0 {
		low = max(0.7*meanTokens, float64(most.Context))
		high = 3 * low
	}
	return ladder(max(low, high/12), min(high, float64(most.HeldTokens)), coarseStep)
}

// asKVCache is the same server with a KV cache in place of its slots. ok says whether that explains the loads about
// as well, as it does if all that filled the slots held about as many tokens.
func (p *problem) asKVCache(m *servermodel.Model, told results.Limits) (other servermodel.Model, ok bool) {
	if m.Slots == 0 || m.Slots == told.Slots.Value || m.KVTokens > 0 {
		return *m, false
	}
	other = *m
	other.Slots = told.Slots.Value
	held := float64(p.extent(m).HeldTokens)
	p.chooseAmongKVSizes(&other, 0, ladder(held/coarseStep, 2*held, coarseStep))
	return other, other.KVTokens > 0 && p.loss(&other) < p.loss(m)+evidence
}

// chooseAmongKVSizes gives each way of admitting its own best size, and then takes the better way.
func (p *problem) chooseAmongKVSizes(m *servermodel.Model, told int, sizes []int) {
	m.ReservesReplies = p.engine.reservesReplies
	loss := p.chooseKVSize(m, told, sizes)
	if sizes == nil && told == 0 {
		return
	}
	other, margin := *m, 1.0
	if p.engine.knownAdmission {
		margin = evidence
	}
	other.ReservesReplies = !m.ReservesReplies
	if p.chooseKVSize(&other, told, sizes)+margin < loss {
		*m = other
	}
}

// admitsEitherWay reports whether neither the records nor the server's name tell how it lets requests in.
func (p *problem) admitsEitherWay(m servermodel.Model) bool {
	if m.KVTokens == 0 || p.engine.knownAdmission || p.synthetic != nil {
		return false
	}
	other := m
	other.ReservesReplies = !m.ReservesReplies
	return p.loss(&other) < p.loss(&m)+evidence
}

// chooseKVSize tries the sizes, and then those about the best. It returns the loss, as choose does.
func (p *problem) chooseKVSize(m *servermodel.Model, told int, sizes []int) float64 {
	// The loss is least in a narrow band, which the coarse steps can miss.
	if smallest := p.smallestKVCache(m.ReservesReplies); smallest > 0 && sizes != nil {
		sizes = append(slices.Clip(sizes), smallest)
	}
	if told > 0 { // one that was told too low may never have been reached
		sizes = append(slices.Clip(sizes), 0)
	}
	loss := p.choose(m, &m.KVTokens, told, sizes, evidence)
	if m.KVTokens == told {
		return loss
	}
	size := float64(m.KVTokens)
	nearby := ladder(size/coarseStep*fineStep, size*coarseStep, fineStep)
	return p.choose(m, &m.KVTokens, m.KVTokens, nearby, 0) + evidence
}

// smallestKVCache is the one that just lets in the requests that were seen to stream together. It is 0 if none were.
func (p *problem) smallestKVCache(reservesReplies bool) (size int) {
	claim := func(r *fleet.Request) int {
		if reservesReplies {
			return r.Prompt + min(r.Output, engine.MostReserved)
		}
		return r.Prompt
	}
	for _, o := range p.observations {
		_, tokens := o.peakOf(claim)
		size = max(size, tokens)
	}
	return int(float64(size) * math.Sqrt(fineStep))
}

// chooseBound finds the bound of a queue from the failures in a table. Records show theirs directly.
func (p *problem) chooseBound(m *servermodel.Model) {
	var values []int
	for _, o := range p.observations {
		if o.synthetic == nil || o.Measured[results.FailedShare] == 0 {
			continue
		}
		rough := o.outline()
		inFlight := rough.rate * rough.e2e / 1000
		// The mean in flight lies below the bound, and the further the burstier the load.
		const step = 1.1
		low, high := 0.7*inFlight, 2*inFlight+4
		values = slices.Concat(values, ladder(low, high, step), roundNumbers(low, high))
	}
	if values != nil {
		p.choose(m, &m.MostInFlight, 0, values, evidence)
	}
}

// choosePrefixCache asks only the loads that repeat prompts. The many others would outvote them by chance.
func (p *problem) choosePrefixCache(m *servermodel.Model, told int) {
	repeating := p.among(p.observations, (*Observation).reusesPrefixes)
	if repeating != nil {
		repeating.choose(m, &m.CacheTokens, told*servermodel.BigCache, []int{0, servermodel.BigCache}, evidence)
	}
}

func (p *problem) reusesPrefixes() bool {
	return slices.ContainsFunc(p.observations, (*Observation).reusesPrefixes)
}

// reusesPrefixes reports whether a good part of the last prompt had been sent before.
func (o *Observation) reusesPrefixes() bool {
	last := o.traffic.Requests[len(o.traffic.Requests)-1]
	return 4*last.Reusable > last.Prompt
}

// credible leaves out the limits that the server was seen to exceed, as replicas behind one address would.
func (p *problem) credible(told results.Limits) results.Limits {
	streams, tokens := p.witnessed()
	meanStreams, meanTokens := p.implied()
	const roughly = 1.5 // Little's law on medians is not exact
	if streams > told.Slots.Value || streams == 0 && meanStreams > roughly*float64(told.Slots.Value) {
		told.Slots = results.Limit{}
	}
	if p.reusesPrefixes() { // prompts that share tokens can hold more than there are
		tokens /= 2
	}
	if tokens > told.KVTokens.Value || streams == 0 && meanTokens > roughly*float64(told.KVTokens.Value) {
		told.KVTokens = results.Limit{}
	}
	return told
}

// describeLimits says how each is known.
func (p *problem) describeLimits(m *servermodel.Model, told results.Limits, seen results.Extent) results.Limits {
	describe := func(told results.Limit, value, seen int) results.Limit {
		switch value {
		case 0:
			return results.Limit{Value: seen, Basis: results.Unreached}
		case told.Value:
			return told
		}
		return results.Limit{Value: value, Basis: results.Measured, Told: told.Value}
	}
	l := results.Limits{
		Slots:       describe(told.Slots, m.Slots, seen.Streams),
		KVTokens:    describe(told.KVTokens, m.KVTokens, seen.HeldTokens),
		TokenBudget: describe(told.TokenBudget, m.TokenBudget, seen.StepTokens),
		PrefixCache: cmp.Or(told.PrefixCache, results.Limit{Basis: results.Unreached}),
	}
	if told.TokenBudget.Value == 0 && m.TokenBudget > 0 && m.TokenBudget == p.usualBudget(told) {
		l.TokenBudget.Basis = results.Assumed
	}
	caches := min(m.CacheTokens, 1)
	if p.reusesPrefixes() && (told.PrefixCache.Basis == "" || told.PrefixCache.Value != caches) {
		l.PrefixCache = results.Limit{Value: caches, Basis: results.Measured}
	}
	if m.MostInFlight > 0 {
		l.InFlight = results.Limit{Value: m.MostInFlight, Basis: results.Measured}
	}
	return l
}
