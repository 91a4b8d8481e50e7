package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) predictCommand() *cobra.Command {
	s, out := scenario.New(), a.output()
	s.Label = "predicted"
	server := &model.Server{Replicas: 1, Router: results.LeastBusy}
	var search capacity.Options
	loadFlags, serverFlags := s.LoadFlags(), s.ServerFlags(live.CheckSimulator)
	cmd := &cobra.Command{
		Use:   "predict FIT [SCENARIO]",
		Short: "Answer any load, capacity or fleet size from a fitted model",
		Long: "Answer any load, capacity or fleet size from a model that loadtest fit saved.\n" +
			"It contacts no server. With SLOs and no load, it gives the capacity.",
		Example: `  loadtest predict h100.json --rate 5/s,10/s --prompt-tokens 2000
  loadtest predict h100.json rag --target-rate 200/s --cost-per-hour 2.5
  loadtest predict h100.json --trace monday.csv --replicas 6
  loadtest predict h100.json day.yaml --replicas 8,12,16 --router session`,
		Args: needFit,
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			flags := cmd.Flags()
			searching := search.TargetRate > 0 || flags.Changed("by") ||
				len(args) > 1 && asksForCapacity(args[1], flags, loadFlags)
			if err := server.Read(args[0]); err != nil {
				return exit.With(exit.Usage, err)
			}
			for _, name := range args[1:] {
				file, err := scenario.Find(name)
				if err == nil && searching {
					err = s.LoadWorkload(file, withoutGroup(flags, loadFlags))
				} else if err == nil {
					err = s.Load(file, flags)
				}
				if err != nil {
					return exit.With(exit.Usage, err)
				}
			}
			if s.Replicas != nil {
				server.Replicas = s.Replicas[0]
			}
			s.Searching = searching || s.HasSLOs() && !s.HasLoad()
			idle := slices.Concat(idleInPrediction(s, flags, serverFlags, searching), idleInSearch(s, search.By))
			if err := refuseIdle(cmd, idle...); err != nil {
				return err
			}
			if searching && !s.HasSLOs() {
				return exit.Errorf(exit.Usage, `a capacity is that of an SLO; add one, as in --slo "ttft<500ms@p95"`)
			}
			server.Adapt(s)
			job := pipeline.Job{Scenario: s, Output: out, Backend: server.Open}
			if s.Searching {
				s.Limit = scenario.Limit{}
				job.Drive = func(ctx context.Context, e *experiment.Experiment) error {
					return capacity.Predict(ctx, e, server, search)
				}
			} else if err := model.CheckSize(s.Loads(), s.Limit); err != nil {
				return exit.With(exit.Usage, err)
			}
			return a.measure(cmd, job, idle...)
		}),
	}
	f := scenario.NewFlags("Fleet")
	f.Var(scenario.List(&s.Replicas, parseReplicas), "replicas",
		"spread the load over `N` replicas; a list tries each (default 1)")
	routerFlag(f, &server.Router)
	f.Var(scenario.One(&search.TargetRate, "", scenario.Rate), "target-rate",
		"work out the replicas that this `RATE` needs: of conversations, if there are any")
	f.Var(scenario.One(&search.Headroom, "", parseHeadroom), "headroom",
		"`PERCENT`: size for this much more than the target, such as 20%")
	byFlag(f, &search.By)
	addFlags(cmd, f, loadFlags, s.Flags(), s.TraceFlags(), serverFlags, s.PacingFlags(), out.Flags(true), s.SaveFlags())
	hideFlags(cmd, namesOf(except(serverFlags, ofRequests...))+" "+ofMeasuring+" "+ofMedia)
	rewordFlags(cmd, map[string]string{"duration": "predict each load for this `TIME`", "api": apiOfModel})
	return cmd
}

func needFit(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a model's file; loadtest fit --out FILE makes one")
	}
	return noArgs(cmd, args[min(2, len(args)):])
}

func routerFlag(f *pflag.FlagSet, router *string) {
	f.Var(scenario.One(router, results.LeastBusy, scenario.Choice(results.Routers...)), "router",
		"`RULE`: how a replica is picked: "+strings.Join(results.Routers, ", "))
}

// asksForCapacity reports whether an SLO was given with a built-in scenario and no load.
// That scenario's own load is only an example, unless it has stages.
func asksForCapacity(name string, flags, loadFlags *pflag.FlagSet) bool {
	file, err := scenario.Find(name)
	return err == nil && file.BuiltIn && !file.HasStages() &&
		flags.Changed("slo") && changed(loadFlags) == nil && !flags.Changed("trace")
}

func withoutGroup(flags, group *pflag.FlagSet) *pflag.FlagSet {
	rest := scenario.NewFlags("")
	flags.VisitAll(func(f *pflag.Flag) {
		if group.Lookup(f.Name) == nil {
			rest.AddFlag(f)
		}
	})
	return rest
}

func idleInPrediction(s *scenario.Scenario, flags, serverFlags *pflag.FlagSet, searching bool) []scenario.Idle {
	return []scenario.Idle{
		{Names: namesOf(except(serverFlags, ofRequests...)), When: true,
			Why: "has no use, since predict contacts no server; leave it out, or measure with loadtest itself"},
		{Names: ofMeasuring, When: true,
			Why: "is for live measurements, and a prediction makes none; leave it out"},
		{Names: "rate concurrency", When: searching,
			Why: "names a load, and --target-rate and --by search for one; " +
				"leave it out, or try that load with --replicas"},
		s.KeepsStages("target-rate by", "leave it out, and predict them with --replicas N"),
		{Names: "replicas", When: flags.Changed("target-rate"),
			Why: "is what --target-rate works out; leave it out, or try the replicas with --rate"},
		{Names: "replicas", When: s.Searching && len(s.Replicas) > 1,
			Why: "is a list, and a capacity is of one fleet; name one number, or add a load such as --rate 20/s"},
		{Names: "router", When: slices.Max(append([]int{1}, s.Replicas...)) == 1 && !flags.Changed("target-rate"),
			Why: "picks among several replicas; add --replicas 8 or --target-rate 100/s"},
		{Names: "headroom", When: !flags.Changed("target-rate"),
			Why: "is above a target; add one, as in --target-rate 100/s"},
	}
}

func parseReplicas(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > model.MostReplicas {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d; try 6", text, model.MostReplicas)
	}
	return n, nil
}

// parseHeadroom takes 20% or 0.2. A bare 20 could be either.
func parseHeadroom(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share <= 10) || !isPercent && share >= 1 {
		return 0, fmt.Errorf("%q is not a share from 0%% to 1000%%; try 20%%", text)
	}
	return share, nil
}

// The flags that only a live run uses, and those of what a model knows nothing about.
const (
	ofMeasuring = "warmup check grace max-outage settle repeat min-time save-text server-profile prometheus-listen"
	ofMedia     = "images image-size audio-seconds voice"
)

// ofRequests are the flags of a server that describe the requests, so that a model has a use for them too.
var ofRequests = []string{"api", "timeout", "ignore-eos"}

const apiOfModel = "the `API` of the requests, such as chat or embeddings (default: the fit's)"
