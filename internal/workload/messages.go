package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

var roles = map[string]string{
	"human": "user", "user": "user", "system": "system",
	"gpt": "assistant", "assistant": "assistant", "chatgpt": "assistant", "bing": "assistant", "bard": "assistant", "model": "assistant",
}

// toolCall stands for a speaker in ShareGPT that is the model calling a tool.
const toolCall = "function_call"

// moreRoles are known in a list of messages, but not as the role of a lone prompt.
var moreRoles = map[string]string{
	"developer": "developer", "ai": "assistant", "bot": "assistant", "functioncall": toolCall, "toolcall": toolCall,
	"tool": "tool", "observation": "tool", "function": "tool", "functionresponse": "tool", "toolresponse": "tool",
}

var (
	speakerKeys     = []string{"role", "from", "speaker"}
	messageTextKeys = []string{"content", "value", "text", "message"}
)

// speakerOf returns the role of a message, or "" if it has none that is known.
func speakerOf(message rows.Row) string {
	f := message.Find(speakerKeys...)
	if f == nil {
		return ""
	}
	key := rows.Key(f.String())
	if role, ok := roles[key]; ok {
		return role
	}
	return moreRoles[key]
}

// messageList returns the items of a list, if each is a message from a known speaker.
func messageList(v rows.Value) (messages []rows.Row, ok bool) {
	items, _ := v.List()
	for _, item := range items {
		message, _ := item.Object()
		hasBody := slices.ContainsFunc(messageTextKeys, func(key string) bool { return hasKey(message, key) }) || message.Has("toolcalls")
		if speakerOf(message) == "" || !hasBody {
			return nil, false
		}
		messages = append(messages, message)
	}
	return messages, len(messages) > 0
}

// holdsMessages reports a list of messages, or BFCL's list of such lists.
func holdsMessages(v rows.Value) bool {
	items, _ := v.List()
	if len(items) == 0 {
		return false
	}
	_, isNested := messageList(items[0])
	_, isFlat := messageList(v)
	return isFlat || isNested
}

// tokensIn estimates the tokens of a text.
func tokensIn(text string) int {
	const bytesPerToken = 4
	return (len(text) + bytesPerToken - 1) / bytesPerToken
}

// contentText returns the text of a message's content, which may be a list of parts.
func contentText(content rows.Value) string {
	if text, ok := content.Text(); ok {
		return text
	}
	var texts []string
	parts, _ := content.List()
	for _, item := range parts {
		part, _ := item.Object()
		if text, ok := part.Get("text"); ok {
			texts = append(texts, text.String())
		}
	}
	return strings.Join(texts, "\n\n")
}

// addMessages makes one request of a list of messages, or a turn of each list in a list of them.
func (l layout) addMessages(e *entry, f rows.Field, row rows.Row, w wrapping) error {
	items, _ := f.List()
	if len(items) > 0 {
		if _, isNested := items[0].List(); isNested {
			for _, item := range items {
				if err := l.addMessages(e, rows.Field{Name: f.Name, Value: item}, row, w); err != nil {
					return err
				}
			}
			return nil
		}
		if first, _ := items[0].Object(); !first.Has("role") && speakerOf(first) != "" {
			return l.addShareGPT(e, f, row)
		}
	}
	asked, answer := len(items), 0
	if continues, _ := row.Get("continuefinalmessage"); !w.nested && !strings.EqualFold(continues.String(), "true") {
		asked, answer = cutAnswer(items)
	}
	messages, err := l.wholeMessages(e, f.Name, items[:asked])
	if row.Has(outputKeys...) {
		answer = 0
	}
	e.turns = append(e.turns, entryTurn{messages: messages, output: answer})
	return err
}

// cutAnswer finds the recorded answer that ends a row for fine-tuning. It is not sent, but sets the length to ask for.
func cutAnswer(items []rows.Value) (asked, tokens int) {
	for asked = len(items); asked > 0; asked-- {
		message, _ := items[asked-1].Object()
		prefix, _ := message.Get("prefix") // marks the start of an answer, for the model to go on with
		if speakerOf(message) != "assistant" || prefix.String() == "true" {
			return asked, tokens
		}
		content, _ := message.Get(messageTextKeys...)
		calls, _ := message.Get("toolcalls", "functioncall")
		tokens += tokensIn(contentText(content.Value) + calls.String())
	}
	return len(items), 0
}

// wholeMessages passes OpenAI messages through. Those with more than a role and text are kept as written.
func (l layout) wholeMessages(e *entry, name string, items []rows.Value) (messages []client.Message, err error) {
	for _, item := range items {
		object, _ := item.Object()
		role, ok := object.Get("role")
		if !ok {
			messages = nil
			break
		}
		m := client.Message{Role: strings.ToLower(strings.TrimSpace(role.String()))}
		if plain := roles[m.Role]; plain != "" {
			m.Role = plain
		}
		if f := object.Find(messageTextKeys...); f != nil {
			f.Name, f.Key = "content", "content"
		}
		content, _ := object.Get("content")
		var isText bool
		m.Content, isText = content.Text()
		if !isText || len(object) > 2 {
			m.Whole, e.needsChat = map[string]any{}, true
			for _, member := range object {
				m.Whole[strings.ToLower(member.Name)] = member.JSON()
			}
			m.Whole["role"] = m.Role
		}
		if !isText {
			if err := l.inlineParts(m.Whole, content.Value); err != nil {
				return nil, err
			}
		}
		messages = append(messages, m)
	}
	if messages == nil {
		return nil, fmt.Errorf(`%s is not a list of messages; write it like [{"role": "user", "content": "Hello"}]`, name)
	}
	return messages, nil
}

// addShareGPT makes a turn of each human message. The recorded reply is not sent, but sets the length to ask for.
// Recorded tool calls and their results are left out, since the model's own reply takes their place.
func (l layout) addShareGPT(e *entry, f rows.Field, row rows.Row) error {
	items, _ := f.List()
	var system []client.Message
	afterTool := false
	for _, item := range items {
		object, _ := item.Object()
		role, n := speakerOf(object), len(e.turns)
		from, _ := object.Take(speakerKeys...)
		at := slices.IndexFunc(object, func(f rows.Field) bool { return f.Key == "value" || f.Key == "content" })
		if at < 0 {
			at = slices.IndexFunc(object, func(f rows.Field) bool { return slices.Contains(messageTextKeys, f.Key) })
		}
		text, isText := "", false
		if at >= 0 {
			text, isText = object[at].Text()
			object[at].Used = true
		}
		if calls, ok := object.Take("toolcalls"); ok && role == "assistant" {
			role, text = toolCall, text+calls.String()
		} else if !isText && at >= 0 && (role == toolCall || role == "tool") {
			text = object[at].String()
		} else if _, inParts := messageList(f.Value); !isText && inParts && object.Has("role") && at >= 0 && !object[at].Blank() {
			e.turns = nil
			return l.addMessages(e, f, row, wrapping{})
		} else if role == "" || !isText {
			return fmt.Errorf(`a message from %q has no known speaker or no text; write each like {"from": "human", "value": "Hello"}, from human, gpt or system`, human.Cut(from.String(), 30))
		}
		l.found.noteUnused(object)
		if role == toolCall || role == "tool" {
			l.found.sawToolMessage()
		}
		switch {
		case role == "tool":
			afterTool = true
		case strings.TrimSpace(text) == "":
		case role == "system" || role == "developer":
			system = append(system, client.Message{Role: role, Content: text})
		case role == "user" && n > 0 && e.turns[n-1].output == 0: // two in a row
			last := e.turns[n-1].messages
			last[len(last)-1].Content += "\n\n" + text
		case role == "user":
			e.turns, system, afterTool = append(e.turns, entryTurn{messages: append(system, user(text))}), nil, false
		case n > 0 && (!afterTool || e.turns[n-1].output == 0): // what follows a result answers another request
			e.turns[n-1].output += tokensIn(text)
		}
	}
	return nil
}

// addHistory puts a row's earlier exchanges before its prompt. They are pairs of texts, texts in turn, or messages.
func (e *entry) addHistory(row rows.Row) {
	f := row.Find(historyKeys...)
	if f == nil {
		return
	}
	items, isList := f.List()
	var history []client.Message
	for _, item := range items {
		more := exchange(item, len(history))
		if more == nil {
			return
		}
		history = append(history, more...)
	}
	f.Used = isList
	t := &e.turns[0]
	at := 0
	for at < len(t.messages) && t.messages[at].Role == "system" {
		at++
	}
	t.messages = slices.Insert(t.messages, at, history...)
}

// exchange reads one item of a history, which has so many messages before it. It returns nil for what it does not know.
func exchange(item rows.Value, before int) []client.Message {
	pair := func(asked, answered rows.Value) []client.Message {
		question, isText := asked.Text()
		answer, alsoText := answered.Text()
		if !isText || !alsoText {
			return nil
		}
		return []client.Message{user(question), {Role: "assistant", Content: answer}}
	}
	if text, ok := item.Text(); ok {
		return []client.Message{{Role: []string{"user", "assistant"}[before%2], Content: text}}
	}
	if two, _ := item.List(); len(two) == 2 {
		return pair(two[0], two[1])
	}
	object, _ := item.Object()
	content, _ := object.Get(messageTextKeys...)
	text, isText := content.Text()
	if role := speakerOf(object); isText && text != "" && role != "" && role != "tool" && role != toolCall {
		return []client.Message{{Role: role, Content: text}}
	}
	asked, hasQuestion := object.Get("user", "human", "question", "query", "prompt", "input")
	answered, hasAnswer := object.Get("assistant", "bot", "gpt", "ai", "answer", "response", "output")
	if hasQuestion && hasAnswer {
		return pair(asked.Value, answered.Value)
	}
	return nil
}

func textPart(text string) any { return map[string]any{"type": "text", "text": text} }

// prepend puts text at the very start of the first message.
func prepend(messages []client.Message, text string) []client.Message {
	messages = slices.Clone(messages)
	m := &messages[0]
	m.Content = text + "\n" + m.Content
	if m.Whole == nil {
		return messages
	}
	m.Whole = maps.Clone(m.Whole)
	data, _ := json.Marshal(m.Whole["content"]) // it came from JSON
	var parts []any
	if json.Unmarshal(data, &parts) == nil && parts != nil {
		m.Whole["content"] = append([]any{textPart(text)}, parts...)
	} else {
		m.Whole["content"] = m.Content
	}
	return messages
}

// withSystem starts the messages with a system prompt. Some chat templates take only one.
func withSystem(messages []client.Message, text string) []client.Message {
	if len(messages) > 0 && messages[0].Role == "system" {
		return prepend(messages, text)
	}
	return append([]client.Message{{Role: "system", Content: text}}, messages...)
}

// textTokens estimates the tokens in the text of messages.
func textTokens(messages []client.Message) (n int) {
	for _, m := range messages {
		text := m.Content
		if raw, ok := m.Whole["content"].(json.RawMessage); ok && text == "" {
			text = contentText(rows.FromJSON(raw))
		}
		n += tokensIn(text)
	}
	return n
}
