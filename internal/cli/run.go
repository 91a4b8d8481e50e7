package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/runner"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/scenarios"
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
	addRunFlags(cmd, s, out)
	return cmd
}

func addRunFlags(cmd *cobra.Command, s *scenario.Scenario, out *output) {
	addFlags(cmd, s.LoadFlags(), s.Flags(), s.TraceFlags(), s.ServerFlags(), s.PacingFlags(), s.ShardFlags(out.Getenv), out.flags(true), s.SaveFlags())
}

func (a *App) runCommand() *cobra.Command {
	s, out := scenario.New(), &output{App: a}
	var show bool
	cmd := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Run a scenario: a YAML file, or a built-in one such as chat",
		Long:  "Run a scenario: a YAML file whose keys are the flags below, or a built-in one.\nFlags override it.\n\n" + scenarios.List(),
		Example: `  loadtest run chat --sim
  loadtest run rag --show > mine.yaml
  loadtest run mine.yaml --rate 4/s`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a YAML file, or one of: " + strings.Join(scenarios.Names(), ", "))
			}
			return noArgs(cmd, args[1:])
		},
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			file, err := scenario.Find(args[0])
			if err == nil && show {
				_, err = a.Stdout.Write(file.Text)
				return err
			} else if err == nil {
				err = s.Load(file, cmd.Flags())
			}
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			return a.measure(cmd.Context(), s, out, (*runner.Runner).Sweep)
		}),
	}
	addRunFlags(cmd, s, out)
	cmd.Flags().BoolVar(&show, "show", false, "print the scenario and stop")
	return cmd
}

// measure starts a run, lets drive run its levels, and saves and shows whatever was measured.
func (a *App) measure(ctx context.Context, s *scenario.Scenario, out *output, drive func(*runner.Runner, context.Context) error) error {
	out.unsaved = s.NoSave
	if err := out.check(s.Label); err != nil {
		return err
	}
	env, closeView := a.env(out.quiet)
	defer closeView()
	r, err := runner.Start(ctx, s, env)
	if err != nil {
		return quietIfInterrupted(ctx, err)
	}
	r.OnRecord = out.watch(r.Run)
	saveErr := r.Finish(ctx, drive(r, ctx))
	closeView()
	saved := &results.Saved{Run: r.Run}
	if saveErr == nil {
		saved.Dir = r.Dir()
	}
	if err := errors.Join(saveErr, out.savePage(saved), out.show(saved)); err != nil {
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
	env = runner.Env{Getenv: a.Getenv, Dial: a.Dial, Command: a.repeat, Version: version(), Say: func(string) {}}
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
