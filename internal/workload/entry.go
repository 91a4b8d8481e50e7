package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// An entry is what one row of a user's file asks for.
type entry struct {
	turns   []entryTurn // none if the row has nothing to send
	session string
	// rich says that it has tools or media, which only the chat API can carry.
	needsChat bool
}

type entryTurn struct {
	messages       []client.Message
	fields         map[string]any
	prompt, output int // in tokens; 0 if not given
	delay          *time.Duration
}

// The keys that are understood, as rows.Key spells them.
var (
	// taskKeys are parts of one prompt, and are joined in this order.
	taskKeys   = []string{"instruction", "context", "input", "question"}
	textKeys   = []string{"text", "texts", "textinput", "content", "turn", "conversation", "query", "prompts"}
	systemKeys = []string{"systemprompt", "system", "prefix"}
	promptKeys = []string{"prompttokenscount", "inputtokenscount", "inputlength", "contexttokens", "inputtokens", "prompttokens"}
	outputKeys = []string{
		"outputtokens", "outputtokenscount", "completiontokenscount", "outputlength", "generatedtokens", "completiontokens",
		"maxcompletiontokens", "maxtokens", "maxoutputtokens",
	}
	columnKeys = slices.Concat([]string{"prompt", "messages", "turns", "conversations"}, taskKeys, textKeys, promptKeys)
)

// layout reads entries. column, if set, is the key of the prompt.
type layout struct{ column, dir string }

func (l layout) knows(key string) bool {
	return key == l.column && key != "" || l.column == "" && slices.Contains(columnKeys, key)
}

func (l layout) entry(row rows.Row) (e entry, err error) {
	if len(row) == 1 && row[0].Key == rows.Line && l.column == "" { // a line of text, of which there may be millions
		if text, ok := row[0].Text(); ok && strings.TrimSpace(text) != "" {
			return entry{turns: []entryTurn{{messages: []client.Message{user(text)}}}}, nil
		}
	}
	if f, ok := row.Get("sessionid"); ok {
		e.session = f.String()
	}
	body, isBatch := row.Get("body")
	conversation, isConversation := row.Get("conversations", "conversation")
	turns, hasTurns := row.Get("turns")
	if isConversation {
		_, isConversation = conversation.List()
	}
	switch {
	case l.column != "":
		err = l.addTurn(&e, row)
	case isBatch:
		err = l.addBatch(&e, row, body)
	case isConversation:
		err = e.addShareGPT(conversation)
	case hasTurns:
		err = l.addTurns(&e, turns)
	default:
		err = l.addTurn(&e, row)
	}
	if f, ok := row.Get(systemKeys...); ok && len(e.turns) > 0 {
		e.turns[0].messages = withSystem(e.turns[0].messages, f.String())
	}
	return e, err
}

// addTurns reads MT-Bench's list of strings, or AIPerf's list of objects.
func (l layout) addTurns(e *entry, turns rows.Field) error {
	items, _ := turns.List()
	if len(items) == 0 {
		return fmt.Errorf(`%s is not a list of turns; write it like ["Hello", "Go on"]`, turns.Name)
	}
	for _, item := range items {
		row, isObject := item.Object()
		if !isObject {
			row = rows.Row{{Name: turns.Name, Key: rows.Line, Value: item}}
		}
		if err := l.addTurn(e, row); err != nil {
			return err
		}
	}
	return nil
}

func (l layout) addTurn(e *entry, row rows.Row) (err error) {
	var t entryTurn
	if t.output, err = tokens(row, outputKeys); err != nil {
		return err
	}
	if f, ok := row.Get("delay"); ok {
		ms, fraction, ok := f.Number()
		if !ok || ms > 1e9 {
			return fmt.Errorf("%s %q is not a number of milliseconds; write it like 2000", f.Name, f)
		}
		t.delay = new(time.Duration((float64(ms) + fraction) * float64(time.Millisecond)))
	}
	if f, ok := row.Get("messages"); ok && l.column == "" {
		t.messages, err = e.wholeMessages(f)
	} else {
		t.messages, err = l.userMessage(e, row)
	}
	if err == nil && t.messages == nil {
		if t.prompt, err = tokens(row, promptKeys); err == nil && t.prompt == 0 {
			err = fmt.Errorf("the row has no prompt (its fields: %s); fill it in, or name its field with --column", row.Names())
		}
	}
	for _, names := range [][2]string{{"tools", "tools"}, {"toolchoice", "tool_choice"}} {
		if f, ok := row.Get(names[0]); ok {
			t.setField(names[1], f.JSON())
			e.needsChat = true
		}
	}
	e.turns = append(e.turns, t)
	return err
}

func (t *entryTurn) setField(name string, value any) {
	if t.fields == nil {
		t.fields = map[string]any{}
	}
	t.fields[name] = value
}

// tokens returns 0 if the row gives no length. A length of 0 becomes 1, the least that can be asked for.
func tokens(row rows.Row, keys []string) (int, error) {
	f, ok := row.Get(keys...)
	if !ok {
		return 0, nil
	}
	n, err := f.Count()
	if n > maxLength {
		return 0, fmt.Errorf("%s %d is over the limit of 10 million tokens; correct it", f.Name, n)
	}
	return max(n, 1), err
}

func (l layout) promptFields(row rows.Row) (found []rows.Field, err error) {
	if l.column != "" {
		if f, ok := row.Get(l.column); ok {
			found = append(found, f)
		}
		return found, nil
	}
	// An empty prompt is a fault, even if another column has text.
	if slices.ContainsFunc(row, func(f rows.Field) bool { return f.Key == rows.Line }) {
		return layout{column: rows.Line}.promptFields(row)
	}
	for _, key := range slices.Concat(taskKeys, textKeys) {
		f, ok := row.Get(key)
		if ok && len(found) > 0 && !slices.Contains(taskKeys, key) {
			return nil, fmt.Errorf("either %q or %q could be the prompt; choose with --column", found[0].Name, f.Name)
		} else if ok {
			found = append(found, f)
		}
	}
	return found, nil
}

func (l layout) userMessage(e *entry, row rows.Row) ([]client.Message, error) {
	fields, err := l.promptFields(row)
	if err != nil {
		return nil, err
	}
	var parts []string
	for _, f := range fields {
		texts, err := strs(f)
		if err != nil {
			return nil, err
		}
		parts = append(parts, texts...)
	}
	m := user(strings.Join(parts, "\n\n"))
	if role, ok := row.Get("role"); ok && roles[rows.Key(role.String())] != "" {
		m.Role = roles[rows.Key(role.String())]
	}
	media, err := l.media(row)
	switch {
	case err != nil || len(media) == 0 && strings.TrimSpace(m.Content) == "":
		return nil, err
	case len(media) > 0:
		if m.Content != "" {
			media = append([]any{textPart(m.Content)}, media...)
		}
		m.Whole, e.needsChat = map[string]any{"role": m.Role, "content": media}, true
	}
	return []client.Message{m}, nil
}

// strs reads a string, a list of them, or AIPerf's list of {"contents": [...]}.
func strs(f rows.Field) (texts []string, err error) {
	if text, ok := f.Text(); ok {
		return []string{text}, nil
	}
	items, ok := f.List()
	if !ok {
		return nil, fmt.Errorf("%s is not text; put it in quotes", f.Name)
	}
	for _, item := range items {
		if object, ok := item.Object(); ok {
			if contents, ok := object.Get("contents"); ok {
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

// addBatch reads a line of an OpenAI batch. Its model and its ways of streaming give way to the run's.
func (l layout) addBatch(e *entry, row rows.Row, f rows.Field) error {
	body, ok := f.Object()
	if !ok {
		return l.addTurn(e, row)
	}
	if url, ok := row.Get("url"); ok && !strings.HasSuffix(url.String(), "completions") && !strings.HasSuffix(url.String(), "responses") {
		return errors.New("the row's url is not one that generates text; keep only chat, completions and responses")
	}
	if err := l.addTurn(e, body); err != nil {
		return err
	}
	replaced := slices.Concat([]string{"model", "stream", "streamoptions", "n", "messages", "prompt", "input"}, outputKeys)
	for _, member := range body {
		if !slices.Contains(replaced, member.Key) {
			e.turns[0].setField(member.Name, member.JSON())
		}
	}
	return nil
}
