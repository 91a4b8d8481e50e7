package fit

import (
	"slices"

	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

// This file works out a simulated level's figures as the tool that measured it did.

// counting is how a tool counts. A table seldom says, so all but the last are fitted.
type counting struct {
	// opening is how much the first request of each user counts, where 1 is as much as any other. It is less
	// if the users sent more than the table says, or a warm-up was left out. A mean TTFT depends on it.
	opening float64
	// cutsOff says that requests which outlast the duration do not count.
	cutsOff bool
	// fromSend says that the latencies leave out any wait under a cap.
	fromSend bool
}

// chooseCounting takes the table at its word, unless another way of counting is clearly better.
// It reports whether the choice changed.
func (p *problem) chooseCounting(m *servermodel.Model) (changed bool) {
	if p.synthetic == nil {
		return false
	}
	set := func(c counting) {
		for _, o := range p.synthetic {
			c.fromSend = o.synthetic.counting.fromSend
			o.count(c)
		}
	}
	before := p.synthetic[0].synthetic.counting
	best := before
	try := func(p *problem, choices ...counting) {
		const margin = 1
		set(choices[0])
		least := p.loss(m)
		best = choices[0]
		for _, c := range choices[1:] {
			set(c)
			if loss := p.loss(m) + margin; loss < least {
				best, least = c, loss
			}
		}
	}

	// Only a few levels show a cut, and a sample of a long table may have none of them.
	timed := p.among(p.synthetic, (*Observation).mayBeCutOff)
	if timed != nil {
		whole, cut := best, best
		whole.cutsOff, cut.cutsOff = false, true
		try(timed, whole, cut)
	}
	if slices.ContainsFunc(p.observations, (*Observation).hasOpening) {
		var choices []counting
		for _, best.opening = range []float64{1, 0.5, 0.25, 0, 2} {
			choices = append(choices, best)
		}
		try(p, choices...)
	}
	set(best)
	return best != before
}

func (o *Observation) mayBeCutOff() bool { return o.synthetic != nil && o.synthetic.duration > 0 }

// goesOn reports whether the level is a closed loop that goes on beyond its users' first requests.
func (o *Observation) goesOn() bool {
	return o.traffic.Users > 0 && len(o.traffic.Requests) >= 2*o.traffic.Users
}

// hasOpening reports whether it opens with a burst whose weight in its figures is not known.
func (o *Observation) hasOpening() bool {
	return o.synthetic != nil && o.traffic.Users > 1 && o.goesOn()
}

// count sets the way of counting. A copy of the observation is not affected.
func (o *Observation) count(c counting) {
	s := *o.synthetic
	s.counting = c
	o.synthetic, o.weights = &s, make([]float64, len(o.traffic.Requests))
	for i := range o.weights {
		o.weights[i] = 1
		if i < s.from || i >= s.to {
			o.weights[i] /= s.stretch
		}
		if i < o.traffic.Users && o.hasOpening() {
			o.weights[i] *= c.opening
		}
	}
}

// summarise gives the figures of the whole level.
func (s *synthetic) summarise(outcomes []fleet.Outcome, weights []float64) results.Figures {
	cutsOff := s.counting.cutsOff && s.duration > 0
	if s.counting.fromSend || cutsOff {
		outcomes = slices.Clone(outcomes)
		for i := range outcomes {
			o := &outcomes[i]
			if s.counting.fromSend {
				o.Due = o.Sent
			}
			if cutsOff && o.End > s.duration {
				o.Status = fleet.Cancelled
			}
		}
	}
	f := fleet.Summarise(outcomes, weights)
	if f[results.RequestRate] > 0 {
		f[results.RequestRate], f[results.TokenRate] = s.throughput(outcomes)
	}
	return f
}

// throughput is the requests and the tokens of a second.
func (s *synthetic) throughput(outcomes []fleet.Outcome) (requests, tokens float64) {
	var seconds float64
	for round := range slices.Chunk(outcomes, s.round) {
		var end float64
		for i := range round {
			if o := &round[i]; o.Status == fleet.Done {
				requests, tokens, end = requests+1, tokens+float64(o.Made), max(end, o.End)
			}
		}
		seconds += max(0, end-round[0].Due) / 1000
	}
	perRequest := tokens / requests
	if s.stretch > 1 { // the whole level had a longer middle, and so lost less to its start and its end
		middle := outcomes[s.from:s.to]
		seconds += (s.stretch - 1) * (middle[len(middle)-1].Sent - middle[0].Sent) / 1000
		for i := range middle {
			if middle[i].Status == fleet.Done {
				requests += s.stretch - 1
			}
		}
	}
	return requests / seconds, perRequest * requests / seconds
}
