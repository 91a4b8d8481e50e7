package workload

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// A field that only looks like a prompt, a length or a time is never read as one. To go on without it would send
// another load than the file's, so this file refuses the row, with the --map that reads it.

var (
	likePrompt       = regexp.MustCompile(`^(user)?(prompt|input|question|query|text|problem|turn)(s|text)?$`)
	likePromptLength = regexp.MustCompile(
		`^(num|tok)?(prompt|input|prefill)(tokens?|len|length)(count)?$|^isl$|^tokensin$`)
	likeReplyLength = regexp.MustCompile(
		`^(num|tok|expected)?(output|completion|response|decode)(tokens?|len|length)(count)?$|^osl$|^tokensout$`)
	notInPath = regexp.MustCompile(`[^\pL\pN]+`)
)

// A leaf is a field that is not an object, at any depth.
type leaf struct {
	rows.Field
	// parent is the path to it, with a point after each step.
	parent  string
	inReply bool
}

// path is as --map takes it, with nothing that a shell would need quoted.
func (l leaf) path() string { return l.parent + notInPath.ReplaceAllString(l.Name, "_") }

func leavesOf(row rows.Row, parent string, inReply bool) (all []leaf) {
	for _, f := range row {
		l := leaf{rows.Field{Name: f.Name, Key: rows.Key(f.Name), Value: f.Value}, parent, inReply}
		switch members, isObject := f.Object(); {
		case f.Blank(), secretName.MatchString(l.Key):
		case isObject:
			all = append(all, leavesOf(members, l.path()+".", inReply || replyName.MatchString(l.Key))...)
		default:
			all = append(all, l)
		}
	}
	return all
}

// likeliestPrompt prefers messages to text, and a long text to a short one.
func likeliestPrompt(leaves []leaf) (best leaf, ok bool) {
	for _, l := range leaves {
		if l.inReply || slices.Contains(historyKeys, l.Key) || isNumber(l.Field) {
			continue
		}
		if holdsMessages(l.Value) && !replyName.MatchString(l.Key) {
			return l, true
		}
		isNamedSo := likePrompt.MatchString(l.Key) || l.Key != "context" && slices.Contains(promptKeys, l.Key)
		if isNamedSo && len(l.String()) > len(best.String()) {
			best, ok = l, true
		}
	}
	return best, ok
}

func (l leaf) isLength(like *regexp.Regexp, keys []string) bool {
	return isNumber(l.Field) && (like.MatchString(l.Key) || slices.Contains(keys, l.Key))
}

// asksInText reports whether a flattened row has text under a plain name, other than a context for it.
func asksInText(flat rows.Row) bool {
	return slices.ContainsFunc(flat, func(f rows.Field) bool {
		isAside := f.Key == "context" || f.Key == "conversation" && !f.IsList()
		return slices.Contains(promptKeys, f.Key) && !f.Blank() && !f.IsObject() && !isAside
	})
}

// lookalikes returns ROLE=COLUMN for each role that the flattened row lacks, and that a field seems to have.
func (p parser) lookalikes(raw, flat rows.Row, w wrapping) (pairs []string) {
	leaves := leavesOf(raw, "", false)
	suggest := func(role string, fits func(leaf) bool) {
		_, isMapped := p.Map[role]
		i := slices.IndexFunc(leaves, fits)
		if i >= 0 && !isMapped {
			pairs = append(pairs, role+"="+leaves[i].path())
		}
	}

	// An empty column of prompts is a fault of the row, and no other takes its place.
	lacksText := !asksInText(flat) && !p.Map.setsPrompt() && (flat.Has(rows.Line) || !hasKey(flat, rows.Line))
	if prompt, ok := likeliestPrompt(leaves); lacksText && ok {
		suggest(promptRole, func(l leaf) bool { return l.path() == prompt.path() })
		// Beside a mapped prompt, these are added only if they are mapped too.
		suggest("context", func(l leaf) bool {
			return l.parent == prompt.parent && slices.Contains(contextKeys, l.Key)
		})
		suggest("choices", func(l leaf) bool {
			isSeries := l.parent == "" && l.Key == firstChoiceColumn(raw)
			return l.parent == prompt.parent && (slices.Contains(choiceKeys, l.Key) || isSeries)
		})
	} else if lacksText && !flat.Has(promptLengthKeys...) {
		suggest(lengthRole, func(l leaf) bool { return l.isLength(likePromptLength, promptLengthKeys) })
	}
	if !flat.Has(replyLengthKeys...) && p.Map["reply"] == "" && !p.overridesOutput {
		isLog := w.nested || len(pairs) > 0
		suggest("output-tokens", func(l leaf) bool {
			// A log's record of the reply outranks the request's limit. A column beside the limit does not.
			counts := l.parent == "" && !flat.Has(outputKeys...) || l.parent != "" && (l.inReply || isLog)
			return counts && l.isLength(likeReplyLength, replyLengthKeys)
		})
	}
	if p.isTrace && timeField(flat) == nil {
		suggest(timeRole, func(l leaf) bool { return !l.inReply && timeField(rows.Row{l.Field}) != nil })
	}
	return pairs
}

// mapError is the refusal of a row that has lookalikes.
type mapError []string

func (pairs mapError) Error() string {
	role, column, _ := strings.Cut(pairs[0], "=")
	return fmt.Sprintf("%s may be the row's %s, but is no known name for that; to read it so, add --map %s",
		column, role, strings.Join(pairs, ","))
}

// hasPrompt reports whether one of the lookalikes is what the row asks.
func (pairs mapError) hasPrompt() bool { return strings.HasPrefix(pairs[0], promptRole) }

func (p parser) refuseLookalikes(raw, flat rows.Row, w wrapping) error {
	if pairs := p.lookalikes(raw, flat, w); pairs != nil {
		return mapError(pairs)
	}
	return nil
}
