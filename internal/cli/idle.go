package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// This file refuses the flags that would have no effect, and has the rules that several commands share.

// refuseIdle goes by the given rules alone.
func refuseIdle(cmd *cobra.Command, rules ...scenario.Idle) error {
	return exit.With(exit.Usage, scenario.RefuseIdle(cmd.Flags(), rules...))
}

// checkUse goes by the command's own rules, and by those of every scenario.
func (a *App) checkUse(cmd *cobra.Command, s *scenario.Scenario, own ...scenario.Idle) error {
	return a.refuseUnused(s, s.Unused(cmd.Flags(), a.Getenv, own...))
}

// refuseUnused also says what is left out of the scenario's file. That is said despite --quiet.
func (a *App) refuseUnused(s *scenario.Scenario, each ...[]scenario.Unused) error {
	lines, err := s.CheckUse(each...)
	for _, line := range lines {
		a.tell(line + ".")
	}
	return exit.With(exit.Usage, err)
}

// idleInDryRun leaves the other flags alone, since a dry run rehearses the command that has them.
func idleInDryRun(out *pipeline.Output) scenario.Idle {
	return scenario.Idle{Names: "json markdown", When: out.DryRun,
		Why: "has no effect with --dry-run, which prints text; leave out one"}
}

func idleInSearch(s *scenario.Scenario, by string) []scenario.Idle {
	return []scenario.Idle{
		{Names: "by", When: s.Trace.Path != "" && (by == results.SearchRate || by == results.SearchUsers),
			Why: by + " does not apply to a trace, which has its own; use --by scale or --by sessions"},
		{Names: "by", When: s.Trace.Path == "" && (by == results.SearchScale || by == results.SearchSessions),
			Why: by + " is of a trace; add --trace FILE, or use --by rate or --by concurrency"},
		{Names: "arrivals target-rate", When: s.Searching && s.Trace.Path != "",
			Why: "is for a search by rate, and a trace has its own arrivals; leave it out"},
		{Names: "arrivals", When: s.Searching && by == results.SearchUsers,
			Why: "shapes an open loop, and --by concurrency tries closed ones; leave out one"},
		{Names: "max-rate", When: s.Searching && !results.SearchesClosed(by),
			Why: "is for closed loops, and this search is for a rate; leave it out, or add --by concurrency"},
	}
}

// byFlag chooses what a capacity is in.
func byFlag(f *pflag.FlagSet, by *string) {
	choice := scenario.Choice(results.SearchRate, results.SearchUsers, results.SearchScale, results.SearchSessions)
	f.Var(scenario.One(by, "", choice), "by",
		"`UNIT`: give the capacity as a rate (the default) or a concurrency; of a trace, as a scale or sessions")
}

func idleWithoutLevels(s *scenario.Scenario) scenario.Idle {
	return scenario.Idle{Names: "metrics-url", When: !slices.Contains(s.MetricsURLs, "off"),
		Why: "is read beside the levels of a run, and this command saves none; leave it out"}
}

// namesOf lists flags as a rule does.
func namesOf(groups ...*pflag.FlagSet) string {
	var names []string
	together(groups...).VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return strings.Join(names, " ")
}

func except(group *pflag.FlagSet, names ...string) *pflag.FlagSet {
	rest := scenario.NewFlags("")
	group.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(names, f.Name) {
			rest.AddFlag(f)
		}
	})
	return rest
}
