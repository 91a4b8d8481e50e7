package report

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Failure is the variants of a sweep that failed for one cause. The first stands for them all.
type Failure []results.Variant

var (
	complaint = regexp.MustCompile(`(?i)error|fail|fatal|exception|panic|invalid|unknown|unsupported|cannot|of memory`)
	number    = regexp.MustCompile(`0x[0-9a-fA-F]+|\d[\d.,]*( ?[KMGT]i?B)?`)
	logWord   = regexp.MustCompile(`[^\s"'=:,()\[\]]+`)
)

// causeOf is a variant's error and the complaints in its log, or else the last line of that, less what differs from
// one launch to the next.
func causeOf(v results.Variant) string {
	lines := slices.DeleteFunc(slices.Clone(v.LogTail), func(line string) bool { return !complaint.MatchString(line) })
	if len(lines) == 0 {
		lines = slices.Clone(v.LogTail[max(0, len(v.LogTail)-1):])
	}
	own := slices.Collect(maps.Values(v.Values))
	text := logWord.ReplaceAllStringFunc(v.Error+"\n"+strings.Join(append(lines, ""), "\n"), func(word string) string {
		if slices.Contains(own, word) {
			return "0"
		}
		return word
	})
	return v.Outcome + number.ReplaceAllString(text, "0")
}

// Failures groups them by cause.
func Failures(s *results.Sweep) (all []Failure) {
	var causes []string
	for _, v := range s.Variants {
		if v.Error == "" || v.Outcome == results.VariantDropped {
			continue
		}
		cause := causeOf(v)
		// A crash may lose the end of a log.
		same := func(other string) bool { return strings.HasPrefix(cause, other) || strings.HasPrefix(other, cause) }
		if i := slices.IndexFunc(causes, same); i >= 0 {
			all[i] = append(all[i], v)
		} else {
			causes, all = append(causes, cause), append(all, Failure{v})
		}
	}
	return all
}

// String names the variants, or the values that they share, and gives the error.
func (f Failure) String() string {
	first := f[0]
	if len(f) == 1 {
		return first.Name + ": " + first.Error
	}
	var shared []string
	for _, name := range slices.Sorted(maps.Keys(first.Values)) {
		if !slices.ContainsFunc(f, func(v results.Variant) bool { return v.Values[name] != first.Values[name] }) {
			shared = append(shared, name+"="+first.Values[name])
		}
	}
	return fmt.Sprintf("%d variants%s, such as %s: %s",
		len(f), human.When(shared != nil, ", all with %s", strings.Join(shared, " ")), first.Name, first.Error)
}
