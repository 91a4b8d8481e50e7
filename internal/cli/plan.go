package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The flags that a plan has no use for. They are known, since a scenario's file may have them.
const (
	exportsOfRuns = "csv junit requests-csv hdr-log svg"
	unplanned     = "concurrency requests settle max-rate stagger server-profile warmup check grace min-time repeat " +
		"max-outage prometheus-listen dry-run chain save-text max-in-flight"
)

func (a *App) planCommand() *cobra.Command {
	s, out := scenario.New(), a.output()
	s.Label = "plan"
	server := &model.Server{Replicas: 1, Router: results.LeastBusy}
	options := model.PlanOptions{SLOWindow: 5 * time.Minute, StartTime: 3 * time.Minute}
	serverFlags := s.ServerFlags(live.CheckSimulator)
	ofServer := namesOf(except(serverFlags, ofRequests...))
	cmd := &cobra.Command{
		Use:   "plan FIT [SCENARIO]",
		Short: "Size a fleet for a whole day: fixed, scheduled or autoscaled",
		Long: "Find the replicas that a day needs, from a model that loadtest fit saved. The\n" +
			"day is a scenario's stages, a trace, or a steady load. It contacts no server.",
		Example: `  loadtest plan h100.json day.yaml --slo "ttft<1s@p95" --cost-per-hour 2.5
  loadtest plan h100.json --trace monday.jsonl --scale 3 --slo "ttft<2s@p95" \
      --start-time 4m --router prefix`,
		Args: needFit,
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			err := server.Read(args[0])
			if err == nil && len(args) > 1 {
				var file scenario.File
				if file, err = scenario.Find(args[1]); err == nil {
					err = s.Load(file, cmd.Flags())
				}
				if file.BuiltIn && !cmd.Flags().Changed("duration") { // its own is that of a test, and not of a day
					s.Limit.Duration = 0
				}
			}
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			if err := a.checkUse(cmd, s, idleInPlan(s, ofServer)...); err != nil {
				return err
			}
			if err := makeDay(s, &options); err != nil {
				return exit.With(exit.Usage, err)
			}
			options.ByStage = s.Stages != nil && !cmd.Flags().Changed("slo-window")
			server.Adapt(s)
			job := pipeline.Job{Scenario: s, Output: out}
			job.Env, job.Measured = a.env(out.Quiet)
			defer job.Measured()
			plan, err := pipeline.Plan(cmd.Context(), job, server, options)
			if err != nil {
				return err
			}
			return exitOf(out.NoFail, out.PrintsTable(), plan.Answer)
		}),
	}
	f := scenario.NewFlags("Fleet")
	routerFlag(f, &server.Router)
	f.Var(scenario.One(&options.StartTime, "3m", scenario.DurationOrZero), "start-time",
		"the `TIME` from asking for a replica until it serves")
	f.Var(scenario.One(&options.SLOWindow, "5m", scenario.Duration), "slo-window",
		"hold the SLOs in each `TIME` of a trace; if given, of stages too")
	addFlags(cmd, f, s.LoadFlags(), s.Flags(), s.TraceFlags(), serverFlags, s.PacingFlags())
	addFlags(cmd, out.Flags(true), s.SaveFlags())
	hideFlags(cmd, ofServer+" "+unplanned+" "+exportsOfRuns+" "+ofMedia)
	rewordFlags(cmd, map[string]string{
		"rate":     "plan for a steady `RATE`, such as 200/s",
		"duration": "the `TIME` that a steady load lasts (default 24h)",
		"scale":    "play `X` times as many of its sessions", "sessions": "keep `N` of its sessions alive at any time",
		"cost-per-hour": "the `PRICE` of one replica", "json": "print plan.json in place of the table",
		"html": "write the page to `FILE`", "label": "the plan's `NAME`", "api": apiOfModel,
	})
	return cmd
}

func idleInPlan(s *scenario.Scenario, ofServer string) []scenario.Idle {
	steady := s.Rates != nil || s.Sessions != nil
	return []scenario.Idle{
		{Names: ofServer, When: true, Why: "has no use, since plan contacts no server; leave it out"},
		{Names: unplanned, When: true, Why: "has no use in a plan, which takes a whole day of arrivals; leave it out"},
		idleInSavedPlan,
		{Names: "duration", When: !steady, Why: "is for a steady load, and this day has its own end; leave it out"},
		{Names: "slo-window start-time", When: s.Sessions != nil,
			Why: "is for a load that changes, and --sessions is steady; leave it out, or use --scale"},
		{Names: "out", When: s.NoSave, Cause: "no-save", Why: "contradicts --no-save; leave out one"},
	}
}

var idleInSavedPlan = scenario.Idle{
	Names: exportsOfRuns, When: true, Why: "is for runs, and a plan has no levels or requests; use --json or --html",
}

// makeDay leaves the scenario one load that ends by itself, or sessions.
func makeDay(s *scenario.Scenario, o *model.PlanOptions) error {
	o.Duration = cmp.Or(s.Limit.Duration, 24*time.Hour)
	s.Concurrency, s.Limit, s.MaxRate, s.Stagger = nil, scenario.Limit{}, 0, 0
	s.MaxInFlight = scenario.New().MaxInFlight // it guards a client's memory, and must not size a fleet
	switch {
	case !s.HasLoad():
		return errors.New("a plan needs a day; name a scenario with stages, or add --trace FILE or --rate 200/s")
	case len(s.Loads()) > 1:
		return errors.New("a plan is for one day; give --scale, --sessions or --rate a single value")
	case !s.HasSLOs():
		return errors.New(`a fleet is sized for an SLO; add one, as in --slo "ttft<1s@p95"`)
	case s.Rates != nil && s.Stages == nil && s.Trace.Path == "":
		rate := s.Rates[0]
		s.Stages = []results.Stage{{Name: "steady", Rate: rate, EndRate: rate, Duration: stats.Time(o.Duration)}}
		s.Rates = nil
	}
	return nil
}

// reportPlan shows a saved plan.
func (a *App) reportPlan(cmd *cobra.Command, path string, out *pipeline.Output) error {
	err := refuseIdle(cmd, idleInSavedPlan,
		scenario.Idle{
			Names: "slo chain from to", When: true, Why: "cannot change a saved plan; run loadtest plan again",
		})
	if err != nil {
		return err
	}
	plan, err := store.ReadPlan(path)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	plan.Answer = judge.Plan(plan)
	if err := out.Check(plan.Label); err != nil {
		return err
	}
	if err := out.ShowPlan(plan, ""); err != nil {
		return err
	}
	return exitOf(out.NoFail, out.PrintsTable(), plan.Answer)
}
