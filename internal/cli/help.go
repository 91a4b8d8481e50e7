package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/scenario"
)

const helpAll = "--help-all"

// mostInHelp is the number of flags that --help shows. A command with no more than that shows them all.
const mostInHelp = 20

const (
	usualOfRuns = `concurrency rate requests duration prompt-tokens output-tokens dataset slo trace
		url sim model api api-key-env check csv json verbose label out`
	usualOfServers = " url sim model api api-key-env "
)

// usualFlags are those that most uses of a command need. Any other is listed only by --help-all.
var usualFlags = map[string]string{
	"loadtest": usualOfRuns,
	"run":      strings.Replace(usualOfRuns, "csv", "show", 1),
	"probe":    "requests prompt-tokens long-tokens output-tokens cold json verbose" + usualOfServers,
	"capacity": "by budget target-rate prompt-tokens output-tokens dataset slo trace check json verbose label " +
		"cost-per-hour out" + usualOfServers,
	"fit": "out budget json verbose prompt-tokens output-tokens dataset trace" + usualOfServers,
	"predict": `replicas router target-rate headroom concurrency rate duration prompt-tokens output-tokens
		prefix-tokens turns dataset slo trace scale json verbose cost-per-hour out`,
	"plan": `router start-time slo-window rate duration prompt-tokens output-tokens prefix-tokens turns dataset slo
		trace scale sessions json verbose cost-per-hour out`,
	"sweep": `launch vary exclude total-budget resume concurrency rate requests duration prompt-tokens output-tokens
		dataset slo trace url model repeat json dry-run out`,
	"compare": `threshold metric slo force json markdown html vs concurrency rate requests duration prompt-tokens
		output-tokens dataset trace url model check out`,
	"serve": `listen preset slots queue context step per-sequence prefill kv-tokens cache-tokens error-rate
		throttle-rate garble-rate damage-above`,
}

// addFlags adds groups of flags, which the help shows under their names.
func addFlags(cmd *cobra.Command, groups ...*pflag.FlagSet) {
	cmd.Flags().SortFlags = false
	for _, group := range groups {
		group.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{"group": {group.Name()}} })
		cmd.Flags().AddFlagSet(group)
	}
}

// hideFlags keeps out of the help those that a command knows only to refuse them, or because a scenario may have them.
func hideFlags(cmd *cobra.Command, names string) {
	for name := range strings.FieldsSeq(names) {
		cmd.Flags().Lookup(name).Hidden = true
	}
}

// rewordFlags replaces the text of shared flags that mean something else in this command.
func rewordFlags(cmd *cobra.Command, texts map[string]string) {
	for name, text := range texts {
		cmd.Flags().Lookup(name).Usage = text
	}
}

// withPlainHelp puts --help in the place of --help-all, and reports whether it did.
func withPlainHelp(args []string) (_ []string, all bool) {
	at := slices.Index(args, helpAll)
	if at < 0 || slices.Contains(args[:at], "--") {
		return args, false
	}
	return slices.Concat(args[:at], []string{"--help"}, args[at+1:]), true
}

// listedFlags gives those for a command's help, and counts the rest that it uses.
func listedFlags(cmd *cobra.Command, all bool) (listed []*pflag.Flag, rest int) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" {
			listed = append(listed, f)
		}
	})
	used, usual := len(listed), strings.Fields(usualFlags[cmd.Name()])
	if !all && used > mostInHelp && len(usual) > 0 {
		listed = slices.DeleteFunc(listed, func(f *pflag.Flag) bool { return !slices.Contains(usual, f.Name) })
	}
	return listed, used - len(listed)
}

func usage(cmd *cobra.Command, all bool) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	if cmd.HasAvailableSubCommands() {
		b.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-12s%s\n", sub.Name(), sub.Short)
			}
		}
	}
	listed, rest := listedFlags(cmd, all)
	var groups []*pflag.FlagSet
	for _, f := range listed {
		name := append(f.Annotations["group"], "Flags")[0]
		i := slices.IndexFunc(groups, func(g *pflag.FlagSet) bool { return g.Name() == name })
		if i < 0 {
			i, groups = len(groups), append(groups, scenario.NewFlags(name))
		}
		groups[i].AddFlag(f)
	}
	for _, group := range groups {
		fmt.Fprintf(&b, "\n%s:\n", group.Name())
		group.VisitAll(func(f *pflag.Flag) { writeFlag(&b, f) })
	}
	if rest > 0 {
		fmt.Fprintf(&b, "\n%s %s lists %d more flags.\n", cmd.CommandPath(), helpAll, rest)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), b.String())
	return err
}

func writeFlag(b *strings.Builder, f *pflag.Flag) {
	const margin = 25
	name, text := describeFlag(f)
	line := document.Pad("  "+name, margin)
	for i, word := range strings.Fields(text) {
		if len(line)+len(word) >= document.PageWidth || i == 0 && len(line) > margin {
			b.WriteString(line + "\n")
			line = document.Pad("", margin)
		}
		line += " " + word
	}
	b.WriteString(line + "\n")
}

// plainTypes stand for the names that Go gives to values.
var plainTypes = map[string]string{"int": "N", "uint": "N", "float": "X", "duration": "TIME"}

// describeFlag takes the name of a value from the backquotes in a flag's text.
// If the text begins with that and a colon, the name is no part of it.
func describeFlag(f *pflag.Flag) (name, text string) {
	value, text := pflag.UnquoteUsage(f)
	text, value = strings.TrimPrefix(text, value+": "), cmp.Or(plainTypes[value], value)
	name = "--" + f.Name
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	switch {
	case value == "":
	case f.NoOptDefVal != "":
		name += "[=" + value + "]"
	default:
		name += " " + value
	}
	if !slices.Contains([]string{"", "false", "[]", "0", "0s"}, f.DefValue) {
		text += " (default " + f.DefValue + ")"
	}
	return name, text
}
