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
