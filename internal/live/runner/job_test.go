package runner

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

func TestNoRequestIsBuiltBeyondTheLimitOfThoseInFlight(t *testing.T) {
	c, err := client.New(client.Options{URL: testnet.URL})
	require.NoError(t, err)
	turn := workload.Turn{Output: 1, Messages: func() []client.Message {
		return []client.Message{{Role: "user", Content: "a"}}
	}}
	own := &session{
		sender: &sender{Options: &Options{}}, class: &level.Class{}, to: NewEndpoint(c, ServerFacts{}),
		arrival: level.Arrival{Item: workload.Item{Turns: []workload.Turn{turn}}},
	}
	j := &job{session: own}
	require.NoError(t, j.prepare())
	j.release()
	assert.Zero(t, j.sender.held.Load())

	j.sender.held.Store(workload.MostHeld - 10)
	assert.ErrorContains(t, (&job{session: own}).prepare(), "limit of 4 GB")
}
