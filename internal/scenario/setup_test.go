package scenario

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func TestAFlagThatIsOnNoListIsPartOfTheSetup(t *testing.T) {
	t.Parallel()
	flagsOf := func(s *Scenario) *pflag.FlagSet {
		all := NewFlags("")
		for _, group := range []*pflag.FlagSet{
			s.LoadFlags(), s.Flags(), s.TraceFlags(), s.PacingFlags(), s.ServerFlags(nil),
		} {
			all.AddFlagSet(group)
		}
		return all
	}
	listed := slices.Concat(notWork, describedByMethod)
	for _, name := range listed {
		assert.NotNil(t, flagsOf(New()).Lookup(name), "--%s is listed, and is no flag", name)
	}
	flagsOf(New()).VisitAll(func(f *pflag.Flag) {
		if slices.Contains(listed, f.Name) {
			return
		}
		// Some sample suits any flag. A parser that refuses one may still have touched its variable.
		var s *Scenario
		require.True(t, slices.ContainsFunc([]string{"77", "77s", "true"}, func(sample string) bool {
			s = New()
			return flagsOf(s).Set(f.Name, sample) == nil
		}), f.Name)
		setup := results.Setup{}
		s.Describe(setup)
		assert.Len(t, setup, 1, f.Name)
		assert.Contains(t, setup, f.Name)
	})
}
