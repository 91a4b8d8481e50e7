package results

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Differences names what makes two runs unlike, other than the server.
func Differences(base, next *Run) (found []string) {
	differ := func(what string, a, b any) {
		if !reflect.DeepEqual(a, b) {
			found = append(found, fmt.Sprintf("%s (%v against %v)", what, a, b))
		}
	}
	differ("simulated", base.Method.Simulated, next.Method.Simulated)
	differ("the share of the load", shareOf(&base.Method), shareOf(&next.Method))
	differ("the number of levels", len(base.Levels), len(next.Levels))
	for i := range min(len(base.Levels), len(next.Levels)) {
		a, b := base.Levels[i].Load, next.Levels[i].Load
		if !a.Same(b) {
			differ("the load", a.String(), b.String())
		} else {
			differ("--arrivals", a.Arrivals, b.Arrivals)
			differ("--max-rate", a.MaxRate, b.MaxRate)
			differ("the stages", a.Stages, b.Stages)
			differ("the replay", a.Trace, b.Trace)
		}
	}
	differ("the number of classes", len(base.Method.Workload), len(next.Method.Workload))
	for i := range min(len(base.Method.Workload), len(next.Method.Workload)) {
		a, b := base.Method.Workload[i], next.Method.Workload[i]
		differ("a class's weight", a.Weight, b.Weight)
		differ("--prompt-tokens", cmp.Or(a.PromptTokens, "a file's"), cmp.Or(b.PromptTokens, "a file's"))
		differ("--output-tokens", cmp.Or(a.OutputTokens, "a file's"), cmp.Or(b.OutputTokens, "a file's"))
		differ("--prefix-tokens", a.PrefixTokens, b.PrefixTokens)
		differ("--prefixes", a.Prefixes, b.Prefixes)
		differ("--turns", cmp.Or(a.Turns, "1"), cmp.Or(b.Turns, "1"))
		differ("--think-time", a.ThinkTime.Seconds(), b.ThinkTime.Seconds())
		differ("--unique", a.Unique, b.Unique)
		if a.Digest != b.Digest {
			found = append(found, fmt.Sprintf("the file's rows (%s against %s)", cmp.Or(a.File, "none"), cmp.Or(b.File, "none")))
		}
	}
	compact := func(run *Run) string {
		return cmp.Or(strings.Join(strings.Fields(string(run.Method.ExtraBody)), ""), "none")
	}
	// By default, replies are forced only on engines that are known to obey, which is no choice of the user's.
	if a, b := base.Method, next.Method; a.Server.Kind == b.Server.Kind || a.NaturalLength || b.NaturalLength {
		differ("--ignore-eos", a.IgnoreEOS, b.IgnoreEOS)
	}
	differ("--extra-body", compact(base), compact(next))
	return slices.Compact(found)
}

func shareOf(m *Method) string {
	switch {
	case m.Whole():
		return "all"
	case m.Shard != nil:
		return fmt.Sprintf("1 of %d shards", m.Shard.Count)
	}
	return fmt.Sprintf("%d whole shards of %d", m.Merged.Count-len(m.Merged.Missing)-len(m.Merged.Interrupted), m.Merged.Count)
}
