package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/version"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/scenarios"
)

func (a *App) rootCommand() *cobra.Command {
	s, out := scenario.New(), a.output()
	cmd := &cobra.Command{
		Use:  "loadtest",
		Long: "loadtest measures how fast an LLM server feels under load, and whether it meets\nyour SLO.",
		Example: `  loadtest --sim --concurrency 8 --duration 5s      try it on the simulator
  loadtest --label np1 --concurrency 8 --csv        8 users on a local Ollama
  loadtest --rate 2/s --slo "ttft<200ms@p95"        a rate, with a limit to meet
  loadtest --url 127.0.0.1:8000 --rate 1,2,4 -d 1m  three rates, a minute each`,
		Args: noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error {
			if len(a.args) == 0 {
				return cmd.Help()
			}
			return a.measure(cmd, pipeline.Job{Scenario: s, Output: out})
		}),
	}
	addFlags(cmd, pipeline.Flags(s, out, a.Getenv)...)
	return cmd
}

func (a *App) runCommand() *cobra.Command {
	s, out := scenario.New(), a.output()
	groups := pipeline.Flags(s, out, a.Getenv)
	var show bool
	cmd := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Run a scenario: a YAML file, or a built-in one such as chat",
		Long: "Run a scenario: a YAML file whose keys are the flags below, or a built-in one.\n" +
			"Flags override it.\n\n" + scenarios.List(),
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
				others := scenario.Idle{Names: namesOf(groups...), When: true,
					Why: "has no effect with --show, which prints the scenario as it is; set it in your copy"}
				if err := refuseIdle(cmd, others); err != nil {
					return err
				}
				_, err = a.Stdout.Write(file.Text)
				return err
			} else if err == nil {
				err = s.Load(file, cmd.Flags())
			}
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			return a.measure(cmd, pipeline.Job{Scenario: s, Output: out})
		}),
	}
	addFlags(cmd, groups...)
	cmd.Flags().BoolVar(&show, "show", false, "print the scenario and stop")
	return cmd
}

func (a *App) output() *pipeline.Output { return &pipeline.Output{Stdout: a.Stdout, Stderr: a.Stderr} }

// measure runs a test under the live view, and turns its verdict into the exit code. idle are the command's own rules.
func (a *App) measure(cmd *cobra.Command, job pipeline.Job, idle ...scenario.Idle) error {
	if err := a.checkUse(cmd, job.Scenario, append(idle, idleInDryRun(job.Output))...); err != nil {
		return err
	}
	ctx := cmd.Context()
	if job.Output.DryRun {
		env, _ := a.env(true)
		preview, err := live.Preview(ctx, job.Scenario, env)
		if err != nil {
			return err
		}
		return job.Output.ShowPreview(preview)
	}
	job.Env, job.Measured = a.env(job.Output.Quiet)
	defer job.Measured() // it closes the view, also if no run began
	saved, err := pipeline.Run(ctx, job)
	if err != nil {
		return err
	}
	return exitOfRuns(job.Output, saved...)
}

func exitOfRuns(out *pipeline.Output, saved ...*store.Saved) error {
	var answers []*results.Answer
	for _, s := range saved {
		answers = append(answers, s.Answer)
	}
	return exitOf(out.NoFail, out.PrintsTable(), answers...)
}

// exitOf ends a command with the judge's exit code. Unless the answer has been shown, it also gives the reason.
func exitOf(noFail, shown bool, answers ...*results.Answer) error {
	switch code, worst := judge.Exit(noFail, answers...); {
	case code == exit.OK:
		return nil
	case shown && code != exit.Unmeasured:
		return exit.With(code, errReported)
	default:
		return exit.With(code, errors.New(worst.Headline.Text))
	}
}

// env also starts the live view, unless it is to be quiet.
func (a *App) env(quiet bool) (env level.Env, closeView func()) {
	env = level.Env{
		Getenv: a.Getenv, Gate: a.gate, Dial: a.Dial, VirtualTime: a.VirtualTime,
		Command: a.repeat, Version: version.String(), Say: func(string) {}, Warn: a.warn,
	}
	if quiet {
		return env, func() {}
	}
	env.Tell = a.tell
	var size func() (int, int)
	f, isFile := a.Stderr.(*os.File)
	if isFile && term.IsTerminal(int(f.Fd())) && a.Getenv("TERM") != "dumb" && enableEscapes(f) {
		size = func() (int, int) {
			if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
				return columns, rows
			}
			return 80, 24
		}
	}
	view := text.NewLive(a.Stderr, size, a.Getenv("NO_COLOR") == "")
	env.Say, env.Progress = view.Say, view.Show
	return env, view.Close
}
