package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/scenario"
)

// addFlags adds groups of flags, which the help shows under their names.
func addFlags(cmd *cobra.Command, groups ...*pflag.FlagSet) {
	cmd.Flags().SortFlags = false
	for _, group := range groups {
		group.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{"group": {group.Name()}} })
		cmd.Flags().AddFlagSet(group)
	}
}

func usage(cmd *cobra.Command) error {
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
	var groups []*pflag.FlagSet
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		name := append(f.Annotations["group"], "Other")[0]
		i := slices.IndexFunc(groups, func(g *pflag.FlagSet) bool { return g.Name() == name })
		if i < 0 {
			i, groups = len(groups), append(groups, scenario.NewFlags(name))
		}
		groups[i].AddFlag(f)
	})
	for _, group := range groups {
		fmt.Fprintf(&b, "\n%s:\n", group.Name())
		group.VisitAll(func(f *pflag.Flag) {
			name, text := describeFlag(f)
			line := fmt.Sprintf("  %-23s", name)
			for word := range strings.FieldsSeq(text) {
				if len(line)+len(word) >= 80 {
					b.WriteString(line + "\n")
					line = strings.Repeat(" ", 25)
				}
				line += " " + word
			}
			b.WriteString(line + "\n")
		})
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), b.String())
	return err
}

func describeFlag(f *pflag.Flag) (name, text string) {
	value, text := pflag.UnquoteUsage(f)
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
