package record

import (
	"cmp"
	"hash/maphash"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// promptOf lists what the model reads of a request's body, on any API.
func promptOf(body map[string]gjson.Result) (messages []session.Message) {
	if tools := body["tools"]; tools.IsArray() {
		messages = append(messages, session.Message{Role: "tools", Text: tools.Raw})
	}
	for _, name := range []string{"system", "instructions"} {
		if body[name].Type != gjson.Null {
			messages = append(messages, messageOf("system", body[name]))
		}
	}
	for _, name := range []string{"messages", "input", "prompt", "query", "documents", "texts"} {
		items := body[name].Array()
		if len(items) > 0 && items[0].Type == gjson.Number {
			return append(messages, session.Message{Role: "user", Text: body[name].Raw})
		}
		for _, item := range items {
			messages = append(messages, messageOf("user", item))
		}
	}
	return messages
}

var seed = maphash.MakeSeed()

func messageOf(role string, item gjson.Result) session.Message {
	var text, reasoning strings.Builder
	var add func(to *strings.Builder, v gjson.Result)
	add = func(to *strings.Builder, v gjson.Result) {
		if !v.IsObject() {
			for _, part := range v.Array() {
				if part.Type == gjson.JSON {
					add(to, part)
				} else {
					to.WriteString(part.String())
				}
			}
			return
		}
		fields := v.Map()
		role = cmp.Or(fields["role"].Str, role)
		switch fields["type"].Str {
		case "reasoning":
			role, to = "assistant", &reasoning
		case "function_call", "custom_tool_call":
			role = "assistant"
		}
		add(&reasoning, gjson.Parse(cmp.Or(fields["reasoning_content"].Raw, fields["reasoning"].Raw, fields["thinking"].Raw)))
		for _, name := range []string{"content", "text", "summary", "output", "tool_calls", "function"} {
			add(to, fields[name])
		}
		if arguments := fields["arguments"].String() + fields["input"].String(); arguments != "" {
			to.WriteString(fields["name"].Str + arguments)
		}
		for _, name := range []string{"image_url", "images", "source", "input_audio", "audio_url", "video_url", "file"} {
			if raw := fields[name].Raw; raw != "" {
				to.WriteString(strconv.FormatUint(maphash.String(seed, raw), 36))
			}
		}
	}
	add(&text, item)
	return session.Message{Role: role, Text: text.String(), Reasoning: reasoning.String()}
}

func replyOf(reply client.Overheard) session.Message {
	m := session.Message{Role: "assistant", Text: reply.Text, Reasoning: reply.Reasoning}
	for _, call := range reply.ToolCalls {
		m.Text += call.Name + string(call.Arguments)
	}
	return m
}
