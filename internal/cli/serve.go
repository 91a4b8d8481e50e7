package cli

import (
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/sim"
)

func (a *App) serveCommand() *cobra.Command {
	var address, preset string
	defaults, _ := live.ParseSimulator(sim.DefaultPreset)
	settings := defaults.Flags()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the simulated server",
		Long: "Run the simulated server until interrupted. The defaults shown are those of the\n" +
			"quick preset. The same settings work in --sim, as in --sim=m1-pro,slots=4.",
		Example: `  loadtest serve --preset m1-pro --slots 4
  loadtest serve --listen 127.0.0.1:0 --error-rate 0.05`,
		Args: noArgs,
		RunE: a.action(func(cmd *cobra.Command, _ []string) error {
			settings.VisitAll(func(f *pflag.Flag) {
				if f.Changed {
					preset += "," + f.Name + "=" + f.Value.String()
				}
			})
			config, err := live.ParseSimulator(preset)
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			l, err := listen(address)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintf(a.Stdout, "simulating at http://%s\n", l.Addr())
			return sim.Serve(cmd.Context(), l, config)
		}),
	}
	server := scenario.NewFlags("Server")
	server.StringVar(&address, "listen", "127.0.0.1:8000",
		"the `ADDRESS` or port to listen on; port 0 picks a free one")
	server.StringVar(&preset, "preset", sim.DefaultPreset,
		"start from this `PRESET`: quick, m1-pro, or a file that loadtest fit saved")
	addFlags(cmd, server, settings)
	return cmd
}

// listen keeps a bare port on loopback.
func listen(address string) (net.Listener, error) {
	if !strings.Contains(strings.TrimPrefix(address, ":"), ":") {
		address = "127.0.0.1:" + strings.TrimPrefix(address, ":")
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, exit.Errorf(exit.Usage, "cannot listen on %q (%w); try --listen 127.0.0.1:8001", address, err)
	}
	return l, nil
}
