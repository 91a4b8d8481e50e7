package client

import (
	"slices"
	"strings"
)

// badEndings tells, by a part of the finish reason, the replies that the server did not see through.
// Every provider has its own spellings. Any other reason is a success.
var badEndings = []struct {
	kind, message string
	parts         []string
}{
	{KindFiltered, "a content filter stopped the reply", []string{
		"filter", "safety", "guardrail", "moderat", "block", "prohibited", "recitation", "sensitive", "toxic", "spii",
	}},
	{KindRefused, "the model refused", []string{"refus"}},
	{KindRepetition, "the server stopped a reply that was looping", []string{"repetition"}},
	{KindErrorEvent, "the server gave up on the reply", []string{
		"abort", "cancel", "error", "fail", "insufficient", "interrupt", "malformed", "overload", "rate_limit",
		"resource", "shutdown", "timed", "timeout",
	}},
}

// finishError returns the failure that a finish reason stands for, or nil.
func finishError(reason string) *Error {
	for _, ending := range badEndings {
		if mentions(reason, ending.parts...) {
			return &Error{Kind: ending.kind, Message: ending.message + " (finish reason " + reason + ")"}
		}
	}
	return nil
}

// AtLimit reports whether the finish reason says that the reply ran into a limit: its own, the server's or the context.
func (r *Result) AtLimit() bool {
	return mentions(r.Finish, "length", "max_", "limit", "context")
}

func mentions(reason string, parts ...string) bool {
	lower := strings.ToLower(reason)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(lower, part) })
}
