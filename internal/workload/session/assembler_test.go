package session

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type lineNumber int

func (n lineNumber) Wrap(err error) error { return fmt.Errorf("%d: %w", n, err) }

func TestASessionThatOutlastsTheLookAheadComesInParts(t *testing.T) {
	a := Assembler[lineNumber]{Reach: 4}
	var parts []string
	take := func(atEnd bool) {
		s, _, err := a.Take(atEnd)
		require.NoError(t, err)
		parts = append(parts, fmt.Sprint(s.Number, s.Start, len(s.Requests), s.Resumes, s.Continues))
		assert.Empty(t, s.Requests[0].After)
	}
	for i := range 8 {
		s := Step{Ref: Ref{1, i + 1}, After: []Ref{{1, i}}[:min(i, 1)], Start: time.Duration(i) * time.Second}
		a.Add(s, lineNumber(i), int64(i))
		if i == 1 {
			a.Add(Step{Ref: Ref{2, 1}, Start: s.Start}, 0, int64(i))
		}
		for a.Ready() {
			take(false)
		}
	}
	take(true)
	assert.Equal(t, []string{"1 0s 4 false true", "2 1s 1 false false", "1 4s 4 true false"}, parts)
	assert.True(t, a.Empty())

	a.Add(Step{Ref: Ref{3, 1}, Start: time.Second}, 9, 9)
	_, _, err := a.Take(true)
	assert.ErrorContains(t, err, "9: the session begins 3s before one that is far above it")
}

func TestSubAgentsThatAreJoinedLateFollowTheirParent(t *testing.T) {
	var a Assembler[lineNumber]
	own := []Block{{ID: 2, End: 50}}
	for _, s := range []Step{
		{Ref: Ref{1, 1}, Took: 10},
		{Ref: Ref{2, 1}, Start: 12, Took: 1, Blocks: own},
		{Ref: Ref{3, 1}, Start: 15, Took: 1, Blocks: own},
		{Ref: Ref{1, 2}, Start: 20, Pause: 4, After: []Ref{{1, 1}, {2, 1}, {3, 1}}},
	} {
		a.Add(s, 0, 0)
	}
	s, _, err := a.Take(true)
	require.NoError(t, err)
	assert.Equal(t, []Request{
		{Took: 10},
		{After: []int{0}, Pause: 2, Took: 1, Blocks: own},
		{After: []int{0}, Pause: 5, Took: 1, Blocks: own},
		{After: []int{0, 1, 2}, Pause: 4},
	}, s.Requests, "what only they share is not common")
}
