package level

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// diamond is a step, two that follow it side by side, and one that waits for both.
func diamond(recorded bool) *Arrival {
	turns := []workload.Turn{
		{Step: 1}, {Step: 2, After: []int{0}}, {Step: 3, After: []int{0}}, {Step: 4, After: []int{1, 2}},
	}
	item := workload.Item{Turns: turns, Conversation: true, Recorded: recorded, Session: 7}
	return &Arrival{Item: item, class: new(Class), whole: true}
}

func TestATurnGoesOnceAllThatItWaitsForHaveEnded(t *testing.T) {
	arrival := diamond(true)
	walk, ready := arrival.Graph().Start()
	assert.Equal(t, []int{0}, ready)
	walk.FallsDue(100)

	place, ready := walk.End(0, 130, true)
	assert.Equal(t, Place{FirstDue: 100, Opens: true}, place)
	assert.Equal(t, []int{1, 2}, ready)
	_, ready = walk.End(2, 150, true)
	assert.Empty(t, ready)
	_, ready = walk.End(1, 170, true)
	assert.Equal(t, []int{3}, ready)
	assert.False(t, walk.Over())

	place, _ = walk.End(3, 200, true)
	assert.True(t, walk.Over())
	request := arrival.Request(3)
	rec := request.Record(&Reply{Outcome: stats.OK, Place: place})
	assert.Equal(t, &stats.TaskPart{Due: 100, Before: 70, Ends: true}, rec.Task)
	assert.Equal(t, stats.SessionPart{Session: 7, Closes: true, After: []int{2, 3}}, rec.SessionPart)
}

func TestAFailureEndsAConversationButNotARecordedSession(t *testing.T) {
	walk, _ := diamond(false).Graph().Start()
	_, ready := walk.End(0, 1, false)
	assert.Empty(t, ready)
	assert.True(t, walk.Over())
	assert.Equal(t, []int{3, 0}, []int{walk.TakeForgone(), walk.TakeForgone()})

	arrival := diamond(true)
	walk, _ = arrival.Graph().Start()
	_, ready = walk.End(0, 1, false)
	assert.Equal(t, []int{1, 2}, ready)
	walk.End(1, 2, true)
	walk.End(2, 2, true)
	place, _ := walk.End(3, 3, true)
	request := arrival.Request(3)
	rec := request.Record(&Reply{Outcome: stats.OK, Place: place})
	assert.Nil(t, rec.Task, "the task has been judged as failed already")
	assert.False(t, rec.Closes)
}
