package runner

import (
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/loadtest/loadtest/pkg/stats"
)

// KindInvalidOutput is the failure of a finished reply that does not match its schema.
const KindInvalidOutput = "invalid_output"

// schemaCheck is a reply that is still to be held against its schema. The collector does that, so that no user waits for it.
type schemaCheck struct {
	schema  *jsonschema.Schema
	reply   string
	atLimit bool
}

func (c *schemaCheck) apply(r *stats.Record, redactor Redactor) {
	problem := "the reply is not JSON"
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(c.reply))
	if err == nil {
		if err = c.schema.Validate(document); err == nil {
			return
		}
		problem = "the reply does not match the schema" + firstViolation(err)
	} else if c.atLimit {
		r.CutByLimit = true
		return
	}
	r.Outcome, r.ErrorKind, r.Error = stats.Failed, new(KindInvalidOutput), redactor.Clean(problem)
}

// firstViolation names the place and the keyword, but not the value: a reply's text is saved only on request.
func firstViolation(err error) string {
	violation, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return ""
	}
	for len(violation.Causes) > 0 {
		violation = violation.Causes[0]
	}
	return ": at /" + strings.Join(violation.InstanceLocation, "/") + " it breaks " + strings.Join(violation.ErrorKind.KeywordPath(), ".")
}

// checkSchema also takes the later turns out of a task that it fails, so that the task is judged only once.
func (c *collector) checkSchema(f finished) {
	r := f.record
	if f.check != nil {
		f.check.apply(r, c.redactor)
	}
	if r.Task == nil {
		return
	}
	task := r.Seq - (r.Turn - 1)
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
