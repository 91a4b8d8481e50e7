package probes

import (
	"github.com/loadtest/loadtest/internal/model/fit"
	"github.com/loadtest/loadtest/internal/results"
)

// The probes of one request at a time all come first, and little else shows the overhead. If the server was
// still warming up then, or its machine was busy, every TTFT would be predicted too long.

// soloProbe is one of those, with what it showed.
type soloProbe struct {
	Probe
	seen *fit.Observation
}

// requestTime is how long each of its requests took.
func (s soloProbe) requestTime() float64 { return s.seen.Measured[results.E2EMean] }

// recheckSolo sends a few short requests again. If they now start clearly sooner, it repeats the probes on which
// the difference tells. Of two measurements it keeps the quicker, since the server may also pause during the second.
func (p *Prober) recheckSolo() {
	excess := p.earlyExcess()
	end := p.left() - 0.1*p.budget
	for _, s := range p.solo { // the shortest prompts come first
		const negligible = 0.05
		_, ttft := tokenTimes(s.seen)
		cost := s.requestTime() * float64(len(s.Script))
		if excess < negligible*ttft || cost > p.left()-end {
			return
		}
		again := p.run(s.Probe, cost)
		if again != nil && again.Measured[results.E2EMean] < s.requestTime() {
			*s.seen = *again
		}
	}
}

// earlyExcess is how much longer a short request's TTFT was at first than it is now.
// It is 0 unless that is clear, or if there is no time to ask.
func (p *Prober) earlyExcess() float64 {
	if len(p.solo) == 0 || p.solo[0].Script[0].Prompt != shortPrompt { // the short requests failed
		return 0
	}
	const fewest, clearly = 3, 1.1
	first := p.solo[0]
	requests := howMany(0.01*p.budget, first.requestTime(), fewest, len(first.Script))
	cost := first.requestTime() * float64(requests)
	if requests > len(first.Script) || cost > 0.03*p.budget {
		return 0
	}
	o := p.run(oneAtATime("short requests again", first.Script[:requests]), cost)
	if o == nil {
		return 0
	}
	_, early := tokenTimes(first.seen)
	_, now := tokenTimes(o)
	if early < clearly*now {
		return 0
	}
	return early - now
}
