package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/base/version"
)

func (a *App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArgs,
		RunE: a.action(func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(a.Stdout, "loadtest %s %s %s/%s\n",
				version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}),
	}
}
