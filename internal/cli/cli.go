// Package cli has a file for each command: parse, call, print.
//
// It owns the terminal, the signals and the exit code, and measures and judges nothing itself.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/scenario/target"
)

// App is the command's view of the world.
type App struct {
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	// Dial, if set, replaces the network.
	Dial target.Dialer
	// VirtualTime says that the clock is that of testing/synctest.
	VirtualTime bool

	args []string
	gate *redact.Gate
	// repeat is the command line to record.
	repeat []string
	// started says that the command line was understood, so later errors are not usage errors.
	started bool
	// endsBySignal says that a signal is how the command is meant to end, so that it keeps its own exit code.
	endsBySignal bool
}

// Run carries out a command line and returns its exit code.
func (a App) Run(ctx context.Context, args []string) int {
	defer disk.Begin()()
	args, wantsAllHelp := withPlainHelp(args)
	a.args = joinOptionalValues(args)
	root := a.commands()
	root.SetArgs(append([]string{}, a.args...))
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.SetUsageFunc(func(cmd *cobra.Command) error { return usage(cmd, wantsAllHelp) })

	err := root.ExecuteContext(ctx)
	if signal, ok := errors.AsType[Signal](context.Cause(ctx)); ok && !a.endsBySignal {
		if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, errReported) {
			a.complain(err)
		}
		const killedBy = 128 // as a shell reports it
		return killedBy + int(signal)
	}
	if err != nil && !a.started {
		err = exit.With(exit.Usage, err)
	}
	if err != nil && !errors.Is(err, errReported) {
		a.complain(err)
	}
	return exit.Code(err)
}

// commands returns the root, with all the others under it.
func (a *App) commands() *cobra.Command {
	a.gate = new(redact.Gate)
	root := a.rootCommand()
	root.AddCommand(a.runCommand(), a.probeCommand(), a.capacityCommand(), a.fitCommand(), a.predictCommand(),
		a.planCommand(), a.sweepCommand(), a.compareCommand(), a.recordCommand(), a.reportCommand(), a.listCommand(),
		a.mergeCommand(), a.profileCommand(), a.serveCommand(), a.selftestCommand(), a.referenceCommand(),
		a.versionCommand())
	makeStrict(root)
	return root
}

// errReported ends a command whose output has already said what is wrong.
var errReported = errors.New("reported")

func (a *App) complain(err error) {
	for line := range strings.Lines(err.Error()) {
		a.tell("loadtest: " + line)
	}
}

// warn is for what no document keeps, and so has no code: a finding and its remedy, in a line.
func (a *App) warn(text string) { a.tell("warning: " + text) }

func (a *App) tell(text string) { _, _ = fmt.Fprintln(a.Stderr, human.Line(a.gate.Text(text))) }

// action marks the point at which the command line has been accepted.
func (a *App) action(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started, a.repeat = true, a.command(cmd.Flags())
		return run(cmd, args)
	}
}

// mostTypos are the edits up to which a word is taken for a slip of the one nearest to it.
const mostTypos = 2

func flagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		kind := bad.GetFlag().Value.Type()
		if kind == "value" || kind == "list" || errors.Is(err, errRepeated) || errors.Is(err, errEmpty) {
			return fmt.Errorf("--%s: %w", bad.GetFlag().Name, bad.Unwrap())
		}
		return fmt.Errorf("--%s: %q is not a valid %s; try --%[1]s=%[4]s",
			bad.GetFlag().Name, bad.GetValue(), kind, bad.GetFlag().DefValue)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		short := unknown.GetSpecifiedShortnames()
		// In -model, the m is not another tool's -m.
		advice := foreignAdvice(cmd, name)
		if advice != "" && len(short) <= 1 {
			return fmt.Errorf("unknown flag %q; %s", strings.Repeat("-", 2-len(short))+name, advice)
		}
		if short != "" {
			return fmt.Errorf("unknown flag %q; long flags take two dashes, as in --rate 2/s; see %s --help",
				"-"+name, cmd.CommandPath())
		}
		names := []string{strings.TrimPrefix(helpAll, "--")}
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		nearest, edits := human.Nearest(name, names)
		if edits <= mostTypos {
			return fmt.Errorf("unknown flag %q; did you mean --%s?", "--"+name, nearest)
		}
		return fmt.Errorf("unknown flag %q; see %s --help-all", "--"+name, cmd.CommandPath())
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// noArgs explains a stray word.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	for _, name := range []string{"header", "vs-header", "extra-body", "api-key-command", "vs-api-key-command"} {
		if cmd.Flags().Changed(name) { // the word may be the rest of a secret, so it is not shown
			return fmt.Errorf(`there is a stray word; put the value of --%s in quotes, as in --header "X-Team: search"`,
				name)
		}
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	word, hint := new(redact.Gate).URL(args[0]), "see "+cmd.CommandPath()+" --help"
	nearest, edits := human.Nearest(word, names)
	if edits <= mostTypos {
		hint = "did you mean loadtest " + nearest + "?"
	} else if strings.ContainsAny(word, ":/") {
		hint = "a server goes after --url, and a scenario after loadtest run"
	}
	return fmt.Errorf("%q is neither a command nor a flag; %s", word, hint)
}
