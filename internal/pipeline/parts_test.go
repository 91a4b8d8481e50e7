package pipeline_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// parts makes each request of a script a part of one session.
type parts struct {
	*workload.Source
	taken, all int
}

func (p *parts) Next() (workload.Item, error) {
	if p.taken == p.all {
		return workload.Item{}, io.EOF
	}
	item, err := p.Source.Next()
	p.taken++
	item.Session, item.Turns[0].Step, item.Recorded, item.Conversation = 1, p.taken, true, true
	item.Resumes, item.Continues = p.taken > 1, p.taken < p.all
	return item, err
}

func TestAPartOfASessionWaitsForItsTimeAndForThePartBeforeOnEitherBackend(t *testing.T) {
	onBothBackends(t, func(b backend) {
		var script []workload.Scripted
		for _, at := range []time.Duration{0, 10, 20, 1000} {
			script = append(script, workload.Scripted{At: at * time.Millisecond, Prompt: 16, Output: 10})
		}
		var records []*stats.Record
		job := b.job("--no-save -c 1 -n 1")
		job.Drive = func(ctx context.Context, e *experiment.Experiment) error {
			plan := e.Plan(results.Load{Mode: results.Open, Trace: &results.Trace{Speed: 1}})
			plan.Limit.Requests, plan.Requests = 0, &parts{Source: e.Workload.ScriptedSource(script), all: len(script)}
			keep := func(r *stats.Record, _ []time.Duration) { records = append(records, r) }
			if _, err := e.Backend.Run(ctx, plan, level.Observer{Record: keep}); err != nil {
				return err
			}
			return experiment.List(ctx, e)
		}
		b.run(job)

		var dues []float64
		for i, r := range records {
			dues = append(dues, (r.Due - records[0].Due).Ms())
			assert.Equal(b, []bool{i == 0, i == 3}, []bool{r.Opens, r.Closes})
		}
		assert.InDeltaSlice(b, []float64{0, 100, 200, 1000}, dues, 1)
	})
}
