package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/runner"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) rootCommand() *cobra.Command {
	s, out := scenario.New(), &output{App: a}
	cmd := &cobra.Command{
		Use:  "loadtest",
		Long: "loadtest measures how fast an LLM server feels under load, and whether it meets\nyour SLO.",
		Example: `  loadtest --sim --concurrency 8 --duration 5s      try it on the simulator
  loadtest --label np1 --concurrency 8 --csv        8 users on a local Ollama
  loadtest --rate 2/s --slo "ttft<200ms@p95"        Poisson arrivals, with an SLO
  loadtest --url 127.0.0.1:8000 --rate 1,2,4 -d 1m  a sweep`,
		Args: noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error {
			if len(a.args) == 0 {
				return cmd.Help()
			}
			return a.measure(cmd.Context(), s, out, (*runner.Runner).Sweep)
		}),
	}
	addFlags(cmd, s.LoadFlags(), s.Flags(), s.ServerFlags(), s.PacingFlags(), out.flags(true), s.SaveFlags())
	return cmd
}

// measure starts a run, lets drive run its levels, and saves and shows whatever was measured.
func (a *App) measure(ctx context.Context, s *scenario.Scenario, out *output, drive func(*runner.Runner, context.Context) error) error {
	if err := out.check(s.Label); err != nil {
		return err
	}
	env, closeView := a.env(out.quiet)
	defer closeView()
	r, err := runner.Start(ctx, s, env)
	if err != nil {
		return quietIfInterrupted(ctx, err)
	}
	saveErr := r.Finish(ctx, drive(r, ctx))
	closeView()
	saved := &results.Saved{Run: r.Run}
	if saveErr == nil {
		saved.Dir = r.Dir()
	}
	if err := errors.Join(saveErr, out.show(saved)); err != nil {
		return err
	}
	return out.judge(saved)
}

// quietIfInterrupted drops an error that a signal caused.
func quietIfInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (a *App) env(quiet bool) (env runner.Env, closeView func()) {
	env = runner.Env{Getenv: a.Getenv, Dial: a.Dial, Command: a.command(), Version: version()}
	if quiet {
		return env, func() {}
	}
	var size func() (int, int)
	if f, ok := a.Stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) && a.Getenv("TERM") != "dumb" && enableEscapes(f) {
		size = func() (int, int) {
			if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
				return columns, rows
			}
			return 80, 24
		}
	}
	view := report.NewLive(a.Stderr, size, a.Getenv("NO_COLOR") == "")
	env.Say, env.Progress = view.Say, view.Show
	return env, view.Close
}
