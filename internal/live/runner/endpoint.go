package runner

import (
	"github.com/loadtest/loadtest/pkg/client"
)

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
