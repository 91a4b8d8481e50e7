package charts

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// Effects has a chart for each setting of a search, all on one scale. s may be nil.
func Effects(s *results.Sweep) (all []*Chart) {
	if s == nil {
		return nil
	}
	var most float64
	for _, e := range s.Effects {
		c := &Chart{
			Title: "The effect of " + human.Line(e.Setting), Note: report.EffectWords(e),
			X: Axis{Name: human.Line(e.Setting), Unit: "value"}, Y: Axis{Name: s.RankedBy, Unit: "%"},
		}
		band, line := &series{Name: "likely range", Style: "band"}, &series{Style: "marked"}
		for i, v := range inOrder(e.Values) {
			const longest = 14
			name := []rune(v.Value) // paths differ at their ends
			cut := max(0, len(name)-longest)
			c.X.Names = append(c.X.Names, human.When(cut > 0, "…")+string(name[cut:]))
			if v.Change == nil {
				continue
			}
			x, within := float64(i)+0.5, *cmp.Or(v.Range, new(results.Range))
			if v.Range == nil {
				c.Rules = []rule{{"as with " + v.Value, 100}}
			}
			line.add(&x, rounded(100*(1+*v.Change)), cmp.Or(report.ChangeWords(v), "first"))
			band.add(&x, rounded(100*(1+within[1])), "")
			band.Low, most = append(band.Low, *rounded(100 * (1 + within[0]))), max(most, 100*(1+within[1]))
		}
		c.Series = []*series{band, line}
		all = append(all, c)
	}
	for _, c := range all {
		c.Y.Most = most
	}
	return worthShowing(all...)
}

// inOrder sorts values that are all numbers, since the present one is listed first wherever it belongs.
func inOrder(values []results.ValueEffect) []results.ValueEffect {
	numbers := map[string]float64{}
	for _, v := range values {
		n, err := strconv.ParseFloat(v.Value, 64)
		if err != nil {
			return values
		}
		numbers[v.Value] = n
	}
	return slices.SortedStableFunc(slices.Values(values), func(a, b results.ValueEffect) int {
		return cmp.Compare(numbers[a.Value], numbers[b.Value])
	})
}
