package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

var roles = map[string]string{
	"human": "user", "user": "user", "system": "system",
	"gpt": "assistant", "assistant": "assistant", "chatgpt": "assistant",
	"bing": "assistant", "bard": "assistant", "model": "assistant",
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
		if !isMessageRow(message) {
			return nil, false
		}
		messages = append(messages, message)
	}
	return messages, len(messages) > 0
}

// holdsMessages reports a list of messages, or BFCL's list of such lists, some of which may be empty.
func holdsMessages(v rows.Value) bool {
	isMessages := func(v rows.Value) bool {
		_, ok := messageList(v)
		return ok
	}
	items, _ := v.List()
	return isMessages(v) || slices.ContainsFunc(items, isMessages)
}

// tokensIn estimates the tokens of a text.
func tokensIn(text string) int { return (len(text) + bytesPerToken - 1) / bytesPerToken }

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
func (p parser) addMessages(e *entry, f rows.Field, row rows.Row, w wrapping) error {
	items, _ := f.List()
	if len(items) > 0 && items[0].IsList() {
		for _, turn := range items {
			// BFCL marks with an empty turn where its harness would offer another tool.
			if messages, isList := turn.List(); isList && len(messages) == 0 {
				continue
			}
			if err := p.addMessages(e, rows.Field{Name: f.Name, Value: turn}, row, w); err != nil {
				return err
			}
		}
		return nil
	}
	if slices.ContainsFunc(items, isShareGPTMessage) {
		return p.addShareGPT(e, f, row)
	}
	asked, answer := len(items), 0
	continues, _ := row.Get("continuefinalmessage")
	if !w.nested && !strings.EqualFold(continues.String(), "true") {
		asked, answer = cutAnswer(items)
	}
	messages, err := p.wholeMessages(e, f.Name, items[:asked])
	if row.Has(outputKeys...) {
		answer = 0
	}
	e.turns = append(e.turns, entryTurn{messages: messages, output: answer})
	return err
}

// isShareGPTMessage reports a message that OpenAI's API would refuse, for its role or for the name of that field.
func isShareGPTMessage(item rows.Value) bool {
	message, _ := item.Object()
	role, ok := message.Get("role")
	if !ok {
		return speakerOf(message) != ""
	}
	return speakerOf(message) == toolCall || rows.Key(role.String()) == "observation"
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

// wholeMessages passes OpenAI messages through.
func (p parser) wholeMessages(e *entry, name string, items []rows.Value) (messages []client.Message, err error) {
	for _, item := range items {
		object, _ := item.Object()
		if !object.Has("role") {
			messages = nil
			break
		}
		m, err := p.wholeMessage(e, object)
		if err != nil {
			return nil, err
		}
		messages = append(messages, m)
		e.needsChat = e.needsChat || m.Whole != nil
	}
	if messages == nil {
		return nil, fmt.Errorf(`%s is not a list of messages; write it like [{"role": "user", "content": "Hi"}]`, name)
	}
	return messages, nil
}

// wholeMessage keeps as written one that is more than a role and text.
func (p parser) wholeMessage(e *entry, object rows.Row) (m client.Message, err error) {
	role, hasRole := object.Get("role")
	m.Role = strings.ToLower(strings.TrimSpace(role.String()))
	m.Role = cmp.Or(roles[m.Role], m.Role)
	if f := object.Find(messageTextKeys...); f != nil {
		f.Name, f.Key = "content", "content"
	}
	content, _ := object.Get("content") // a blank one is empty text
	text, isText := content.Text()
	m.Content = text
	isOther := func(f rows.Field) bool { return f.Key != "role" && !slices.Contains(messageTextKeys, f.Key) }
	if hasRole && isText && len(object) <= 2 && !slices.ContainsFunc(object, isOther) {
		return m, nil
	}
	m.Whole = map[string]any{}
	for _, member := range object {
		m.Whole[strings.ToLower(member.Name)] = member.JSON()
	}
	if hasRole {
		m.Whole["role"] = m.Role
	}
	if !isText {
		err = p.inlineParts(e, m.Whole, content.Value)
	}
	return m, err
}

func textPart(text string) any { return map[string]any{"type": "text", "text": text} }

var responsesPart = regexp.MustCompile(`"type":"input_(text|image|file)"`)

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
	if json.Unmarshal(data, &parts) != nil || parts == nil {
		m.Whole["content"] = m.Content
		return messages
	}
	first := textPart(text)
	if responsesPart.Match(data) {
		first = map[string]any{"type": "input_text", "text": text}
	}
	m.Whole["content"] = append([]any{first}, parts...)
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
		n += tokensIn(readableText(m))
	}
	return n
}

// readableText is what the model reads of a message: its text, in parts or not, and its tool calls. Media are left out.
func readableText(m client.Message) string {
	if m.Whole == nil {
		return m.Content
	}
	var text strings.Builder
	writeText(&text, m.Whole)
	return text.String()
}

// textMembers hold a message's text, or what holds it, in OpenAI's and Anthropic's forms.
var textMembers = []string{"content", "text", "tool_calls", "function_call", "function", "name", "arguments", "output"}

func writeText(to *strings.Builder, value any) {
	switch v := value.(type) {
	case string:
		to.WriteString(v)
	case json.RawMessage:
		var decoded any
		_ = json.Unmarshal(v, &decoded) // it was read as JSON
		writeText(to, decoded)
	case []any:
		for _, item := range v {
			writeText(to, item)
		}
	case map[string]any:
		for _, member := range textMembers {
			writeText(to, v[member])
		}
		if arguments, ok := v["input"].(map[string]any); ok { // of Anthropic's tool_use
			_ = json.NewEncoder(to).Encode(arguments)
		}
	}
}
