package results

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The modes of load.
const (
	Closed = "closed"
	Open   = "open"
)

// Load is what a level asked for.
type Load struct {
	Mode string `json:"mode"`
	// Concurrency is the workers of a closed loop, or the cap of an open one.
	Concurrency *int     `json:"concurrency"`
	Rate        *float64 `json:"rate"`
	Arrivals    string   `json:"arrivals,omitempty"`
	MaxRate     float64  `json:"max_rate,omitempty"`
	// An open loop has a Rate, Stages or a Trace. A closed one has a Trace if its users play that trace's sessions.
	Stages []Stage `json:"stages,omitempty"`
	Trace  *Trace  `json:"trace,omitempty"`
	// Replicas is set in a prediction for a list of them.
	Replicas int `json:"replicas,omitempty"`
}

// Stage is a stretch of an open loop, whose rate moves evenly from Rate to EndRate.
type Stage struct {
	Name     string     `json:"name"`
	Duration stats.Time `json:"duration_ms"`
	Rate     float64    `json:"rate"`
	EndRate  float64    `json:"end_rate"`
	// SLOs, unless nil, take the place of the run's and its classes'. An empty list leaves the stage unjudged.
	SLOs []SLO `json:"slos,omitzero"`
}

// Trace is how a trace was replayed.
type Trace struct {
	Speed   float64    `json:"speed"`
	From    stats.Time `json:"from_ms"`
	To      stats.Time `json:"to_ms,omitempty"`
	TooLong string     `json:"too_long"`
	// Scale multiplies its sessions. In place of that, Sessions are kept alive at any time.
	Scale    float64    `json:"scale,omitempty"`
	Sessions int        `json:"sessions,omitempty"`
	MaxPause stats.Time `json:"max_pause_ms,omitempty"`
	Shrink   float64    `json:"shrink,omitempty"`
}

// HasOwnEnd reports whether the load changes over time, and ends by itself.
func (l Load) HasOwnEnd() bool { return l.Stages != nil || l.Trace != nil && l.Trace.Sessions == 0 }

// String names the load for people.
func (l Load) String() string {
	if replicas := l.Replicas; replicas > 0 {
		l.Replicas = 0
		return l.String() + " on " + human.Counted(replicas, "replica")
	}
	var text string
	switch {
	case l.Rate != nil:
		text = fmt.Sprintf("rate %.6g/s", *l.Rate)
	case l.Trace != nil && l.Trace.Sessions > 0:
		return human.Counted(l.Trace.Sessions, "session")
	case l.Trace != nil && l.Trace.Scale > 0:
		text = fmt.Sprintf("%.6g times the trace", l.Trace.Scale)
		text += human.When(l.Trace.Speed != 1, " at speed %v", l.Trace.Speed)
	case l.Trace != nil:
		text = fmt.Sprintf("trace at speed %v", l.Trace.Speed)
	case l.Stages != nil:
		text = "staged load"
	case l.Concurrency != nil:
		return fmt.Sprintf("concurrency %d", *l.Concurrency)
	}
	if l.Concurrency != nil {
		text += fmt.Sprintf(", cap %d", *l.Concurrency)
	}
	return text
}

// Same reports whether two loads ask for the same amount, whatever the pattern of their arrivals.
func (l Load) Same(other Load) bool {
	amount := func(l Load) Load {
		a := Load{Rate: l.Rate, Concurrency: l.Concurrency, Replicas: l.Replicas}
		if l.Trace != nil {
			a.Trace = &Trace{Speed: l.Trace.Speed, Scale: cmp.Or(l.Trace.Scale, 1)}
		}
		if l.Stages != nil {
			a.Stages = []Stage{}
		}
		return a
	}
	return reflect.DeepEqual(amount(l), amount(other))
}

// Amount is a load's rate, scale or users, or 0 if it has none of those.
func (l Load) Amount() float64 {
	switch {
	case l.Rate != nil:
		return *l.Rate
	case l.Trace != nil && l.Trace.Scale > 0:
		return l.Trace.Scale
	case l.Concurrency != nil:
		return float64(*l.Concurrency)
	}
	return 0
}

// AmountName words that amount, for any load but a rate.
func (l Load) AmountName() string {
	switch {
	case l.Trace != nil && l.Trace.Scale > 0:
		return human.Number(l.Trace.Scale) + " times the trace"
	case l.Trace != nil && l.Trace.Sessions > 0:
		return human.Counted(l.Trace.Sessions, "session")
	case l.Mode == Open:
		return "a cap of " + human.Count(int(l.Amount()))
	}
	return human.Counted(int(l.Amount()), "user")
}
