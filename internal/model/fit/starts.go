package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// This file finds where to start the solving from. Unlike models can each explain the measurements in part,
// above all those of a table, and the solver stays with whichever it is nearest to.

// bestStart solves a little from each of several guesses, and further from the better ones.
func (p *problem) bestStart(first servermodel.Model, told results.Limits) servermodel.Model {
	p.setBareScales()
	if p.synthetic == nil {
		overlapping := first
		overlapping.Overlap = 4
		return p.race([]servermodel.Model{first, overlapping, planningAhead(onARoofline(first))}, 4, 1, mainOnly)[0]
	}
	leaders := p.race(starts(first, told), 2, 3, mainOnly)
	best := p.race(leaders, 3, 1, mainOnly)[0]
	// The terms bend to suit whichever slots were chosen first, so the nearby numbers get terms of their own.
	return p.race(append(withNearbySlots(best), planningAhead(best)), 2, 1, mainOnly)[0]
}

// withBudgetOfStall tries other token budgets, if the model misses how long a prompt stalled the other requests.
// Each gets terms of its own, since the cost of a prompt token has taken up that of the chunks' steps.
func (p *problem) withBudgetOfStall(m servermodel.Model) servermodel.Model {
	const farOff = 1.7
	for _, o := range p.observations {
		if o.Load != nil || !slices.Contains(o.keys, results.LongestGapP50) {
			continue
		}
		played := o.play(&m)
		miss := o.miss(o.figuresOf(played.Outcomes), results.LongestGapP50)
		if miss < math.Log(farOff) {
			continue
		}
		// The stall is about in proportion to the budget, and budgets are powers of two.
		tokens := float64(played.Peak.StepTokens) / math.Exp(miss)
		models := []servermodel.Model{m}
		for _, power := range []float64{math.Floor(math.Log2(tokens)), math.Ceil(math.Log2(tokens))} {
			other := m
			other.TokenBudget = max(1<<int(max(power, 0)), m.Slots)
			models = append(models, other)
		}
		p.setScales(&m)
		return p.race(models, 4, 1, allTerms)[0]
	}
	return m
}

// planningAhead is an engine that schedules each step while the one before runs, as vLLM and SGLang do on a GPU.
// A small lag changes nothing for most requests, so the solver finds no slope that leads there.
func planningAhead(m servermodel.Model) servermodel.Model {
	m.LagSteps = 1
	return m
}

// onARoofline is a GPU, on which prompt tokens are free until their arithmetic outlasts the reading of the weights.
func onARoofline(m servermodel.Model) servermodel.Model {
	m.FreeTokens, m.Knee = m.Step/m.Prefill, 8
	return m
}

func withNearbySlots(m servermodel.Model) []servermodel.Model {
	models := []servermodel.Model{m}
	for _, factor := range []float64{0.8, 1.25} {
		if m.Slots > 0 {
			other := m
			other.Slots = int(math.Round(factor * float64(m.Slots)))
			models = append(models, other)
		}
	}
	return models
}

// usualBudgets are the tokens in a step that engines have by default.
var usualBudgets = []int{2048, assumedBudget}

// assumedBudget is that of a table which shows none. Without one, a burst of any size would be read in one step.
const assumedBudget = 8192

// starts has one for each way in which engines differ most.
func starts(first servermodel.Model, told results.Limits) (starts []servermodel.Model) {
	budgets := usualBudgets
	if told.TokenBudget.Value > 0 {
		budgets = []int{told.TokenBudget.Value}
	}
	const slip = 6
	for _, slipSteps := range []int{slip, 0} {
		for _, budget := range budgets {
			for _, prefillFirst := range []bool{false, true} {
				m := first
				m.SlipSteps, m.TokenBudget, m.PrefillFirst = slipSteps, budget, prefillFirst
				starts = append(starts, m)
			}
		}
	}
	return starts
}

// race takes so many steps from each model, and keeps so many of the best.
func (p *problem) race(models []servermodel.Model, steps, kept int, free freeTerms) []servermodel.Model {
	type scored struct {
		model servermodel.Model
		loss  float64
	}
	all := make([]scored, len(models))
	for i, m := range models {
		m = p.descend(m, steps, free)
		all[i] = scored{m, p.loss(&m)}
	}
	slices.SortStableFunc(all, func(a, b scored) int { return cmp.Compare(a.loss, b.loss) })
	models = models[:0]
	for _, s := range all[:min(kept, len(all))] {
		models = append(models, s.model)
	}
	return models
}
