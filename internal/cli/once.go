package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/scenario"
)

// These errors quote no value, since it may be a secret.
var (
	errRepeated = errors.New("it is given twice, and takes one value; leave out one")
	errEmpty    = errors.New(
		"its value is empty, as that of an unset variable would be; give one, or leave out the flag")
)

// strict is a flag that refuses what pflag would drop: a value that replaces an earlier one, or an empty one.
type strict struct {
	pflag.Value
	flag *pflag.Flag
}

func (s strict) Set(text string) error {
	switch {
	case s.flag.Changed && !scenario.Repeatable(s.flag):
		return errRepeated
	case text == "":
		return errEmpty
	}
	return s.Value.Set(text)
}

// makeStrict covers every flag of a command and of those under it.
func makeStrict(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Value = strict{f.Value, f} })
	for _, sub := range cmd.Commands() {
		makeStrict(sub)
	}
}
