package scenario

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// This file holds what the user gave against the rules in idle.go and those of the command.
// An idle flag is refused. An idle key is passed over and named, since one file serves several commands.

// Idle is a rule that says when some settings can have no effect.
type Idle struct {
	// Names are those of the flags and keys, with spaces between.
	Names string
	When  bool
	// Why follows the name in the error, and ends with the remedy.
	Why string
	// Cause, if set, names the settings that make them idle.
	// Unless one of those is a flag, the file contradicts itself, and its key is refused too.
	Cause string
}

// Unused is a flag or a key that has no effect.
type Unused struct {
	Name string
	// Refusal is nil for a key that is passed over.
	Refusal error
}

// given reports whether a flag is on the command line, and asks for something.
func given(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Value.String() != "false"
}

// keysOf gives the line of each key that asks for something.
func keysOf(mapping *yaml.Node) map[string]int {
	lines := map[string]int{}
	for pair := range slices.Chunk(resolve(mapping).Content, 2) {
		if !slices.Contains([]string{"false", "no", "off"}, strings.ToLower(pair[len(pair)-1].Value)) {
			lines[keyOf(pair[0].Value)] = pair[0].Line
		}
	}
	return lines
}

// find applies the rule to the flags, and to some keys of a file.
func (r Idle) find(flags *pflag.FlagSet, file string, keys map[string]int) (found []Unused) {
	contradicts := r.Cause != "" && !slices.ContainsFunc(strings.Fields(r.Cause), flags.Changed)
	for name := range strings.FieldsSeq(r.Names) {
		switch {
		case !r.When:
		case given(flags, name):
			found = append(found, Unused{name, fmt.Errorf("--%s %s", name, r.Why)})
		case keys[name] == 0 || flags.Changed(name):
		case contradicts:
			found = append(found, Unused{name, fmt.Errorf("%s:%d: %s %s", file, keys[name], name, r.Why)})
		default:
			found = append(found, Unused{Name: name})
		}
	}
	return found
}

// RefuseIdle returns an error for the first flag that a rule finds idle. It is for commands without a scenario.
func RefuseIdle(flags *pflag.FlagSet, rules ...Idle) error {
	for _, r := range rules {
		found := r.find(flags, "", nil)
		if found != nil {
			return found[0].Refusal
		}
	}
	return nil
}

// Unused lists what has no effect on the filled scenario, by the command's own rules and then by the common ones.
func (s *Scenario) Unused(flags *pflag.FlagSet, getenv func(string) string, own ...Idle) (found []Unused) {
	for _, r := range slices.Concat(own, s.idleInRun(getenv)) {
		found = append(found, r.find(flags, s.file, s.keys)...)
	}
	// A flag or a key at the top is for every class, and is used if one of them uses it.
	var shared [][]Unused
	for _, c := range s.Classes() {
		var inherited []Unused
		for _, r := range s.replacedIn(c, getenv) {
			inherited = append(inherited, r.find(flags, s.file, s.keys)...)
		}
		for _, r := range s.idleInClass(c, getenv) {
			inherited = append(inherited, r.find(flags, s.file, s.keys)...)
			for _, u := range r.find(flags, s.file, c.keys) {
				if !flags.Changed(u.Name) {
					found = append(found, u)
				}
			}
		}
		shared = append(shared, inherited)
	}
	return append(found, unusedByAll(shared)...)
}

func unusedByAll(each [][]Unused) []Unused {
	return slices.DeleteFunc(slices.Clone(each[0]), func(u Unused) bool {
		return slices.ContainsFunc(each, func(others []Unused) bool {
			return !slices.ContainsFunc(others, func(other Unused) bool { return other.Name == u.Name })
		})
	})
}

// CheckUse deals with what no run of a command uses, given what each does not, as for the variants of a sweep.
// It returns the first refusal, or else the lines that say what of the scenario's file is left out.
func (s *Scenario) CheckUse(each ...[]Unused) (lines []string, _ error) {
	var keys []string
	for _, u := range unusedByAll(each) {
		if u.Refusal != nil {
			return nil, u.Refusal
		} else if !slices.Contains(keys, u.Name) {
			keys = append(keys, u.Name)
		}
	}
	if keys != nil {
		lines = append(lines,
			fmt.Sprintf("%s has keys that this command does not use: %s", s.file, strings.Join(keys, ", ")))
	}
	cut := s.stagesCutShort()
	if cut != nil && !slices.Contains(keys, "stages") {
		const text = "%s has stages that --duration or --requests cuts short or leaves out: %s"
		lines = append(lines, fmt.Sprintf(text, s.file, strings.Join(cut, ", ")))
	}
	return lines, nil
}

// stagesCutShort names the stages that are not expected to end before the limit.
func (s *Scenario) stagesCutShort() (names []string) {
	var seconds, arrivals float64
	for _, stage := range s.Stages {
		seconds += stage.Duration.Seconds()
		arrivals += (stage.Rate + stage.EndRate) / 2 * stage.Duration.Seconds()
		late := s.Limit.Duration > 0 && seconds > s.Limit.Duration.Seconds()
		if late || s.Limit.Requests > 0 && arrivals > float64(s.Limit.Requests) {
			names = append(names, stage.Name)
		}
	}
	return names
}
