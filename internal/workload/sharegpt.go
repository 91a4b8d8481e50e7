package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// addShareGPT makes a turn of each human message. The recorded reply is not sent, but sets the length to ask for.
// Recorded tool calls and their results are left out, since the model's own reply takes their place.
func (p parser) addShareGPT(e *entry, f rows.Field, row rows.Row) error {
	items, _ := f.List()
	var system []client.Message
	afterTool := false
	for _, item := range items {
		object, _ := item.Object()
		role, text, isText := shareGPTMessage(object)
		// These are OpenAI's messages, with media.
		if !isText && hasParts(object) && !slices.ContainsFunc(items, isShareGPTMessage) {
			e.turns = nil
			return p.addMessages(e, f, row, wrapping{})
		}
		if role == "" || !isText {
			from, _ := object.Get(speakerKeys...)
			return fmt.Errorf(`a message from %q has no known speaker or no text; `+
				`write each like {"from": "human", "value": "Hello"}, from human, gpt or system`,
				human.Cut(from.String(), 30))
		}
		p.found.noteUnused(object)
		n := len(e.turns)
		if role == toolCall || role == "tool" {
			p.found.sawToolMessage()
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
			e.turns = append(e.turns, entryTurn{messages: append(system, user(text))})
			system, afterTool = nil, false
		case n > 0 && (!afterTool || e.turns[n-1].output == 0): // what follows a result answers another request
			e.turns[n-1].output += tokensIn(text)
		}
	}
	return nil
}

// shareGPTMessage reads a message's speaker and text. A tool's call or result may be any JSON.
func shareGPTMessage(message rows.Row) (role, text string, isText bool) {
	role = speakerOf(message)
	message.Take(speakerKeys...)
	at := slices.IndexFunc(message, func(f rows.Field) bool { return f.Key == "value" || f.Key == "content" })
	if at < 0 {
		at = slices.IndexFunc(message, func(f rows.Field) bool { return slices.Contains(messageTextKeys, f.Key) })
	}
	if at >= 0 {
		message[at].Used = true
		text, isText = message[at].Text()
	}
	calls, _ := message.Get("toolcalls")
	if role == "assistant" && !calls.Blank() && calls.String() != "[]" {
		message.Take("toolcalls")
		return toolCall, text + calls.String(), true
	}
	if !isText && at >= 0 && (role == toolCall || role == "tool") {
		return role, message[at].String(), true
	}
	return role, text, isText
}

func hasParts(message rows.Row) bool {
	content, _ := message.Get("content")
	return content.IsList() && message.Has("role")
}
