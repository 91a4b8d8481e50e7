package runner

import (
	"errors"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload/schema"
	"github.com/loadtest/loadtest/pkg/stats"
)

// KindInvalidOutput is the failure of a finished reply that does not match its schema.
const KindInvalidOutput = "invalid_output"

// schemaCheck is a reply that is still to be held against its schema.
// The collector does that, so that no user waits for it.
type schemaCheck struct {
	schema  *schema.Validator
	reply   string
	atLimit bool
}

// apply returns an error only if the reply could not be judged.
func (c *schemaCheck) apply(r *stats.Record) error {
	switch err := c.schema.Check(c.reply); {
	case err == nil, errors.Is(err, schema.ErrTooCostly):
		return err
	case c.atLimit && errors.Is(err, schema.ErrNotJSON):
		r.CutByLimit = true
	default:
		r.Outcome, r.ErrorKind, r.Error = stats.Failed, new(KindInvalidOutput), human.Cut(human.Line(err.Error()), 300)
	}
	return nil
}

// checkSchema also takes the later turns out of a task that it fails, so that the task is judged only once.
func (c *collector) checkSchema(f finished) {
	r := f.record
	if f.check != nil {
		if err := f.check.apply(r); err != nil {
			c.control.abort(results.StoppedInput, err)
		}
	}
	if r.Task == nil {
		return
	}
	task := r.Session
	invalid := r.FailedAs(KindInvalidOutput)
	goesOn := !r.Task.Ends && (invalid || r.Outcome == stats.OK)
	if c.failedTasks[task] {
		r.Task = nil
	} else if invalid {
		c.failedTasks[task] = true
	}
	if !goesOn {
		delete(c.failedTasks, task)
	}
}
