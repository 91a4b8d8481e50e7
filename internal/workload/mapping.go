package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// Mapping gives the column of each role. An empty column says that the file has none.
// A Mapping is never changed in place.
type Mapping map[string]string

// A role is something that a column can hold. A mapped column takes the first of the keys,
// and the file's own columns lose them all.
type role struct {
	name string
	keys []string
}

const (
	promptRole = "prompt"
	lengthRole = "prompt-tokens"
	timeRole   = "time"
	expectRole = "expect"
)

var mapRoles = []role{
	{promptRole, slices.Concat(promptKeys, contextKeys, choiceKeys)},
	{timeRole, []string{mappedTime}},
	{lengthRole, promptLengthKeys},
	{"output-tokens", outputKeys},
	{"reply", []string{mappedReply}},
	{expectRole, []string{mappedExpect}},
	{"system", systemKeys},
	{"context", contextKeys},
	{"choices", choiceKeys},
	{"history", historyKeys},
	{"session", slices.Concat(traceSessionKeys, threadKeys)},
	{"agent", agentKeys},
	{"end", endTimeKeys},
	{"cached-tokens", cachedKeys},
	{"delay", []string{"delay"}},
	{"model", modelKeys},
	{"tools", toolKeys},
	{"images", imageKeys},
	{"image-count", imageCountKeys},
	{"audio", audioKeys},
	{"video", videoKeys},
	{"hash-ids", blockKeys},
}

// roleNamed also takes the names that files use, such as input_length.
func roleNamed(name string) (string, bool) {
	key := rows.Key(name)
	switch key {
	case "messages", "text":
		return promptRole, true
	case "timestamp":
		return timeRole, true
	case "output":
		return "output-tokens", true
	}
	for i, r := range mapRoles {
		if key == rows.Key(r.name) || i > 0 && slices.Contains(r.keys, key) {
			return r.name, true
		}
	}
	return "", false
}

// With returns the mapping with the pairs of a text like "prompt=ask,time=sent" added.
func (m Mapping) With(text string) (Mapping, error) {
	more := Mapping{}
	maps.Copy(more, m)
	for pair := range strings.SplitSeq(text, ",") {
		name, column, isPair := strings.Cut(pair, "=")
		if !isPair {
			return nil, fmt.Errorf("%q is not ROLE=COLUMN; try prompt=question,time=sent_at", pair)
		}
		known, ok := roleNamed(name)
		if !ok {
			var names []string
			for _, r := range mapRoles {
				names = append(names, r.name)
			}
			return nil, fmt.Errorf("%q is not a role; write ROLE=COLUMN with one of %s",
				name, strings.Join(names, ", "))
		}
		if _, taken := more[known]; taken {
			return nil, fmt.Errorf("the role %s is given twice, and has one column; leave out one", known)
		}
		more[known] = strings.TrimSpace(column)
	}
	return more, nil
}

// Over returns the mapping with the roles of another added, where it does not name them itself.
func (m Mapping) Over(other Mapping) Mapping {
	both := Mapping{}
	maps.Copy(both, other)
	maps.Copy(both, m)
	return both
}

// names reports whether a column of this key is mapped, itself or by a path into it.
func (m Mapping) names(key string) bool {
	for _, column := range m {
		top, _, _ := strings.Cut(column, ".")
		if key != "" && (key == rows.Key(column) || key == rows.Key(top)) {
			return true
		}
	}
	return false
}

// setsPrompt reports whether the user chose where the prompt comes from, as text or as a length.
func (m Mapping) setsPrompt() bool { return m[promptRole] != "" || m[lengthRole] != "" }

// Expects reports whether a column holds the right answers.
func (m Mapping) Expects() bool { return m[expectRole] != "" }

// lookUp finds a column by its name, or by a path such as request.messages or choices.0.text.
func lookUp(row rows.Row, column string) (top *rows.Field, value rows.Value, ok bool) {
	if f := row.Find(rows.Key(column)); f != nil {
		return f, f.Value, true
	}
	steps := strings.Split(column, ".")
	top = row.Find(rows.Key(steps[0]))
	if top == nil {
		return nil, value, false
	}
	value = top.Value
	for _, step := range steps[1:] {
		members, _ := value.Object()
		items, _ := value.List()
		if member, ok := members.Get(rows.Key(step)); ok {
			value = member.Value
		} else if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		} else {
			return nil, value, false
		}
	}
	return top, value, true
}

// pick returns the mapped columns of a row, under the keys of their roles, and marks them as used there.
func (p parser) pick(row rows.Row) (picked rows.Row) {
	if len(p.Map) == 0 {
		return nil
	}
	var taken []*rows.Field
	for _, r := range mapRoles {
		column := p.Map[r.name]
		if column == "" {
			continue
		}
		if top, value, ok := lookUp(row, column); ok {
			if r.name == "choices" && top.Key == firstChoiceColumn(row) {
				list, _ := json.Marshal(choiceColumns(row)) // strings cannot fail
				value = rows.FromJSON(list)
			}
			picked = append(picked, rows.Field{Name: column, Key: r.keys[0], Value: value})
			top.Used = true
			p.found.sawRole(r.name)
			if top.Key == rows.Key(column) {
				taken = append(taken, top)
			}
		}
	}
	for _, f := range taken {
		f.Key = "" // it has no other meaning now
	}
	return picked
}

// silence takes their meaning from the columns whose role the user gave to another.
func (m Mapping) silence(row rows.Row) {
	if len(m) == 0 {
		return
	}
	for _, r := range mapRoles {
		if _, ok := m[r.name]; ok || r.name == promptRole && m.setsPrompt() {
			forget(row, r.keys)
		}
	}
}

func forget(row rows.Row, keys []string) {
	for i := range row {
		if slices.Contains(keys, row[i].Key) {
			row[i].Key = ""
		}
	}
}
