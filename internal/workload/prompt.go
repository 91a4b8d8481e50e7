package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file puts a user's message together from the fields of a row.

// promptFields returns the fields that hold the prompt, in the order in which they are joined.
func promptFields(row rows.Row) (found []*rows.Field, err error) {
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
			return nil, fmt.Errorf("either %q or %q could be the prompt; choose with --column, "+
				"or give each its role, as in --map prompt=COLUMN,context=COLUMN", asking.Name, f.Name)
		} else if asking == nil {
			found, asking = append(found, f), f
		}
	}
	fallback := row.Find(fallbackKeys...)
	if asking == nil && fallback != nil {
		found = append(found, fallback)
	}
	return found, nil
}

// promptText joins the prompt's fields, with the context before them and the choices after.
func (p parser) promptText(row rows.Row, fields []*rows.Field) (string, error) {
	var parts []string
	for _, f := range fields {
		texts, err := strs(*f)
		if err != nil && f.Key == "context" && len(fields) > 1 {
			continue
		} else if err != nil {
			return "", fmt.Errorf("%w, or %s (its fields: %s)", err, p.advice(), row.Names())
		}
		parts, f.Used = append(parts, texts...), true
	}
	text := strings.Join(parts, "\n\n")
	if strings.TrimSpace(text) == "" {
		return text, nil
	}
	context := row.Find(contextKeys...)
	if context != nil && !context.Used && !isNumber(*context) {
		passages, err := strs(*context)
		context.Used = err == nil
		// Some files have the finished prompt beside its parts.
		passages = slices.DeleteFunc(passages, func(passage string) bool { return strings.Contains(text, passage) })
		text = strings.Join(append(passages, text), "\n\n")
	}
	return p.withChoices(text, row), nil
}

// textsOf keeps apart what promptText joins.
func textsOf(row rows.Row, fields []*rows.Field) (t rowTexts) {
	context := row.Find(contextKeys...)
	if context == nil && (len(fields) != 1 || !fields[0].IsList()) {
		return t // as most rows are, whose text need not be decoded again
	}
	var asked []string
	for _, f := range fields {
		if f != context {
			texts, _ := strs(*f)
			asked = append(asked, texts...)
		}
	}
	if context != nil && context.Used && asked != nil {
		t.query = strings.Join(asked, "\n\n")
		t.documents = documentsIn(*context)
	} else if len(fields) == 1 && len(asked) > 1 {
		t.list = asked
	}
	return t
}

// documentsIn gives one text for each item of a list, with its title if it has one.
func documentsIn(f rows.Field) (documents []string) {
	items, isList := f.List()
	if !isList {
		items = []rows.Value{f.Value}
	}
	for _, item := range items {
		texts, _ := itemTexts(f.Name, item)
		documents = append(documents, strings.Join(texts, "\n\n"))
	}
	return documents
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
		more, err := itemTexts(f.Name, item)
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	return texts, nil
}

func itemTexts(name string, item rows.Value) (texts []string, err error) {
	if _, isText := item.Text(); !isText {
		object, _ := item.Object()
		if title, ok := object.Get("title"); ok {
			texts = append(texts, title.String())
		}
		if contents, ok := object.Get("contents", "text", "content", "pagecontent"); ok {
			item = contents.Value
		}
	}
	more, err := strs(rows.Field{Name: name, Value: item})
	return append(texts, more...), err
}

// withChoices lists the choices under a question, each after its letter.
func (p parser) withChoices(question string, row rows.Row) string {
	var choices []string
	_, isMapped := p.Map["choices"]
	if f := row.Find(choiceKeys...); f != nil {
		choices = choicesIn(*f)
		f.Used = choices != nil
	} else if !isMapped && !p.Map.setsPrompt() {
		choices = choiceColumns(row)
	}
	missing := func(choice string) bool { return !strings.Contains(question, choice) }
	if len(choices) == 0 || strings.Contains(question, "\n") && !slices.ContainsFunc(choices, missing) {
		return question
	}
	if len(choices) == 1 { // a cell that lists them in its own way
		return question + "\n\n" + choices[0]
	}
	const letters = 'Z' - 'A' + 1
	lines := []string{question, ""}
	for i, choice := range choices {
		label := fmt.Sprint(i + 1)
		if len(choices) <= letters {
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

// firstChoiceColumn returns the key that begins a series such as A, B, C or option_1, option_2, or "".
func firstChoiceColumn(row rows.Row) string {
	for _, first := range []string{
		"a", "optiona", "choicea", "opa", "option0", "choice0", "ending0", "option1", "choice1",
	} {
		// Two columns a and b are more often a sum's terms, or two replies to compare.
		isPair := first == "a" && !row.Has("c") && len(row) > 2
		if row.Has(first) && row.Has(nextInSeries(first)) && !isPair {
			return first
		}
	}
	return ""
}

func nextInSeries(key string) string {
	last := len(key) - 1
	return key[:last] + string(rune(key[last]+1))
}

// choiceColumns takes the fields of such a series.
func choiceColumns(row rows.Row) (choices []string) {
	for key := firstChoiceColumn(row); key != "" && row.Has(key); key = nextInSeries(key) {
		f, _ := row.Take(key)
		choices = append(choices, f.String())
	}
	return choices
}
