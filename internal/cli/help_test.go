package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/cli"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

var listedFlag = regexp.MustCompile(`(?m)^  (?:-., )?--([a-z0-9-]+)`)

var namedFlag = regexp.MustCompile(` --([a-z0-9-]+)`)

func listedIn(help string) (names []string) {
	for _, match := range listedFlag.FindAllStringSubmatch(help, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestHelpHasTheUsualFlagsAndHelpAllHasTheRest(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for command, flags := range flagsOf() {
			var used []string
			flags.VisitAll(func(f *pflag.Flag) {
				if !f.Hidden {
					used = append(used, f.Name)
				}
			})
			brief, all := r.Run(command, "--help").Stdout, r.Run(command, "--help-all").Stdout
			assert.ElementsMatch(r, used, listedIn(all), command)
			assert.LessOrEqual(r, len(listedIn(brief)), 20, "give %q its usual flags", command)
			assert.Equal(r, len(used) > 20, strings.Contains(brief, "--help-all lists"), command)
			if usual, has := cli.UsualFlags[command]; has {
				assert.ElementsMatch(r, strings.Fields(usual), listedIn(brief), command)
			}
			_, ofFlags, _ := strings.Cut(all, "\n  --")
			for _, named := range namedFlag.FindAllStringSubmatch(ofFlags, -1) {
				if named[1] != "help" && named[1] != "help-all" {
					assert.Contains(r, used, named[1], "the help of %q speaks of a flag that it lacks", command)
				}
			}
			for line := range strings.Lines(all) {
				assert.LessOrEqual(r, len([]rune(line)), 81, "%s: %s", command, line)
				assert.NotRegexp(r, `BOOL|^  --\S+ (int|uint|float|duration|string)\b`, line)
			}
		}
	})
}

func TestACommandListsNoFlagThatItAlwaysRefuses(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for command, refused := range map[string]string{
			"predict": "url warmup check save-text images", "fit": "slo speed metrics-url",
			"capacity": "scale shard max-outage",
			"probe":    "session-header urls",
			"sweep":    "no-save hdr-log", "plan": "concurrency csv", "compare": "repeat",
		} {
			listed := listedIn(r.Run(command, "--help-all").Stdout)
			assert.Contains(r, listed, "json", command)
			for name := range strings.FieldsSeq(refused) {
				assert.NotContains(r, listed, name, command)
			}
		}
	})
}
