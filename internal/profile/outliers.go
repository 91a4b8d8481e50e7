package profile

import (
	"cmp"
	"slices"
)

// outliers finds modules that are slower than their like in other layers. It compares each one's fastest call,
// since a single interruption can double a small module's total, but cannot slow every call of it.
func (t *PhaseTally) outliers(clock string) []Outlier {
	const (
		leastRatio = 1.5
		leastShare = 0.005 // of the phase, for the excess
		leastCalls = 3     // on the wall clock
		leastPeers = 2
	)
	// Traces number modules across the model, so a module's like is the one in the same place in its layer.
	type place struct {
		name string
		n    int
	}
	seen, alike := map[place]int{}, map[place][]*row{}
	for _, r := range t.rows {
		if r.Layer != nil {
			name := r.group()
			seen[place{name, *r.Layer}]++
			role := place{name, seen[place{name, *r.Layer}]}
			alike[role] = append(alike[role], r)
		}
	}
	found := []Outlier{}
	for _, rows := range alike {
		if len(rows) <= leastPeers {
			continue
		}
		fastest := make([]float64, len(rows))
		for i, r := range rows {
			fastest[i] = float64(r.fastest)
		}
		// the upper median, as some models alternate two sorts of layer
		usual := slices.Sorted(slices.Values(fastest))[len(rows)/2]
		for i, r := range rows {
			excess := (fastest[i] - usual) * float64(r.calls)
			if usual > 0 && fastest[i] >= leastRatio*usual && excess >= leastShare*float64(t.Total) &&
				(r.calls >= leastCalls || clock == GPUClock) {
				found = append(found, Outlier{r.Name, fastest[i] / usual})
			}
		}
	}
	slices.SortFunc(found, func(a, b Outlier) int {
		return cmp.Or(cmp.Compare(b.Ratio, a.Ratio), cmp.Compare(a.Name, b.Name))
	})
	return found
}
