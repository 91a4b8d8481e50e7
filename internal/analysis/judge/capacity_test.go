package judge

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
)

func TestASearchThatEndedEarlyDoesNotDenyThePassesInItsTable(t *testing.T) {
	for verdict, want := range map[string]string{
		results.TrialMet:       "only in trials that were not confirmed; missed from 6 users",
		results.TrialExploring: "at no load so far; missed from 6 users",
		results.TrialUndecided: "at no load so far; missed from 6 users",
	} {
		run := &results.Run{Capacity: &results.Capacity{
			By: results.SearchUsers, Outcome: results.ClientGaveOut, High: new(6.0),
			Trials: []results.Trial{{Level: 0, Verdict: verdict}, {Level: 1, Verdict: results.TrialMissed}},
		}}
		assert.Equal(t, want, bracket(run), verdict)
	}
}
