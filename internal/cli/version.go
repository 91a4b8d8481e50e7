package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// release is set by the linker in release builds.
var release string

// version is the release, else what the Go tool knows of the module or its commit, else "devel".
func version() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = strings.Trim(info.Main.Version, "()")
	}
	return cmp.Or(release, built, "devel")
}

func (a *App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArgs,
		RunE: a.action(func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(a.Stdout, "loadtest %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}),
	}
}
