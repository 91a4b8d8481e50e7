package human

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Missing stands for a figure that is not known.
const Missing = "-"

// Maybe formats a value, or gives [Missing].
func Maybe[T any](p *T, format func(T) string) string {
	if p == nil {
		return Missing
	}
	return format(*p)
}

func MaybeMs(p *float64) string { return Maybe(p, Ms) }

func MaybeNumber(p *float64) string { return Maybe(p, Number) }

// Join leaves out what is empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// When is empty unless the condition holds.
func When(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// IfKnown words a figure that may be missing.
func IfKnown[T any](p *T, format func(T) string, phrase string) string {
	return When(p != nil, phrase, Maybe(p, format))
}

// Bytes is in binary units, such as "1.5 MiB".
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && len(units) > 1; size /= 1024 {
		units = units[1:]
	}
	return Number(size) + " " + units[0]
}

// Names lists a user's names in a sentence. It quotes one that would seem to end the sentence.
func Names(names ...string) string {
	listed := make([]string, len(names))
	for i, name := range names {
		if listed[i] = Line(name); strings.Contains(listed[i], ". ") || strings.Contains(name, `"`) {
			listed[i] = strconv.Quote(listed[i])
		}
	}
	return strings.Join(listed, ", ")
}
