package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file puts a user's message together from the fields of a row.

// promptFields returns the fields that hold the prompt, in the order in which they are joined.
func (l layout) promptFields(row rows.Row) (found []*rows.Field, err error) {
	// An empty prompt is a fault, even if another column has text.
	if hasKey(row, rows.Line) {
		if f := row.Find(rows.Line); f != nil {
			found = append(found, f)
		}
		return found, nil
	}
	var asking *rows.Field // the first that is more than context
	for _, key := range taskKeys {
		if f := row.Find(key); f != nil {
			found = append(found, f)
			if asking == nil && key != "context" {
				asking = f
			}
		}
	}
	for _, key := range textKeys {
		f := row.Find(key)
		if f == nil {
			continue
		}
		if _, err := strs(*f); asking != nil && err == nil {
			return nil, fmt.Errorf("either %q or %q could be the prompt; choose with --column, or give each its role, as in --map prompt=COLUMN,context=COLUMN", asking.Name, f.Name)
		} else if asking == nil {
			found, asking = append(found, f), f
		}
	}
	if asking != nil {
		return found, nil
	}
	if f := row.Find(rareTextKeys...); f != nil {
		return append(found, f), nil
	}
	// Beside a numbered turn, a conversation's name is no prompt either.
	if f := row.Find(countKeys...); f != nil && !isNumber(*f) {
		found = append(found, f)
	}
	return found, nil
}

// promptText joins the prompt's fields, with the context before them and the choices after.
func (l layout) promptText(row rows.Row, fields []*rows.Field) (string, error) {
	var parts []string
	for _, f := range fields {
		texts, err := strs(*f)
		if err != nil && f.Key == "context" && len(fields) > 1 {
			continue
		} else if err != nil {
			return "", fmt.Errorf("%w, or %s (its fields: %s)", err, l.advice(), row.Names())
		}
		parts, f.Used = append(parts, texts...), true
	}
	text := strings.Join(parts, "\n\n")
	if strings.TrimSpace(text) == "" {
		return text, nil
	}
	if f := row.Find(contextKeys...); f != nil && !f.Used && !isNumber(*f) {
		passages, err := strs(*f)
		f.Used = err == nil
		// Some files have the finished prompt beside its parts.
		if passages = slices.DeleteFunc(passages, func(p string) bool { return strings.Contains(text, p) }); len(passages) > 0 {
			text = strings.Join(append(passages, text), "\n\n")
		}
	}
	return l.withChoices(text, row), nil
}

// strs reads a string, a list of them, or a list of objects with text, such as AIPerf's {"contents": [...]}.
func strs(f rows.Field) (texts []string, err error) {
	if text, ok := f.Text(); ok {
		return []string{text}, nil
	}
	items, ok := f.List()
	if !ok {
		return nil, fmt.Errorf("%s is not text; put it in quotes", f.Name)
	}
	for _, item := range items {
		if _, isText := item.Text(); !isText {
			object, _ := item.Object()
			if title, ok := object.Get("title"); ok {
				texts = append(texts, title.String())
			}
			if contents, ok := object.Get("contents", "text", "content", "pagecontent"); ok {
				item = contents.Value
			}
		}
		more, err := strs(rows.Field{Name: f.Name, Value: item})
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	return texts, nil
}

// withChoices lists the choices under a question, each after its letter.
func (l layout) withChoices(question string, row rows.Row) string {
	var choices []string
	if f := row.Find(choiceKeys...); f != nil {
		choices = choicesIn(*f)
		f.Used = choices != nil
	} else if _, mapped := l.Map["choices"]; !mapped && !l.Map.setsPrompt() {
		choices = choiceColumns(row)
	}
	missing := func(choice string) bool { return !strings.Contains(question, choice) }
	if len(choices) == 0 || strings.Contains(question, "\n") && !slices.ContainsFunc(choices, missing) {
		return question
	}
	if len(choices) == 1 { // a cell that lists them in its own way
		return question + "\n\n" + choices[0]
	}
	lines := []string{question, ""}
	for i, choice := range choices {
		label := fmt.Sprint(i + 1)
		if len(choices) <= 26 {
			label = string(rune('A' + i))
		}
		lines = append(lines, label+". "+choice)
	}
	return strings.Join(lines, "\n")
}

// choicesIn reads a list, {"text": [...], "label": [...]}, or an object with a member for each letter.
// It returns nil for anything else, such as the choices of a logged reply.
func choicesIn(f rows.Field) (choices []string) {
	items, isList := f.List()
	members, isObject := f.Object()
	switch text, hasText := members.Get("text"); {
	case hasText:
		return choicesIn(text)
	case isObject:
		return choiceColumns(members)
	case !isList && isNumber(f):
		return nil
	case !isList:
		text, _ := f.Text()
		return slices.DeleteFunc([]string{text}, func(s string) bool { return s == "" })
	}
	for _, item := range items {
		if object, ok := item.Object(); ok {
			text, hasText := object.Get("text")
			if !hasText || hasKey(object, "finishreason") || hasKey(object, "index") && !object.Has("label") {
				return nil
			}
			item = text.Value
		}
		choices = append(choices, item.String())
	}
	return choices
}

// choiceColumns reads fields such as A, B, C or option_1, option_2.
func choiceColumns(row rows.Row) (choices []string) {
	for _, first := range []string{"a", "optiona", "choicea", "opa", "option0", "choice0", "ending0", "option1", "choice1"} {
		if !row.Has(first) {
			continue
		}
		var fields []*rows.Field
		for key := []byte(first); row.Has(string(key)); key[len(key)-1]++ {
			fields = append(fields, row.Find(string(key)))
		}
		// Two columns a and b are more often a sum's terms, or two replies to compare.
		if len(fields) < 2 || first == "a" && len(fields) < 3 && len(row) > 2 {
			continue
		}
		for _, f := range fields {
			choices, f.Used = append(choices, f.String()), true
		}
		break
	}
	return choices
}
