package runner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// chat is the messages of a conversation so far, with the model's own replies.
type chat struct {
	history []client.Message
	// calls are those of the latest reply, which the next turn answers.
	calls []client.ToolCall
	// These are the server's counts of the turn before, and of as much of its reply as went into the history.
	lastPrompt, lastReply int
}

// say adds a turn's messages, and returns them. They answer the calls of the reply before. If there were none,
// the user speaks.
func (c *chat) say(turn workload.Turn) (messages []client.Message) {
	if last := len(c.history) - 1; turn.BringsCall() && last >= 0 && c.history[last].Role == "assistant" {
		c.history, c.calls = c.history[:last], nil
	}
	for i := range c.calls {
		messages = append(messages, client.Message{Role: "tool", Content: turn.ToolResult(i), ResultOf: &c.calls[i]})
	}
	if messages == nil || turn.FromFile {
		messages = append(messages, turn.Messages()...)
	}
	c.history = extend(c.history, messages)
	return messages
}

// hear adds a reply.
func (c *chat) hear(res *client.Result) {
	c.calls = res.ToolCalls
	// A reply may be all reasoning. Servers refuse an empty message.
	if strings.TrimSpace(res.Text) != "" || c.calls != nil {
		c.history = append(c.history, client.Message{Role: "assistant", Content: res.Text, ToolCalls: c.calls})
	}
	c.lastPrompt, c.lastReply = *cmp.Or(res.Usage.Prompt, new(0)), 0
	if res.Usage.Output != nil && !res.Reasoned {
		c.lastReply = *res.Usage.Output
	}
}

// extend adds a turn's messages. After a reply that had no text they are joined to the
// user's last, since some chat templates refuse two messages in a row from one side.
func extend(history, more []client.Message) []client.Message {
	isUsersText := func(m client.Message) bool { return m.Role == "user" && m.Whole == nil }
	last := len(history) - 1
	if last >= 0 && len(more) > 0 && isUsersText(history[last]) && isUsersText(more[0]) {
		history[last].Content += "\n\n" + more[0].Content
		history[last].Images = slices.Concat(history[last].Images, more[0].Images)
		more = more[1:]
	}
	return append(history, more...)
}
