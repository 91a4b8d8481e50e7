package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/live"
)

// joinOptionalValues attaches the next word to a flag whose value is optional, if it can be nothing else.
func joinOptionalValues(args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if i+1 < len(args) && isValueOf(arg, args[i+1]) {
			i++
			arg += "=" + args[i]
		}
		joined = append(joined, arg)
	}
	return joined
}

func isValueOf(flag, word string) bool {
	if flag == "--csv" {
		return word == "-" || strings.HasSuffix(strings.ToLower(word), ".csv") && !strings.HasPrefix(word, "-")
	}
	return flag == "--sim" && live.CheckSimulator(word) == nil
}

// command gives the words that repeat the run as it was typed, without its secrets and without
// --out, which cannot be used twice. flags tells which words are values, and of what.
func (a *App) command(flags *pflag.FlagSet) []string {
	words := []string{"loadtest"}
	for i := 0; i < len(a.args); i++ {
		word := a.args[i]
		if word == "--" {
			return append(words, a.args[i:]...)
		}
		name, value, attached := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		flag := flags.Lookup(name)
		if flag == nil || !strings.HasPrefix(word, "--") { // no short flag takes text
			words = append(words, word)
			continue
		}
		separate := !attached && flag.NoOptDefVal == "" && i+1 < len(a.args)
		if separate {
			i++
			value = a.args[i]
		}
		value = a.gate.Flag(name, value)
		switch {
		case name == "out":
		case attached:
			words = append(words, "--"+name+"="+value)
		case separate:
			words = append(words, word, value)
		default:
			words = append(words, word)
		}
	}
	return words
}
