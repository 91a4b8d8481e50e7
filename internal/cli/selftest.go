package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment/selftest"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/runner"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/sim/reference"
)

func (a *App) selftestCommand() *cobra.Command {
	s, highest := scenario.New(), 6400.0
	s.NoSave, s.Timeout, s.Limit.Duration = true, 20*time.Second, 4*time.Second
	var asJSON, quiet bool
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Measure loadtest's own error, and its highest trustworthy load here",
		Long:  "Measure loadtest's own error against a reference server on loopback, doubling\nthe rate until the figures can no longer be trusted. It takes about a minute.",
		Args:  noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error {
			found, err := a.selftest(cmd.Context(), s, highest, quiet)
			switch {
			case found == nil:
				return err
			case found.Highest == nil:
				err = cmp.Or(err, exit.With(exit.Unmeasured, errReported))
			}
			if asJSON {
				return cmp.Or(results.Encode(a.Stdout, found), err)
			}
			return cmp.Or(report.Selftest(a.Stdout, found), err)
		}),
	}
	f := scenario.NewFlags("Selftest")
	f.Var(scenario.One(&highest, "6400/s", scenario.Rate), "max-rate", "try no higher `RATE`")
	f.VarP(scenario.One(&s.Limit.Duration, "4s", scenario.Duration), "duration", "d", "send for this `TIME` at each rate")
	f.BoolVar(&asJSON, "json", false, "print JSON in place of the table")
	f.BoolVarP(&quiet, "quiet", "q", false, "show no progress")
	addFlags(cmd, f)
	return cmd
}

func (a *App) selftest(ctx context.Context, s *scenario.Scenario, highest float64, quiet bool) (*selftest.Report, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	server, err := reference.Start(selftest.Script, self)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	env, closeView := a.env(quiet)
	defer closeView()
	s.Target.URL = server.URL
	r, err := runner.Start(ctx, s, env)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Finish(ctx, nil) }() // nothing is saved
	return selftest.Run(ctx, highest, func(ctx context.Context, rate float64) (*results.Level, reference.Truth, error) {
		level, err := r.Level(ctx, runner.Plan{Load: s.OpenLoad(rate), Limit: s.Limit, Seed: s.Seed})
		if level == nil || ctx.Err() != nil { // any other failure is a finding
			return nil, reference.Truth{}, err
		}
		truth, err := server.Truth()
		return level, truth, err
	})
}

// referenceCommand is the other process of a selftest.
func (a *App) referenceCommand() *cobra.Command {
	script := selftest.Script
	cmd := &cobra.Command{
		Use: "reference", Hidden: true, Args: noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error { return reference.Main(script, cmd.InOrStdin(), a.Stdout) }),
	}
	cmd.Flags().DurationVar(&script.TTFT, "ttft", script.TTFT, "time to the first token")
	cmd.Flags().DurationVar(&script.Gap, "gap", script.Gap, "time between tokens")
	return cmd
}
