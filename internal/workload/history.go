package workload

import (
	"slices"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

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
	two, _ := item.List()
	if len(two) == 2 {
		return pair(two[0], two[1])
	}
	object, _ := item.Object()
	content, _ := object.Get(messageTextKeys...)
	text, isText := content.Text()
	role := speakerOf(object)
	if isText && text != "" && role != "" && role != "tool" && role != toolCall {
		return []client.Message{{Role: role, Content: text}}
	}
	asked, hasQuestion := object.Get("user", "human", "question", "query", "prompt", "input")
	answered, hasAnswer := object.Get("assistant", "bot", "gpt", "ai", "answer", "response", "output")
	if hasQuestion && hasAnswer {
		return pair(asked.Value, answered.Value)
	}
	return nil
}
