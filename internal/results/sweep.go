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
	// Search and Effects are those of a sweep that chose its variants. It lists only the ones that it tried.
	Search  *Search  `json:"search,omitempty"`
	Effects []Effect `json:"effects,omitempty"`
	// Budget is the time for the whole sweep, if it has one. Spent includes that of the commands that it resumes.
	Budget float64 `json:"total_budget_s,omitempty"`
	Spent  float64 `json:"spent_s,omitempty"`
	Answer *Answer `json:"answer,omitempty"`
}

// Search says how much of the grid a sweep tried, and what it gained.
type Search struct {
	Method       string `json:"method"`
	Combinations int    `json:"combinations"`
	Tried        int    `json:"tried"`
	// Gain is the share by which the winner's score is above that of the present settings, or its cost below.
	// It is nil unless both have a rank.
	Gain *float64 `json:"gain"`
}

// Effect is what one setting does to the score, on average over the values of the others.
type Effect struct {
	Setting string `json:"setting"`
	// Matters is nil if too little was measured to tell.
	Matters *bool         `json:"matters"`
	Values  []ValueEffect `json:"values"`
}

// ValueEffect is one value of a setting.
type ValueEffect struct {
	Value string `json:"value"`
	// Tried counts the variants that had it, Failed those of them that gave no score, and Unranked those that
	// missed their SLOs or were dropped.
	Tried    int `json:"tried"`
	Failed   int `json:"failed"`
	Unranked int `json:"unranked"`
	// Change is the share by which it moves the score from that of the setting's first value that has one.
	// It and its Range are nil if no variant with it gave a score.
	Change *float64 `json:"change"`
	Range  *Range   `json:"range,omitempty"`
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
	// Fault names what made it fail, if that was no SLO: "bad replies", "stalled" or "errors".
	Fault string `json:"fault,omitempty"`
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

	// In a search, Present marks the first value of every setting. Runs counts those that ran to their end, and
	// Took is the seconds of the latest, with its server's start.
	Present bool    `json:"present,omitempty"`
	Runs    int     `json:"runs,omitempty"`
	Took    float64 `json:"took_s,omitempty"`
	// Estimate is the rough score of one that was dropped.
	Estimate float64 `json:"estimate,omitempty"`

	// Launch is the command that started its server, without secrets, and Command the same with {port} left open.
	// Log is that server's output.
	Launch  string `json:"launch,omitempty"`
	Command string `json:"command,omitempty"`
	Log     string `json:"log,omitempty"`
	// Error and LogTail say what went wrong.
	Error   string   `json:"error,omitempty"`
	LogTail []string `json:"log_tail,omitempty"`
}

// FailsItsRun reports whether its own run missed. It may have a rank all the same, by a load that passed.
func (v Variant) FailsItsRun() bool { return v.Verdict != nil && *v.Verdict == Missed }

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
	VariantFailed       = "failed"  // the server lived, but nothing could be measured
	VariantDropped      = "dropped" // by a search, as hopeless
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
		case *a.Rank == 1 && (a.Runs > 1) != (b.Runs > 1): // a search's winner is one that was measured again
			return cmp.Compare(b.Runs, a.Runs)
		case s.RankedBy == ByCost:
			return cmp.Compare(*a.Score, *b.Score)
		}
		return cmp.Compare(*b.Score, *a.Score)
	})
}
