// Package charts says what each chart shows, as plain data. The page and the SVG files both draw from it.
package charts

import (
	"encoding/json"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Chart is what pages/assets/charts.js draws. Charts with the same title are laid over each other.
type Chart struct {
	Title  string    `json:"title"`
	Note   string    `json:"note,omitempty"`
	Wide   bool      `json:"wide,omitempty"`
	X      Axis      `json:"x"`
	Y      Axis      `json:"y"`
	Series []*series `json:"series,omitempty"`
	Rules  []rule    `json:"rules,omitempty"`
	// Bars make it a waterfall.
	Bars []requestBar `json:"bars,omitempty"`
	Heat *heatMap     `json:"heat,omitempty"`
}

// requestBar is one request of a waterfall.
type requestBar struct {
	Seq               int
	Due, Wait, Decode float64
	Outcome           string
}

// MarshalJSON writes a list, which keeps the page small.
func (b requestBar) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{b.Seq, b.Due, b.Wait, b.Decode, b.Outcome})
}

// heatMap has a value for each row and column; nil where nothing was measured.
type heatMap struct {
	Unit    string       `json:"unit"`
	Columns []string     `json:"columns"`
	Rows    []string     `json:"rows"`
	Values  [][]*float64 `json:"values"`
}

type Axis struct {
	Name string `json:"name"`
	// Unit "ms" may be shown in seconds, and "nines" is shown as percentiles.
	Unit  string `json:"unit,omitempty"`
	Whole bool   `json:"whole,omitempty"`
	// Names make it an axis of categories, each a unit wide. Most is a value that it must reach.
	Names []string `json:"names,omitempty"`
	Most  float64  `json:"most,omitempty"`
}

type series struct {
	Name string `json:"name,omitempty"`
	Run  int    `json:"run"`
	// Style is one of those in pages/assets/charts.js.
	Style string    `json:"style"`
	X     []float64 `json:"x"`
	Y     []float64 `json:"y"`
	// Low, if set, makes it a band that is filled from there up to Y.
	Low []float64 `json:"low,omitempty"`
	// Labels are drawn beside the points, and Knee, if set, is the index of one to ring.
	Labels []string `json:"labels,omitempty"`
	Knee   *int     `json:"knee,omitempty"`
}

// rule is a level line.
type rule struct {
	Label string  `json:"label"`
	Y     float64 `json:"y"`
}

// add leaves out a missing value, which is never drawn as zero.
func (s *series) add(x, y *float64, label string) {
	if x == nil || y == nil {
		return
	}
	s.X, s.Y = append(s.X, *x), append(s.Y, *y)
	if label != "" {
		s.Labels = append(s.Labels, label)
	}
}

func (c *Chart) points() (n int) {
	for _, s := range c.Series {
		n += len(s.X)
	}
	return n
}

// worthShowing drops empty series, and then the charts that have no bars and not even two points.
func worthShowing(charts ...*Chart) []*Chart {
	return slices.DeleteFunc(append([]*Chart{}, charts...), func(c *Chart) bool {
		c.Series = slices.DeleteFunc(c.Series, func(s *series) bool { return len(s.X) == 0 })
		return c.points() < 2 && len(c.Bars) == 0 && c.Heat == nil
	})
}

// rounded keeps seven digits, which is more than a chart can show and half of a float's length.
func rounded(v float64) *float64 { return new(human.Round(v, 7)) }

// objectives are those of the whole run that limit a metric. A limit on decode speed is one on ITL.
func objectives(run *results.Run, metric slo.Metric) (list []slo.Objective) {
	for _, s := range run.Method.SLOs {
		if s.Metric == metric || s.Metric == slo.TPS && metric == slo.ITL {
			list = append(list, s.Objective)
		}
	}
	return list
}

func sloRule(o slo.Objective) rule { return rule{"SLO " + o.String(), o.Limit.Ms()} }

func sloRules(run *results.Run, metric slo.Metric) (rules []rule) {
	for _, o := range objectives(run, metric) {
		rules = append(rules, sloRule(o))
	}
	return rules
}
