package results

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Sweep is sweep.json: several variants of a server or of a load, ranked.
type Sweep struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	Label  string `json:"label"`
	// ID is the same for any command that may resume this sweep.
	ID        string    `json:"id"`
	Command   string    `json:"command"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	// Interrupted is true on disk until the sweep has ended.
	Interrupted bool `json:"interrupted"`
	// RankedBy is one of the constants below. Unit is that of a variant's score.
	RankedBy string    `json:"ranked_by"`
	Unit     string    `json:"unit"`
	Variants []Variant `json:"variants"`
	Answer   *Answer   `json:"answer,omitempty"`
}

// What a sweep ranks by. Only a cost is better when lower.
const (
	ByGoodput    = "goodput"
	ByThroughput = "throughput"
	ByCapacity   = "capacity"
	ByCost       = "cost"
)

// Variant is one combination of values.
type Variant struct {
	Name   string            `json:"name"`
	Values map[string]string `json:"values"`
	// Run is its folder, which holds its run, or with --repeat its runs. It is empty if it has none.
	Run     string `json:"run,omitempty"`
	Outcome string `json:"outcome"`
	// Verdict is the outcome of its own run, or of the worst of several, and Reason says why that is no pass.
	Verdict *Outcome `json:"verdict,omitempty"`
	Reason  string   `json:"reason,omitempty"`
	// Group counts from 1, where variants differ in their load or workload.
	// Only those of one group are ranked together.
	Group int `json:"group,omitempty"`
	// Rank counts from 1, and is shared by variants that cannot be told apart.
	// One that met the SLOs at no load has none.
	Rank  *int     `json:"rank,omitempty"`
	Score *float64 `json:"score,omitempty"`
	// Best is the level that the score is of, or for a capacity the nearest that was measured.
	Best *VariantLevel `json:"best,omitempty"`
	// Predicted says that its capacity is a model's.
	Predicted   bool    `json:"predicted,omitempty"`
	CostPerHour float64 `json:"cost_per_hour,omitempty"`

	// Launch is the command that started its server, without secrets. Log is that server's output.
	Launch string `json:"launch,omitempty"`
	Log    string `json:"log,omitempty"`
	// Error and LogTail say what went wrong.
	Error   string   `json:"error,omitempty"`
	LogTail []string `json:"log_tail,omitempty"`
}

// VariantLevel is the headline of one level.
type VariantLevel struct {
	Load    Load    `json:"load"`
	Figures Figures `json:"figures"`
	// Met says whether it met every SLO.
	// It is nil if that is undecided, and without SLOs unless too many requests failed.
	Met *bool `json:"met"`
}

// The outcomes of a variant.
const (
	VariantOK           = "ok"
	VariantLaunchFailed = "launch_failed"
	VariantCrashed      = "crashed"
	VariantFailed       = "failed" // the server lived, but nothing could be measured
	VariantPending      = "not_run"
)

// Winners are the variants of the first rank, best first, in one group after the other.
func (s *Sweep) Winners() []Variant {
	return slices.DeleteFunc(s.Ranked(), func(v Variant) bool { return v.Rank == nil || *v.Rank > 1 })
}

// Ranked lists each group's variants from best to worst, and then those with no rank.
func (s *Sweep) Ranked() []Variant {
	last := math.MaxInt
	return slices.SortedStableFunc(slices.Values(s.Variants), func(a, b Variant) int {
		order := cmp.Or(cmp.Compare(cmp.Or(a.Group, last), cmp.Or(b.Group, last)),
			cmp.Compare(*cmp.Or(a.Rank, &last), *cmp.Or(b.Rank, &last)))
		switch {
		case order != 0 || a.Rank == nil || a.Score == nil || b.Score == nil:
			return order
		case s.RankedBy == ByCost:
			return cmp.Compare(*a.Score, *b.Score)
		}
		return cmp.Compare(*b.Score, *a.Score)
	})
}
