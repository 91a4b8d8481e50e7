package results

// The verdicts on a change.
const (
	Better  = "better"
	Worse   = "worse"
	Same    = "same" // the whole interval is inside the threshold
	Unclear = "undecided"
)

// Comparison sets a new run against a base.
type Comparison struct {
	Kind      string  `json:"kind"`
	Format    int     `json:"format"`
	Base      string  `json:"base"`
	New       string  `json:"new"`
	Threshold float64 `json:"threshold"`
	// Notes are reasons for caution, such as differences that were forced.
	Notes   []string `json:"notes"`
	Changes []Change `json:"changes"`
}

// Change is one metric of one level. Ratio is new over base; a nil bound is unbounded.
type Change struct {
	Level   int      `json:"level"`
	Metric  string   `json:"metric"`
	Ratio   *float64 `json:"ratio"`
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Verdict string   `json:"verdict"`
	Load    string   `json:"load"`
	Base    *float64 `json:"base"`
	New     *float64 `json:"new"`
	// Name and Unit are the metric's, for people.
	Name string `json:"-"`
	Unit Unit   `json:"-"`
}

// Unit is what a compared metric is measured in.
type Unit int

// The units.
const (
	Milliseconds Unit = iota
	PerSecond
	Share
)

// Count is the number of changes with a verdict.
func (r *Comparison) Count(verdict string) (n int) {
	for _, c := range r.Changes {
		if c.Verdict == verdict {
			n++
		}
	}
	return n
}
