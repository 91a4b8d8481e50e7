package level

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/pkg/stats"
)

func TestTokensAreTheServersCountOrElseTheChunks(t *testing.T) {
	for name, c := range map[string]struct {
		request Request
		reply   Reply
		tokens  int
		noUsage bool
	}{
		"counted":     {Request{}, Reply{Outcome: stats.OK, Chunks: 3, OutputTokens: new(7)}, 7, false},
		"not counted": {Request{}, Reply{Outcome: stats.OK, Chunks: 3}, 3, true},
		"a batch":     {Request{Inputs: 2}, Reply{Outcome: stats.OK, Chunks: 1}, 0, false},
		"never sent":  {Request{}, Reply{Outcome: stats.Unsent}, 0, false},
	} {
		rec := c.request.Record(&c.reply)
		assert.Equal(t, []any{c.tokens, c.noUsage}, []any{rec.OutputTokens, rec.NoUsage}, name)
	}
}

func TestAReplyInOnePieceHasNoFirstTokenAndNoGap(t *testing.T) {
	at := new(stats.Time(5 * ms))
	request := Request{NoStream: true}
	rec := request.Record(&Reply{Outcome: stats.OK, First: at, Last: at, LongestGap: at})
	assert.Nil(t, rec.First)
	assert.Nil(t, rec.MaxGap)
	assert.Equal(t, at, rec.Last)
}

func TestOnlyAUserWhoLeftHasAbandonedARequest(t *testing.T) {
	closed := Reply{Outcome: stats.Cancelled, ClosedEarly: true}
	leaves, stays := Request{AbandonAfter: 5 * ms}, Request{}
	assert.Equal(t, stats.Abandoned, leaves.Record(&closed).Outcome)
	assert.Equal(t, stats.Cancelled, stays.Record(&closed).Outcome, "the plan gave it up")
	assert.Equal(t, stats.Cancelled, leaves.Record(&Reply{Outcome: stats.Cancelled}).Outcome, "the level ended first")
}

func TestUsersWhoWouldLeaveAreMarkedUnlessAllWould(t *testing.T) {
	for share, want := range map[float64]stats.Time{0.5: stats.Time(5 * ms), 1: 0} {
		arrival := Arrival{Item: itemOf(1), class: new(Class)}
		arrival.class.Abandon.Share, arrival.Turns[0].AbandonAfter = share, 5*ms
		request := arrival.Request(0)
		assert.Equal(t, want, request.Record(&Reply{Outcome: stats.OK}).LeavesAfter, share)
	}
}
