package cli

import (
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/plain"
	"github.com/loadtest/loadtest/internal/sim"
	"github.com/loadtest/loadtest/internal/target"
)

// joinOptionalValues attaches the next word to a flag whose value is optional, if it can be nothing else.
func joinOptionalValues(args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if i+1 < len(args) {
			next := args[i+1]
			_, notPreset := sim.Parse(next)
			if arg == "--csv" && (next == "-" || strings.HasSuffix(strings.ToLower(next), ".csv") && !strings.HasPrefix(next, "-")) ||
				arg == "--sim" && notPreset == nil {
				arg, i = arg+"="+next, i+1
			}
		}
		joined = append(joined, arg)
	}
	return joined
}

var redactors = map[string]func(string) string{
	"--url": target.RedactURL, "--metrics-url": target.RedactURL, "--header": target.RedactHeader, "--extra-body": target.RedactJSON,
}

// command is the command line that repeats the run, without its secrets and without --out, which cannot be used twice.
func (a *App) command() string {
	words := []string{"loadtest"}
	for args := slices.Clone(a.args); len(args) > 0; args = args[1:] {
		name, value, attached := strings.Cut(args[0], "=")
		redact := redactors[name]
		if redact == nil && name != "--out" {
			words = append(words, plain.Shell(args[0]))
			continue
		}
		if !attached && len(args) > 1 {
			args = args[1:]
			value = args[0]
		}
		if redact != nil {
			words = append(words, name, plain.Shell(redact(value)))
		}
	}
	return strings.Join(words, " ")
}
