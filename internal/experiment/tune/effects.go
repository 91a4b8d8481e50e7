package tune

import (
	"math"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Effects says what each setting does to the score. nameOf gives a value as it may be shown.
func (s *Search) Effects(nameOf func(dimension, value int) string) (effects []results.Effect) {
	samples := s.samples(s.score)
	if len(samples) < 2 {
		return nil
	}
	p, passing := s.learnScores(samples), s.learnWhether(func(t Trial) bool { return t.Rank != nil })
	for d, dimension := range s.Grid.Dimensions {
		if len(dimension.Values) < 2 {
			continue
		}
		e := results.Effect{Setting: dimension.Name, Values: make([]results.ValueEffect, len(dimension.Values))}
		for _, t := range s.Trials {
			v := &e.Values[t.Point[d]]
			v.Tried++
			if !s.hasScore(t) {
				v.Failed++
			} else if t.Rank == nil {
				v.Unranked++
			}
		}
		var scored []int
		for value := range e.Values {
			v := &e.Values[value]
			v.Value = nameOf(d, value)
			if v.Tried > v.Failed {
				scored = append(scored, value)
				v.Change, v.Range = s.changeOf(p, d, scored[0], value)
			}
		}
		e.Matters = matters(p, d, scored)
		// A setting may leave the score alone, and yet decide whether a variant runs or meets its SLOs.
		clearly, perhaps := decidesPassing(passing, d, e.Values)
		if clearly {
			e.Matters = new(true)
		} else if e.Matters != nil && !*e.Matters && (perhaps || len(scored) < len(e.Values)) {
			e.Matters = nil
		}
		effects = append(effects, e)
	}
	return effects
}

func decidesPassing(passing *process, d int, values []results.ValueEffect) (clearly, perhaps bool) {
	const quarterOfVariants, fewest = 0.5, 3 // the first is on the process's scale, from -1 to 1
	for a, v := range values {
		bad := v.Failed + v.Unranked
		mostlyBad := bad >= fewest && 2*bad > v.Tried
		perhaps = perhaps || bad == v.Tried
		for b := range values {
			better, deviation := passing.change(d, a, b)
			perhaps = perhaps || better > quarterOfVariants
			clearly = clearly || better > max(quarterOfVariants, beyondChance*deviation) && mostlyBad
		}
	}
	return clearly, perhaps
}

// beyondChance is in standard deviations. It is high, since many pairs of values are compared.
const beyondChance = 3

// changeOf has a range that holds the truth about nine times in ten.
func (s *Search) changeOf(p *process, d, from, to int) (*float64, *results.Range) {
	if from == to {
		return new(0.0), nil
	}
	mean, deviation := p.change(d, from, to)
	if s.ByCost {
		mean = -mean
	}
	const deviations, digits = 2, 3
	share := func(logRatio float64) float64 { return human.Round(math.Expm1(logRatio), digits) }
	return new(share(mean)), &results.Range{share(mean - deviations*deviation), share(mean + deviations*deviation)}
}

// matters is true if two of the values clearly differ, and false if all seem within 5% of each other, and are likely
// within 10%. That must hold in the best variant too, where settings that only matter together would show.
func matters(p *process, d int, values []int) *bool {
	const slight, likely = 0.05, 1.3
	alike, leader := len(values) > 1, p.samples[0].point
	for i, a := range values {
		for _, b := range values[:i] {
			mean, deviation := p.change(d, a, b)
			if math.Abs(mean) > max(slight, beyondChance*deviation) {
				return new(true)
			}
			withA, _ := p.at(leader.With(d, a))
			withB, _ := p.at(leader.With(d, b))
			near := max(math.Abs(mean), math.Abs(withA-withB)) < slight
			alike = alike && near && math.Abs(mean)+likely*deviation < 2*slight
		}
	}
	if alike {
		return new(false)
	}
	return nil
}
