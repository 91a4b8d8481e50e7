package runner

import (
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/schema"
	"github.com/loadtest/loadtest/pkg/client"
)

// Class is how one class's requests are sent and checked.
type Class struct {
	workload.Class
	// Endpoints take its arrivals in turn.
	Endpoints []*Endpoint
	// Validator, if set, is the schema that its replies must match.
	Validator *schema.Validator
}

// Endpoint is one model on one server. Several classes may share it.
type Endpoint struct {
	// Replica, if set, goes into each record.
	Replica int
	// IgnoresRowModels says that it has only its one model, as the simulator does.
	IgnoresRowModels bool

	client    *client.Client
	validator *validator
}

// NewEndpoint makes no connection.
func NewEndpoint(c *client.Client, facts ServerFacts) *Endpoint {
	return &Endpoint{client: c, validator: newValidator(facts)}
}
