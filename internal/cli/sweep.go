package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/scenario"
)

// sweeping holds the flags of sweep. Each variant gets its own, by parsing the command line again.
type sweeping struct {
	scenario            *scenario.Scenario
	output              *pipeline.Output
	by                  string
	budget              time.Duration
	resume, allowLaunch bool

	// keys are the flags that a scenario may set too, and own those that only the command line may.
	keys      []*pflag.FlagSet
	own, load *pflag.FlagSet
	// variable are those that --vary may name.
	variable *pflag.FlagSet
}

func (a *App) newSweeping() *sweeping {
	s := scenario.New()
	s.Label, s.Sweep = "sweep", new(scenario.Sweep)
	w := &sweeping{
		scenario: s, output: a.output(), load: s.LoadFlags(),
		own: scenario.NewFlags("Sweep"),
	}
	w.own.BoolVar(&w.resume, "resume", false, "skip what the same command has already done")
	w.own.BoolVar(&w.allowLaunch, "allow-launch", false, "let a scenario's file start programs")
	sweep := s.Sweep.Flags()
	sweep.Var(scenario.One(&w.budget, "3m", scenario.Duration), "budget",
		"with SLOs and no load, the `TIME` for each variant's capacity")
	byFlag(sweep, &w.by)
	requests, trace, server, pacing := s.Flags(), s.TraceFlags(), s.ServerFlags(live.CheckSimulator), s.PacingFlags()
	w.keys = []*pflag.FlagSet{sweep, w.load, requests, trace, server, pacing, w.output.Flags(true), s.SaveFlags()}

	ofServer := []string{"url", "sim", "model", "api", "extra-body", "ignore-eos", "timeout", "http"}
	w.variable = scenario.NewFlags("")
	for _, group := range []*pflag.FlagSet{w.load, requests, trace, server, pacing} {
		group.VisitAll(func(f *pflag.Flag) {
			// Variants that were judged by different SLOs could not be ranked.
			ofRequests := group != server || slices.Contains(ofServer, f.Name)
			if ofRequests && f.Name != "slo" && f.Name != "repeat" {
				w.variable.AddFlag(f)
			}
		})
	}
	return w
}

func together(groups ...*pflag.FlagSet) *pflag.FlagSet {
	all := scenario.NewFlags("")
	for _, group := range groups {
		all.AddFlagSet(group)
	}
	return all
}

func (a *App) sweepCommand() *cobra.Command {
	w := a.newSweeping()
	cmd := &cobra.Command{
		Use:   "sweep [SCENARIO]",
		Short: "Try a server's settings, or several lengths, and rank them",
		Long: "Try each combination of --vary, and rank them: by goodput or throughput under\n" +
			"the load that you name, or with SLOs and no load by capacity. If --total-budget\n" +
			"is too short for all, it searches. The first value of each is your present one.",
		Example: `  loadtest sweep chat --slo "ttft<1s@p95" --vary slots=1,2,4,8 \
      --launch "llama-server -m q4.gguf -np {slots} --port {port}"
  loadtest sweep --url 127.0.0.1:8000 --vary prompt-tokens=128,1024 -c 1,8,32`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The words may be the rest of a secret, so they are not shown.
			if len(args) > 1 && cmd.Flags().Changed("launch") {
				return errors.New(`there are stray words; put the value of --launch in quotes`)
			}
			return noArgs(cmd, args[min(1, len(args)):])
		},
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			job, err := a.sweepJob(w, args)
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			job.Env, job.Measured = a.env(w.output.Quiet || w.output.DryRun)
			defer job.Measured()
			doc, err := pipeline.RunSweep(cmd.Context(), job)
			if err != nil || doc == nil {
				return err
			}
			return exitOf(w.output.NoFail, w.output.PrintsTable(), doc.Answer)
		}),
	}
	addFlags(cmd, slices.Insert(slices.Clone(w.keys), 1, w.own)...)
	hideFlags(cmd, "no-save hdr-log")
	rewordFlags(cmd, map[string]string{
		"json": "print sweep.json in place of the table", "html": "write the sweep's page to `FILE` too",
	})
	return cmd
}

// fill sets the flags that a variant varies, and then whatever the scenario's file adds.
func (w *sweeping) fill(file *scenario.File, varied []scenario.Setting) error {
	flags := together(w.keys...)
	for _, s := range varied {
		flag := w.variable.Lookup(strings.ReplaceAll(strings.ToLower(s.Name), "_", "-"))
		if flag == nil {
			var names []string
			w.variable.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
			nearest, _ := human.Nearest(s.Name, names)
			return fmt.Errorf("--vary: %q is neither a placeholder in --launch nor a request or load flag; "+
				"put {%[1]s} in --launch, or did you mean %s?", s.Name, nearest)
		} else if flag.Changed {
			return fmt.Errorf("--%s is both given and varied; leave out one", flag.Name)
		}
		if err := flag.Value.Set(s.Value); err != nil {
			return fmt.Errorf("--vary %s: %w", s.Name, err)
		}
		flag.Changed = true
	}
	s := w.scenario
	var err error
	searching := flags.Changed("by") || file != nil && asksForCapacity(file.Name, flags, w.load)
	if file != nil && searching {
		err = s.LoadWorkload(*file, withoutGroup(flags, w.load))
	} else if file != nil {
		err = s.Load(*file, flags)
	}
	onlyTrace := s.Trace.Path != "" && s.Scales == nil && s.Sessions == nil && s.Concurrency == nil
	s.Searching = s.HasSLOs() && (!s.HasLoad() || searching && onlyTrace)
	if err == nil && searching && !s.Searching {
		return errors.New(`--by ranks by capacity, which takes an SLO and no load; ` +
			`add one, as in --slo "ttft<1s@p95", and leave out --rate and --concurrency`)
	}
	if s.Searching && s.Limit != (scenario.Limit{}) {
		return errors.New("with SLOs and no load, a sweep searches for capacity, " +
			"so --duration and --requests do not apply; add --concurrency or --rate, or set --budget")
	}
	return err
}

// idle has the sweep's own rules, for a variant that has been filled. shared is the scenario with nothing varied.
func (w *sweeping) idle(shared *scenario.Scenario, launches bool) []scenario.Idle {
	s, sweep := w.scenario, shared.Sweep
	unpriced := slices.ContainsFunc(sweep.Listed, func(v scenario.Variant) bool { return v.CostPerHour == 0 })
	return append(idleInSearch(s, w.by), idleInDryRun(w.output),
		s.KeepsStages("by", "leave it out, and the variants are ranked under them"),
		scenario.Idle{Names: "duration requests", When: s.Stages != nil && s.Limit != shared.Limit,
			Why: "would give each variant another part of the stages; vary something else"},
		scenario.Idle{Names: "budget", When: !s.Searching,
			Why: "is the time of a search for capacity, which takes an SLO and no load; " +
				"limit a load with --duration, or with a trace add --by scale or --by sessions"},
		scenario.Idle{Names: "launch-timeout", When: !launches,
			Why: "is for a server that the sweep starts; add --launch COMMAND, or leave it out"},
		scenario.Idle{Names: "cost-per-hour", When: sweep.Listed != nil && !unpriced,
			Why: "has no effect, since every variant has its own; leave it out, or change the variants in the file"})
}

func (a *App) sweepJob(w *sweeping, names []string) (*pipeline.SweepJob, error) {
	var file *scenario.File
	for _, name := range names {
		found, err := scenario.Find(name)
		if err != nil {
			return nil, err
		}
		file = &found
	}
	ownLaunch := w.scenario.Sweep.Launch != ""
	id := a.sweepID(w, file)
	// The shared scenario is read only for the sweep's own keys, so its load need not make sense yet.
	if file != nil {
		if err := w.scenario.Load(*file, together(w.keys...)); err != nil {
			return nil, err
		}
	}
	sweep := w.scenario.Sweep
	hasLaunch := func(v scenario.Variant) bool { return v.Launch != "" }
	launches := sweep.Launch != "" || slices.ContainsFunc(sweep.Listed, hasLaunch)
	if launches && !ownLaunch && !w.allowLaunch && !w.output.DryRun {
		return nil, fmt.Errorf(
			"%s would start a program; read its launch, or see it with --dry-run, and then add --allow-launch",
			file.Name)
	}

	job := &pipeline.SweepJob{
		Job: pipeline.Job{Scenario: w.scenario, Output: w.output}, Sweep: sweep, ID: id, Resume: w.resume,
		Budget: w.budget,
	}
	var unused [][]scenario.Unused
	job.Variant = func(varied []scenario.Setting) (*scenario.Scenario, error) {
		own := a.newSweeping()
		own.scenario.Target.Keyring = w.scenario.Target.Keyring
		if err := together(append(own.keys, own.own)...).Parse(a.args); err != nil {
			return nil, err
		}
		if err := own.fill(file, varied); err != nil {
			return nil, err
		}
		idle := own.idle(w.scenario, launches)
		unused = append(unused, own.scenario.Unused(together(own.keys...), a.Getenv, idle...))
		return own.scenario, nil
	}
	job.Check = func() error { return a.refuseUnused(w.scenario, unused...) }
	job.Drive = func(ctx context.Context, e *experiment.Experiment) error {
		if !e.Scenario.Searching {
			return experiment.List(ctx, e)
		}
		search := capacity.Options{By: w.by, Budget: job.Budget}
		return capacity.Run(ctx, e, search, time.Now().Add(job.Budget))
	}
	return job, nil
}

// sweepID leaves out the flags that may change between a sweep and its resumption, without making their runs unlike.
func (a *App) sweepID(w *sweeping, file *scenario.File) string {
	free := together(w.own, a.output().Flags(true))
	var settings []string
	// Parsing again into a set of no consequence gives each value as it was typed.
	own := a.newSweeping()
	_ = together(append(own.keys, own.own)...).ParseAll(a.args, func(f *pflag.Flag, value string) error {
		mayChange := []string{"out", "vary", "launch-timeout", "total-budget"}
		if free.Lookup(f.Name) == nil && !slices.Contains(mayChange, f.Name) {
			settings = append(settings, f.Name+"="+new(redact.Gate).Flag(f.Name, value))
		}
		return nil
	}) // it has been parsed once already
	if slices.Sort(settings); file != nil {
		settings = append(settings, string(file.Text))
	}
	sum := sha256.Sum256([]byte(strings.Join(settings, "\x00")))
	return fmt.Sprintf("%x", sum[:6])
}
