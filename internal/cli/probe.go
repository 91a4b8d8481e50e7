package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/experiment/probe"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) probeCommand() *cobra.Command {
	s, o := scenario.New(), probe.Options{Prompt: 80, Long: 1420, Output: 64, Repeats: 5}
	s.NoSave = true
	var asJSON, quiet bool
	var style text.Style
	cmd := &cobra.Command{
		Use:     "probe",
		Short:   "Time one request at a time: warm, long prompt, cached and cold",
		Example: "  loadtest probe\n  loadtest probe --sim=m1-pro --cold",
		Args:    noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error {
			session := scenario.Idle{Names: "session-header", When: true,
				Why: `is for conversations, and probe holds none; send a fixed id with --header "Name: value"`}
			if err := a.checkUse(cmd, s, idleWithoutLevels(s), session); err != nil {
				return err
			}
			env, closeView := a.env(quiet)
			defer closeView()
			found, err := probe.Run(cmd.Context(), s, env, o)
			closeView()
			if found == nil || len(found.Conditions) == 0 {
				return err
			}
			text.Warnings(a.Stderr, found.Warnings, style)
			if asJSON {
				return cmp.Or(err, results.Encode(a.Stdout, found))
			}
			return cmp.Or(err, text.Probe(a.Stdout, found, style))
		}),
	}
	f := scenario.NewFlags("Probe")
	f.VarP(scenario.One(&o.Repeats, "5", scenario.Whole(1, 5)), "requests", "n", "repeat each condition `N` times")
	f.Var(scenario.One(&o.Prompt, "80", scenario.Tokens), "prompt-tokens", "the usual prompt's `LENGTH`")
	f.Var(scenario.One(&o.Long, "1420", scenario.Tokens), "long-tokens", "the long prompt's `LENGTH`")
	f.Var(scenario.One(&o.Output, "64", scenario.Tokens), "output-tokens", "`LENGTH`: the tokens in a reply")
	f.BoolVar(&o.Cold, "cold", false, "also unload the model and time its loading (Ollama and the simulator)")
	f.BoolVar(&asJSON, "json", false, "print JSON in place of the table")
	f.BoolVarP(&quiet, "quiet", "q", false, "show no progress")
	pipeline.VerboseFlag(f, &style.Verbose)
	addFlags(cmd, f, s.ServerFlags(live.CheckSimulator))
	hideFlags(cmd, "session-header metrics-url urls")
	return cmd
}
