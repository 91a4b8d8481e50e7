package workload

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// OpenAI takes only letters, digits, _ and - in a function's name, and at most 64 of them.
const longestToolName = 64

var notInToolName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// ValidToolNames gives each name that servers would refuse, such as math.factorial, one that no other tool has.
func ValidToolNames(names []string) map[string]string {
	valid, taken := map[string]string{}, slices.Clone(names)
	for _, name := range names {
		if len(name) <= longestToolName && !notInToolName.MatchString(name) {
			continue
		}
		stem := notInToolName.ReplaceAllString(name, "_")
		ending := func(end string) string { return stem[:min(len(stem), longestToolName-len(end))] + end }
		valid[name] = ending("")
		for n := 2; slices.Contains(taken, valid[name]); n++ {
			valid[name] = ending(fmt.Sprint("_", n))
		}
		taken = append(taken, valid[name])
	}
	return valid
}

var nameMember = regexp.MustCompile(`"name"\s*:\s*("(?:[^"\\]|\\.)*")`)

// renameTools makes the names of a turn's tools valid, also in its tool_choice and its recorded calls.
func (t *entryTurn) renameTools() (changed bool) {
	tools, ok := t.fields["tools"].(json.RawMessage)
	if !ok {
		return false
	}
	var names []string
	items, _ := rows.FromJSON(tools).List()
	for _, item := range items {
		tool, _ := item.Object()
		if name, ok := objectAt(tool, "function").Get("name"); ok {
			names = append(names, name.String())
		}
	}
	valid := ValidToolNames(names)
	if len(valid) == 0 {
		return false
	}
	rename := func(object map[string]any, key string) {
		if data, ok := object[key].(json.RawMessage); ok {
			object[key] = json.RawMessage(nameMember.ReplaceAllFunc(data, func(member []byte) []byte {
				if name, ok := valid[rows.FromJSON(nameMember.FindSubmatch(member)[1]).String()]; ok {
					return fmt.Appendf(nil, `"name":%q`, name)
				}
				return member
			}))
		}
	}
	rename(t.fields, "tools")
	rename(t.fields, "tool_choice")
	for _, m := range t.messages {
		rename(m.Whole, "tool_calls")
	}
	return true
}
