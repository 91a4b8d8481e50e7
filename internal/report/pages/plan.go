package pages

import (
	"fmt"
	"io"
	"time"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/webpage"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/report/charts"
	"github.com/loadtest/loadtest/internal/results"
)

// planView is what templates/plan.html shows.
type planView struct {
	*results.Plan
	Heading string
	Verdict answerView
	Tiles   []webpage.Tile
	Choices []document.Table
	Facts   []document.Fact
}

// Plan writes the page of a plan.
func Plan(w io.Writer, p *results.Plan) error {
	view := planView{
		Plan: p, Heading: report.PlanTitle(p), Verdict: newAnswerView(p.Answer),
		Tiles: planTiles(p), Choices: report.ChoiceTable(p), Facts: report.PlanFacts(p),
	}
	return webpage.Page{
		Title: view.Heading, Templates: templates, Template: "plan.html", View: view, Data: charts.OfPlan(p),
		CSS: uplotCSS + reportCSS, Script: chartScript,
	}.Write(w)
}

func planTiles(p *results.Plan) (tiles []webpage.Tile) {
	if p.Scheduled == nil {
		return nil
	}
	notes := map[string]string{
		"fixed":      fmt.Sprintf("%d if one may be lost", p.Fixed.IfOneLost),
		"scheduled":  "the least for each window",
		"autoscaled": fmt.Sprintf("target: %s requests in flight", human.Number(p.Autoscaled.Target)),
	}
	var costs []webpage.Tile
	for _, c := range report.Choices(p) {
		tiles = append(tiles, webpage.Tile{
			Name: "Replicas, " + c.Name, Figure: report.Replicas(c.Choice), Note: notes[c.Name],
		})
		hours, span := human.MaybeNumber(c.ReplicaHours), human.Duration(time.Duration(p.Duration))
		cost := webpage.Tile{Name: "Replica-hours, " + c.Name, Figure: hours, Note: fmt.Sprintf("in %v", span)}
		if c.Cost != nil {
			cost.Name, cost.Figure, cost.Note = "Cost, "+c.Name, human.Number(*c.Cost), "for "+hours+" replica-hours"
		}
		costs = append(costs, cost)
	}
	return append(tiles, costs...)
}
