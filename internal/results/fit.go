package results

import (
	"fmt"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Fit is a model of a server, with the evidence for it.
type Fit struct {
	Kind   string    `json:"kind"`
	Format int       `json:"format"`
	Method FitMethod `json:"method"`

	Model servermodel.Model `json:"model"`
	// Limits says how each of the model's limits is known.
	Limits Limits `json:"limits"`
	Seen   Extent `json:"seen"`
	// Unseen are the JSON keys of the terms that the measurements did not pin down.
	Unseen []string `json:"unseen"`
	// Alternatives are other models that explain the measurements about as well. Ranges come from them.
	Alternatives []servermodel.Model `json:"alternatives"`
	// Errors is the model's usual error in each figure, as the standard deviation of a log ratio.
	// A figure that was never measured has none.
	Errors Figures `json:"errors"`
	// Correction says how what the levels left unexplained carries over to other loads. A live fit has none.
	Correction map[Figure]Kernel `json:"correction,omitempty"`

	Levels []FitLevel `json:"levels"`
	// Check is a load that was predicted without having been fitted on.
	Check *FitLevel `json:"check"`
	// Faults are what the server did that the model leaves out.
	Faults   Faults    `json:"faults,omitzero"`
	Warnings []Warning `json:"warnings"`
	Answer   *Answer   `json:"answer,omitempty"`
}

// Faults are the failures and the pauses among the measurements that a model was fitted on.
type Faults struct {
	Sent   int `json:"sent"`
	Failed int `json:"failed"`
	// Kind is that of the commonest error at Load, which lost the largest Share of its requests.
	Kind  string  `json:"kind,omitempty"`
	Load  string  `json:"load,omitempty"`
	Share float64 `json:"share,omitempty"`
	// Pause is the longest that the server stood still where the model does not.
	Pause float64 `json:"pause_ms,omitempty"`
}

// Add counts the requests of a load. kind is that of its commonest error.
func (f *Faults) Add(load string, sent, failed int, kind string) {
	f.Sent += sent
	f.Failed += failed
	share := float64(failed) / float64(max(sent, 1))
	if share > f.Share {
		f.Kind, f.Load, f.Share = kind, load, share
	}
}

// FitMethod is what was fitted, and from what.
type FitMethod struct {
	// Source is "live", "runs" or "table".
	Source    string    `json:"source"`
	URL       string    `json:"url,omitempty"`
	API       string    `json:"api,omitempty"`
	Model     string    `json:"model,omitempty"`
	Server    Server    `json:"server"`
	Simulated bool      `json:"simulated"`
	StartedAt time.Time `json:"started_at"`
	Command   string    `json:"command"`
	Version   string    `json:"version"`
}

// Limits are those of a fitted server.
type Limits struct {
	Slots       Limit `json:"slots"`
	TokenBudget Limit `json:"token_budget"`
	KVTokens    Limit `json:"kv_tokens"`
	// PrefixCache has a Value of 1 if there is one.
	PrefixCache Limit `json:"prefix_cache"`
	// InFlight is set if the server turned requests away once it had so many.
	InFlight Limit `json:"in_flight,omitzero"`
}

// Limit is a limit of a server or, if that was never reached, the most that was seen.
type Limit struct {
	Value int    `json:"value"`
	Basis string `json:"basis"`
	// Told is set if the server told another value, and its timings overruled that.
	Told int `json:"told,omitempty"`
}

// How a limit or a capacity is known.
const (
	Told      = "told" // by the server
	Measured  = "measured"
	Unreached = "unreached"
	Assumed   = "assumed" // as is usual, since nothing spoke against it
	Predicted = "predicted"
)

// Extent is the most that a load asked of one replica.
type Extent struct {
	PromptTokens int `json:"prompt_tokens"`
	// Context is the tokens of one request, and HeldTokens those of all that ran at once.
	Context    int `json:"context_tokens"`
	HeldTokens int `json:"held_tokens"`
	Streams    int `json:"streams"`
	StepTokens int `json:"step_tokens"`
}

// FitLevel is a load that was measured, beside what the model makes of it.
type FitLevel struct {
	Name string `json:"name"`
	// Load is nil for a probe, which is no steady load.
	Load *Load `json:"load"`
	// These are means.
	PromptTokens float64 `json:"prompt_tokens"`
	OutputTokens float64 `json:"output_tokens"`

	Measured  Figures `json:"measured"`
	Predicted Figures `json:"predicted"`
	// LeftOut is what the other levels alone predict of it.
	LeftOut Figures `json:"left_out,omitempty"`

	// These are what a correction rests on. Unexplained has the log ratios of the measured figures to the simulated.
	Conditions  *Conditions `json:"conditions,omitempty"`
	Simulated   Figures     `json:"simulated,omitempty"`
	Unexplained Figures     `json:"unexplained,omitempty"`
}

// Validate refuses what no fit leaves unexplained, since a prediction is multiplied by it.
func (l *FitLevel) Validate() error {
	const most = 10 // as a log ratio
	for figure, ratio := range l.Unexplained {
		off := math.Abs(ratio) > most
		// It is the log ratio of the two, but for their rounding.
		if measured, simulated := l.Measured[figure], l.Simulated[figure]; measured > 0 && simulated > 0 {
			off = math.Abs(ratio-math.Log(measured/simulated)) > 0.01
		}
		if off {
			return fmt.Errorf("the level %q has %g as its unexplained %s, which its figures do not give",
				l.Name, ratio, figure)
		}
	}
	return nil
}

// Conditions are how a load found one replica. They are means.
type Conditions struct {
	// InFlight leaves out the times when there were none.
	InFlight     float64 `json:"in_flight"`
	Closed       bool    `json:"closed"`
	PromptTokens float64 `json:"prompt_tokens"`
	OutputTokens float64 `json:"output_tokens"`
	CachedShare  float64 `json:"cached_share"`
}

// Kernel describes what a simulation leaves unexplained in one figure. All but the last are in natural logarithms.
type Kernel struct {
	// Size is the standard deviation of the part that nearby loads share, and Noise that of the rest.
	Size  float64 `json:"size"`
	Noise float64 `json:"noise"`
	// A reach is the distance at which two loads share about half of it.
	LoadReach   float64 `json:"load_reach"`
	PromptReach float64 `json:"prompt_reach"`
	OutputReach float64 `json:"output_reach"`
	FigureReach float64 `json:"figure_reach"`
	// Calibration is how much larger the errors on levels that were left out were than these lead one to expect.
	Calibration float64 `json:"calibration"`
}

// Unknown gives the latencies that none of the measurements tell, either directly or by the other two.
func (f *Fit) Unknown() stats.Latencies {
	var ttft, itl, e2e, decodes bool
	for _, l := range f.Levels {
		decodes = decodes || l.OutputTokens >= 2
		for figure := range l.Measured {
			ttft = ttft || figure.Metric() == slo.TTFT
			itl = itl || figure.Metric() == slo.ITL
			// A closed loop's throughput tells E2E, by Little's law.
			e2e = e2e || figure.Metric() == slo.E2E || figure.IsThroughput() && l.Load != nil && l.Load.Mode == Closed
		}
	}
	if ttft && !decodes { // with replies of one token, E2E is only the TTFT again
		itl, e2e = false, false
	}
	if len(f.Levels) == 0 || ttft && itl || e2e && (ttft || itl) {
		return stats.Latencies{}
	}
	return stats.Latencies{TTFT: !ttft, ITL: !itl, E2E: !e2e}
}

// Poor reports whether the model failed its check.
func (f *Fit) Poor() bool { return HasWarning(f.Warnings, WarningPoorFit) }

// Prediction says what a predicted run rests on.
type Prediction struct {
	// Fit is the name of the model's file.
	Fit string `json:"fit"`
	// Replicas is 0 for a list, whose loads each name their own.
	Replicas int `json:"replicas"`
	// Router is one of [Routers]. Earlier releases saved none, and had only the least busy.
	Router string `json:"router,omitempty"`
	// Measured are the steady loads that the model was fitted on or checked with, each of one replica.
	Measured []FitLevel `json:"measured"`
	// Unknown are the latencies that the fit cannot tell.
	Unknown stats.Latencies `json:"unknown,omitzero"`
	// Warnings are the doubts about the fit, and those about the prediction. Each level repeats them.
	Warnings []Warning `json:"warnings,omitempty"`
}

// Fleet is the replicas that a target rate needs, as a simulation of them found.
type Fleet struct {
	// Headroom is the share by which the load may exceed the target.
	Headroom float64 `json:"headroom"`
	// Range is the replicas that the ends of the capacity's range would need.
	Range [2]int `json:"replicas_range"`
	// AtTarget is the whole fleet at the target rate. OneLost is nil for a fleet of one.
	AtTarget FleetLevel  `json:"at_target"`
	OneLost  *FleetLevel `json:"one_lost"`
	Divided  *Divided    `json:"divided,omitempty"`

	CostPerHour *float64 `json:"cost_per_hour"`
	Cost        *Cost    `json:"cost,omitempty"`
}

// FleetLevel is how so many replicas fare at the target rate.
type FleetLevel struct {
	Replicas int  `json:"replicas"`
	Met      bool `json:"met"`
	// Binding is the objective that is missed, or "backlog".
	Binding string  `json:"binding_slo,omitempty"`
	Figures Figures `json:"figures"`
}

// HourlyCost is that of all the replicas under a load. Only a prediction multiplies --cost-per-hour by them.
func (m *Method) HourlyCost(l Load) float64 {
	if m.Prediction == nil {
		return m.CostPerHour
	}
	return m.CostPerHour * float64(max(l.Replicas, m.Prediction.Replicas))
}

// Range is the low and the high end of a prediction. About nine measurements in ten lie within it.
type Range [2]float64

// Around takes its ends as factors, and gives the range that they make about a value.
func (r Range) Around(value float64) Range {
	const digits = 4
	return Range{min(human.Round(value*r[0], digits), value), max(human.Round(value*r[1], digits), value)}
}
