package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

func (a *App) listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list [DIR...]",
		Short:   "List the saved runs and plans, a line for each",
		Long:    "List the runs and plans saved under DIR, or under results, oldest first.",
		Example: "  loadtest list\n  loadtest list old-results | grep fail",
		RunE: a.action(func(cmd *cobra.Command, dirs []string) error {
			if _, err := os.Stat("results"); len(dirs) == 0 && err == nil {
				dirs = []string{"results"}
			}
			var runs []*store.Saved
			plans := map[string]*results.Plan{}
			for _, dir := range dirs {
				if info, err := os.Stat(dir); err != nil {
					return exit.Errorf(exit.Usage, "no folder %q (%w); name one that holds saved runs",
						dir, errors.Unwrap(err))
				} else if !info.IsDir() {
					continue
				}
				paths, planFiles, err := store.Find(cmd.Context(), dir)
				if err != nil {
					return exit.With(exit.Usage, err)
				}
				for _, path := range paths {
					// One damaged run must not hide the others.
					if saved, err := new(opening).open(cmd.Context(), []string{path}); err != nil {
						a.complain(err)
					} else {
						runs = append(runs, saved...)
					}
				}
				for _, file := range planFiles {
					if plan, err := store.ReadPlan(file); err != nil {
						a.complain(err)
					} else {
						plans[filepath.Dir(file)] = plan
					}
				}
			}
			listing := text.Listing(runs, plans)
			if asJSON {
				return results.Encode(a.Stdout, listing)
			} else if len(runs)+len(plans) == 0 {
				_, err := fmt.Fprintf(a.Stderr, "no saved runs under %s\n", human.Line(append(dirs, "results")[0]))
				return err
			}
			return text.List(a.Stdout, listing)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of the lines")
	return cmd
}
