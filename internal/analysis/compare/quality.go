package compare

import (
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/results"
)

const qualityFamily = "quality"

// qualityChange shows the share of bad replies. Its verdict is the judge's, who looks at each kind of them apart,
// at a risk of its own.
func qualityChange(s *judge.Sides) results.Change {
	const alpha = 0.025
	a, b := s.Base, s.Next
	e := shareRatio(float64(a.Bad), float64(a.Checked), float64(b.Bad), float64(b.Checked), 1, alpha)
	c := results.Change{Metric: results.QualityRow, Name: "Quality: bad replies", Unit: results.Share}
	c = e.judge(c, 0, false)
	c.Verdict = s.Verdict
	return c
}
