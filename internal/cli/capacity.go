package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) capacityCommand() *cobra.Command {
	s, out := scenario.New(), a.output()
	var search capacity.Options
	budget := 10 * time.Minute
	cmd := &cobra.Command{
		Use:   "capacity [SCENARIO]",
		Short: "Find the highest load that meets the SLOs",
		Long: "Find the highest load at which every SLO is met and the backlog does not grow.\n" +
			"A scenario gives the requests and the SLOs; its load is ignored.",
		Example: `  loadtest capacity --slo "ttft<500ms@p95" --target-rate 100/s
  loadtest capacity --by concurrency --slo "itl<50ms,ttft<1s"
  loadtest capacity --trace monday.jsonl --by sessions --slo "ttft<2s@p95"
  loadtest capacity rag --budget 30m`,
		Args: func(cmd *cobra.Command, args []string) error { return noArgs(cmd, args[min(1, len(args)):]) },
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			began := time.Now()
			for _, name := range args {
				file, err := scenario.Find(name)
				if err == nil {
					err = s.LoadWorkload(file, cmd.Flags())
				}
				if err != nil {
					return exit.With(exit.Usage, err)
				}
			}
			if !s.HasSLOs() {
				return exit.With(exit.Usage, errors.New(
					`a capacity is that of an SLO; add one, as in --slo "ttft<500ms@p95"`))
			}
			s.Searching = true
			if cmd.Flags().Changed("budget") {
				search.Budget = budget
			}
			drive := func(ctx context.Context, e *experiment.Experiment) error {
				defer func() { began = time.Now() }() // each repetition has the whole budget
				return capacity.Run(ctx, e, search, began.Add(budget))
			}
			return a.measure(cmd, pipeline.Job{Scenario: s, Output: out, Drive: drive}, idleInSearch(s, search.By)...)
		}),
	}
	f := scenario.NewFlags("Search")
	byFlag(f, &search.By)
	f.Var(scenario.One(&budget, "10m", scenario.Duration), "budget", "the `TIME` allowed for the whole search")
	f.Var(scenario.One(&search.TargetRate, "", scenario.Rate), "target-rate",
		"work out the replicas that this `RATE` needs: of conversations, if there are any")
	addFlags(cmd, f, s.Flags(), s.TraceFlags(), s.ServerFlags(live.CheckSimulator), s.PacingFlags())
	addFlags(cmd, out.Flags(true), s.SaveFlags())
	refused := s.ShardFlags(a.Getenv)
	addFlags(cmd, refused)
	hideFlags(cmd, namesOf(refused)+" scale sessions max-outage")
	return cmd
}
