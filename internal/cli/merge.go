package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/analysis/merge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

func (a *App) mergeCommand() *cobra.Command {
	var dir, label string
	var partial bool
	out := a.output()
	cmd := &cobra.Command{
		Use:     "merge RUN...",
		Short:   "Make one saved run from its shards",
		Example: "  loadtest merge results/fleet-20270131-140000-shard*",
		Args:    needRuns,
		RunE: a.action(func(cmd *cobra.Command, paths []string) error {
			set, err := merge.Open(cmd.Context(), paths, partial)
			if err == nil && dir != "" {
				err = store.CheckFree(dir)
			}
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			label = cmp.Or(label, set.Label())
			if err := out.Check(label); err != nil {
				return err
			}
			saved, err := set.Write(dir, label, out.Watch)
			if saved == nil {
				return err
			} else if err != nil {
				saved.Dir = ""
			}
			if err := errors.Join(err, out.SavePage(saved), out.Show(saved)); err != nil {
				return err
			}
			return exitOfRuns(out, saved)
		}),
	}
	f := scenario.NewFlags("Merging")
	f.BoolVar(&partial, "partial", false, "accept missing or interrupted shards, and mark the result")
	f.Var(scenario.One(&label, "", scenario.Label), "label", "the run's `NAME` (default: the shards')")
	f.StringVar(&dir, "out", "", "save in this `DIR` (default results/LABEL-TIME)")
	addFlags(cmd, f, out.Flags(false))
	return cmd
}
