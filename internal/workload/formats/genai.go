package formats

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// This file reads a span's attributes: those of the GenAI conventions, their older names, and OpenInference's.

var (
	inputKeys       = []string{"genaiinputmessages", "genaiprompt"}
	replyKeys       = []string{"genaioutputmessages", "genaioutputtext", "genaicompletion"}
	inputTokenKeys  = []string{"genaiusageinputtokens", "genaiusageprompttokens", "llmtokencountprompt"}
	outputTokenKeys = []string{"genaiusageoutputtokens", "genaiusagecompletiontokens", "llmtokencountcompletion"}
	cachedTokenKeys = []string{
		"genaiusagecachereadinputtokens", "genaiusagecachedtokens", "llmtokencountpromptdetailscacheread",
	}

	modelOperation = regexp.MustCompile(`^(?i)(chat|text_completion|generate_content|completion|llm$)`)
	otherOperation = regexp.MustCompile(`(?i)^(invoke_|create_agent|execute_tool|retriev)|embed|rerank`)
	// numbered is a part of a message that is spread over attributes, such as gen_ai.prompt.0.role.
	numbered = regexp.MustCompile(`^(?:gen_ai\.(prompt|completion)|llm\.(input|output)_messages)\.(\d+)\.(.+)`)
)

// attributesOf reads a plain object, or OTLP's list of keys and typed values.
func attributesOf(span rows.Row) rows.Row {
	f, _ := span.Get("attributes")
	if object, ok := f.Object(); ok {
		return object
	}
	return pairs(f.Value)
}

func pairs(list rows.Value) (row rows.Row) {
	items, _ := list.List()
	for _, item := range items {
		pair, _ := item.Object()
		key, _ := pair.Get("key")
		value, _ := pair.Get("value")
		row = append(row, rows.Field{Name: key.String(), Key: rows.Key(key.String()), Value: untyped(value.Value)})
	}
	return row
}

func untyped(typed rows.Value) rows.Value {
	object, _ := typed.Object()
	if len(object) == 0 {
		return rows.FromJSON([]byte("null"))
	} else if object[0].Key != "arrayvalue" && object[0].Key != "kvlistvalue" {
		return object[0].Value
	}
	inner, _ := object[0].Object()
	values, _ := inner.Get("values")
	var plain any
	if object[0].Key == "kvlistvalue" {
		members := map[string]json.RawMessage{}
		for _, member := range pairs(values.Value) {
			members[member.Name] = member.JSON()
		}
		plain = members
	} else {
		var list []json.RawMessage
		items, _ := values.List()
		for _, item := range items {
			list = append(list, untyped(item).JSON())
		}
		plain = list
	}
	data, _ := json.Marshal(plain) // it came from JSON
	return rows.FromJSON(data)
}

// isModelCall passes over the spans of agents and tools, which may have the sum of their calls' tokens.
func isModelCall(name string, f *fields) bool {
	if operation := f.text("genaioperationname", "llmrequesttype", "openinferencespankind"); operation != "" {
		return modelOperation.MatchString(operation)
	}
	return !otherOperation.MatchString(name) && (f.Has(inputKeys...) || f.Has(inputTokenKeys...))
}

// readCall reports false if the attributes have neither a prompt nor both lengths, or the reply was empty.
func readCall(c *session.Call, f *fields) bool {
	c.Session = f.text("sessionid", "genaiconversationid")
	if i := slices.IndexFunc(f.Row, isSessionID); c.Session == "" && i >= 0 {
		c.Session = f.text(f.Row[i].Key)
	}
	c.Agent = f.text("agent", "genaiagentid", "genaiagentname")
	c.Prompt, c.Output = f.tokens(inputTokenKeys...), f.tokens(outputTokenKeys...)
	c.Cached = f.tokens(cachedTokenKeys...)
	if written := f.tokens("genaiusagecachecreationinputtokens"); c.Prompt > 0 && c.Prompt < c.Cached+written {
		c.Prompt += c.Cached + written // Anthropic counts them apart
	}

	messages, replies := numberedMessages(f.Row)
	input, _ := f.Take(inputKeys...)
	items, isList := input.List()
	for _, item := range items {
		message, _ := item.Object()
		messages = append(messages, MessageIn(message))
	}
	// A list that an exporter's limit cut short is not the prompt's text, unless nothing else tells its length.
	if !isList && !input.Blank() && (c.Prompt == 0 || !strings.HasPrefix(input.String(), "[")) {
		messages = append(messages, session.Message{Role: "user", Text: input.String()})
	}
	if len(messages) > 0 {
		if system, ok := f.Take("genaisysteminstructions"); ok {
			messages = slices.Insert(messages, 0, MessageOf("system", system.Unquoted()))
		}
		if tools, ok := f.Take("genaitooldefinitions"); ok {
			messages = slices.Insert(messages, 0, session.Message{Role: "tools", Text: tools.String()})
		}
		c.SetPrompt(messages)
	}

	if reply, ok := f.Take(replyKeys...); ok && reply.Key == "genaioutputtext" {
		replies = []session.Message{{Text: reply.String()}}
	} else if ok {
		replies = []session.Message{MessageOf("", reply.Unquoted())}
	}
	if len(replies) > 0 {
		c.SetReply(replies[0])
	}
	if !f.Has(outputTokenKeys...) && len(replies) > 0 {
		c.Output = replies[0].Tokens()
	} else if !f.Has(outputTokenKeys...) {
		c.Output = f.tokens("genairequestmaxtokens")
	}
	if len(messages) > 0 { // as with a row of text, the run's own length of reply will do
		return c.Output > 0 || !f.Has(outputTokenKeys...)
	}
	return c.Output > 0 && c.Prompt > 0
}

func isSessionID(f rows.Field) bool { return strings.HasSuffix(f.Name, ".session.id") }

func numberedMessages(attributes rows.Row) (prompt, replies []session.Message) {
	asked, answered := map[int]session.Message{}, map[int]session.Message{}
	for i, f := range attributes {
		match := numbered.FindStringSubmatch(f.Name)
		if match == nil {
			continue
		}
		list := asked
		if side := cmp.Or(match[1], match[2]); side == "completion" || side == "output" {
			list = answered
		}
		n, _ := strconv.Atoi(match[3])
		m := list[n]
		switch last := match[4][strings.LastIndex(match[4], ".")+1:]; last {
		case "role":
			m.Role = f.String()
		case "content", "text", "name", "arguments":
			m.Text += f.String()
		}
		list[n], attributes[i].Used = m, true
	}
	inOrder := func(list map[int]session.Message) (messages []session.Message) {
		for _, n := range slices.Sorted(maps.Keys(list)) {
			messages = append(messages, list[n])
		}
		return messages
	}
	return inOrder(asked), inOrder(answered)
}
