package results

import (
	"cmp"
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
	// Rank counts from 1, and is shared by variants that cannot be told apart.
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
	// Met is nil without SLOs. It says whether any of the variant's levels met them all.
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

// Winners are the variants of the first rank, best first.
func (s *Sweep) Winners() (winners []Variant) {
	for _, v := range s.Ranked() {
		if v.Rank != nil && *v.Rank == 1 && v.Score != nil && *v.Score > 0 {
			winners = append(winners, v)
		}
	}
	return winners
}

// Ranked lists the variants from best to worst, and then those with no rank.
func (s *Sweep) Ranked() []Variant {
	merit := func(v Variant) float64 {
		switch {
		case v.Rank == nil:
			return -1
		case v.Score == nil:
			return 0
		case s.RankedBy == ByCost:
			return 1 / *v.Score
		}
		return *v.Score
	}
	return slices.SortedStableFunc(slices.Values(s.Variants), func(a, b Variant) int { return cmp.Compare(merit(b), merit(a)) })
}
