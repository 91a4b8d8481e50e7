package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/analysis"
	"github.com/loadtest/loadtest/internal/analysis/compare"
	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

// comparing holds the flags of compare.
type comparing struct {
	options  compare.Options
	output   pipeline.ComparisonOutput
	noFail   bool
	quiet    bool
	versus   pipeline.Versus
	scenario *scenario.Scenario
}

func (a *App) compareCommand() *cobra.Command {
	s := scenario.New()
	c := &comparing{scenario: s}
	c.options.Threshold, c.output.Stdout = 0.05, a.Stdout
	ofLive := []*pflag.FlagSet{
		c.versusFlags(), s.LoadFlags(), s.Flags(), s.TraceFlags(), s.ServerFlags(live.CheckSimulator),
		s.PacingFlags(), s.SaveFlags(),
	}
	cmd := &cobra.Command{
		Use:   "compare BASE... NEW... | [SCENARIO] --url A --vs B",
		Short: "Say whether a change made a server better or worse",
		Long: "Compare saved runs, or two live servers in alternation. It exits 1 if a metric\n" +
			"is clearly worse than the threshold allows, or only the new side misses an SLO.\n" +
			"More than two runs are grouped by label, and the first named is the base.",
		Example: `  loadtest compare --url old:8000 --vs new:8000 -c 8 -d 1m
  loadtest compare results/before-* results/after-* --metric itl.p50
  loadtest compare results/before results/after --markdown`,
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if c.versus.URL != "" {
				return a.compareLive(cmd, args, c)
			}
			idle := scenario.Idle{Names: namesOf(except(together(ofLive...), "slo")), When: true,
				Why: "is for measuring two live servers; add --vs URL, or leave it out to compare saved runs"}
			if err := refuseIdle(cmd, idle); err != nil {
				return err
			}
			return compareSaved(cmd.Context(), a.skipOthers(args), c)
		}),
	}
	f := scenario.NewFlags("Comparing")
	f.Var(scenario.One(&c.options.Threshold, "5%", percentage), "threshold",
		"changes within this `PERCENT` count as the same")
	f.Var(scenario.List(&c.options.Gates, compare.ParseSelector), "metric",
		"fail only on this `METRIC`, such as itl.p50, ttft, throughput, errors or slo; repeatable")
	f.Var(scenario.List(&s.SLOs, results.ParseSLO), "slo",
		"compare the attainment of this `SLO` in place of the saved ones")
	f.BoolVar(&c.options.Forced, "force", false, "compare runs whose workloads or loads differ")
	f.BoolVar(&c.output.JSON, "json", false, "print JSON in place of the table")
	f.BoolVar(&c.output.Markdown, "markdown", false, "print Markdown, for a pull request")
	pipeline.VerboseFlag(f, &c.output.Verbose)
	f.StringVar(&c.output.HTML, "html", "", "write the comparison's page to `FILE`")
	f.BoolVar(&c.noFail, "no-fail", false, "exit 0 even after a regression, or an undecided answer")
	addFlags(cmd, append([]*pflag.FlagSet{f}, ofLive...)...)
	hideFlags(cmd, "repeat settle min-time server-profile")
	rewordFlags(cmd, map[string]string{
		"duration": "measure each side for this `TIME` in all (default 1m)",
		"requests": "send each side `N` requests in all",
	})
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

func (c *comparing) versusFlags() *pflag.FlagSet {
	f := scenario.NewFlags("Two live servers")
	f.StringVar(&c.versus.URL, "vs", "",
		"the new server's `URL`; --url is the base")
	f.StringVar(&c.versus.Model, "vs-model", "", "the `NAME` of its model, if that is not --model")
	f.StringVar(&c.versus.KeyEnv, "vs-api-key-env", "",
		"the `NAME` of the variable that holds its key; another host never gets the base's")
	f.StringVar(&c.versus.KeyCommand, "vs-api-key-command", "", "the `COMMAND` that prints its key")
	f.Var(scenario.AWSService(&c.versus.AWSService), "vs-aws-sigv4", "sign its requests for this AWS `SERVICE`")
	f.Var(scenario.Headers(&c.versus.Headers), "vs-header", "a `HEADER` to send to it, as \"Name: value\"; repeatable")
	f.BoolVarP(&c.quiet, "quiet", "q", false, "show no progress")
	return f
}

// checkComparedUse counts a flag as used if either side uses it.
func (a *App) checkComparedUse(cmd *cobra.Command, c *comparing) error {
	base, next := c.scenario, c.scenario.Against(c.versus.URL, c.versus.Credentials)
	idle := []scenario.Idle{
		{Names: "repeat settle min-time", When: true,
			Why: "has no effect with --vs, which has its own blocks; " +
				"leave it out, and raise --duration for a surer answer"},
		{Names: "note chain cost-per-hour", When: base.NoSave,
			Why: "shows only in each side's saved run; leave it out, or leave out --no-save"},
		{Names: "api-key-env api-key-command aws-sigv4", When: base.Sim != "",
			Why: "is for the base, and the simulator takes no key; use --vs-api-key-env or its like"},
		// A scenario's keys for showing a single run.
		{Names: namesOf(withoutGroup(a.output().Flags(true), cmd.Flags())), When: true},
	}
	flags := cmd.Flags()
	return a.refuseUnused(base, base.Unused(flags, a.Getenv, idle...), next.Unused(flags, a.Getenv, idle...))
}

func compareSaved(ctx context.Context, paths []string, c *comparing) error {
	base, next, err := openSides(ctx, paths)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	if err := c.output.Check(); err != nil {
		return err
	}
	all := slices.Concat(base, next)
	differences := judge.DifferencesAmong(pipeline.Documents(all))
	if differences == nil || c.options.Forced {
		if err := analysis.HoldToSameSLOs(all, c.scenario.SLOs); err != nil {
			return exit.With(exit.Usage, err)
		}
		unlike := judge.UnlikeRepliesAlone(pipeline.Documents(base), pipeline.Documents(next))
		if unlike != "" {
			differences = append(differences, unlike)
		}
	}
	if differences != nil && !c.options.Forced {
		return exit.Errorf(exit.Usage, "the runs differ in %s; repeat one to match, or add --force",
			strings.Join(differences, ", "))
	}
	return c.conclude(base, next, "")
}

func (a *App) compareLive(cmd *cobra.Command, args []string, c *comparing) error {
	s := c.scenario
	if len(args) > 1 {
		return exit.Errorf(exit.Usage,
			"--vs measures two live servers, and takes at most a scenario; leave it out to compare saved runs")
	}
	for _, name := range args {
		// A scenario may also say how a single run is shown, which does not apply here.
		keys := scenario.NewFlags("")
		keys.AddFlagSet(cmd.Flags())
		shown := a.output()
		keys.AddFlagSet(shown.Flags(true))
		file, err := scenario.Find(name)
		if err == nil {
			err = s.Load(file, keys)
		}
		if err == nil && shown.DryRun {
			err = errors.New(
				"the scenario sets dry-run, which a comparison does not have; see its requests with loadtest run")
		}
		if err != nil {
			return exit.With(exit.Usage, err)
		}
	}
	if err := a.checkComparedUse(cmd, c); err != nil {
		return err
	}
	s.Conceal(a.gate, a.Getenv)
	if s.ServerProfile > 0 {
		return exit.Errorf(exit.Usage,
			"--server-profile would slow one side of the comparison; profile each server in a run of its own")
	}
	if err := c.output.Check(); err != nil {
		return err
	}
	folder, err := pipeline.ClaimVersus(s)
	if err != nil {
		return err
	}
	defer folder.Release()
	savedIn := folder.Path
	if s.NoSave {
		savedIn = ""
	}
	env, closeView := a.env(c.quiet)
	job := pipeline.Job{Scenario: s, Output: a.output(), Env: env}
	runs, err := pipeline.Alternate(cmd.Context(), job, c.versus, folder.Path)
	closeView()
	if runs == nil || runs[0].Dir == "" || runs[1].Dir == "" {
		return err
	}
	return cmp.Or(err, c.conclude(runs[:1], runs[1:], savedIn))
}

func withRecords(saved []*store.Saved) (runs []compare.Run) {
	for _, s := range saved {
		runs = append(runs, compare.Run{Run: s.Run, Records: s.Records})
	}
	return runs
}

// conclude shows the comparison, saves it in dir if that is set, and gives the exit code.
func (c *comparing) conclude(base, next []*store.Saved, dir string) error {
	r, err := compare.Compare(withRecords(base), withRecords(next), c.options)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	if r.Base == r.New {
		r.Base, r.New = sideName(base), sideName(next)
	}
	if err := c.output.Show(r, base, next, dir); err != nil {
		return err
	}
	return exitOf(c.noFail, !c.output.JSON && c.output.HTML != "-", r.Answer)
}

// percentage needs its sign, since 0.5 could be half a percent or fifty.
func percentage(text string) (float64, error) {
	number, signed := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(number, 64)
	if err != nil || !signed && v != 0 || !(v >= 0 && v < 100) {
		return 0, fmt.Errorf("%q is not a percentage under 100; try 5%%", text)
	}
	return v / 100, nil
}
