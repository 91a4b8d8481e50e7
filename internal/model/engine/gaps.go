package engine

import "sort"

// longestGaps answers "what was the longest step since that one?" without a list for each request.
// It keeps only the steps that no later one has outlasted, so their lengths fall.
type longestGaps []gap

type gap struct {
	step   int
	length float64
}

func (g *longestGaps) add(step int, length float64) {
	kept := *g
	for len(kept) > 0 && kept[len(kept)-1].length <= length {
		kept = kept[:len(kept)-1]
	}
	*g = append(kept, gap{step, length})
}

func (g longestGaps) after(step int) float64 {
	if i := sort.Search(len(g), func(i int) bool { return g[i].step > step }); i < len(g) {
		return g[i].length
	}
	return 0
}
