package formats

import (
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// These members hold text, or what holds it, in the forms of OpenAI, Anthropic and OpenTelemetry.
var (
	textKeys = []string{
		"body", "choices", "message", "content", "text", "parts", "toolcalls", "functioncall", "function", "name",
		"arguments", "input", "output", "result", "response",
	}
	reasoningKeys = []string{"reasoningcontent", "reasoning", "thinking"}
	mediaKeys     = []string{"imageurl", "inputaudio", "audiourl", "videourl", "source", "uri", "fileid", "file"}
)

// MessageOf reads a message, or a whole reply, whatever API it is of.
func MessageOf(role string, v rows.Value) session.Message {
	var text, reasoning strings.Builder
	writeValue(&text, &reasoning, v)
	return session.Message{Role: role, Text: text.String(), Reasoning: reasoning.String()}
}

// MessageIn reads a message that is a row.
func MessageIn(row rows.Row) session.Message {
	var text, reasoning strings.Builder
	writeObject(&text, &reasoning, row)
	role, _ := row.Get("role")
	kind, _ := row.Get("type")
	if kind.String() == "function_call" || kind.String() == "reasoning" { // items of the Responses API
		role.Value = rows.FromJSON([]byte(`"assistant"`))
	}
	return session.Message{Role: role.String(), Text: text.String(), Reasoning: reasoning.String()}
}

func writeValue(text, reasoning *strings.Builder, v rows.Value) {
	if plain, ok := v.Text(); ok {
		text.WriteString(plain)
	} else if object, ok := v.Object(); ok {
		writeObject(text, reasoning, object)
	} else {
		items, _ := v.List()
		for _, item := range items {
			writeValue(text, reasoning, item)
		}
	}
}

func writeObject(text, reasoning *strings.Builder, object rows.Row) {
	kind, _ := object.Get("type")
	if kind.String() == "reasoning" {
		text = reasoning
	}
	if f, ok := object.Get(reasoningKeys...); ok {
		writeValue(reasoning, reasoning, f.Value)
	}
	media, isMedia := object.Get(mediaKeys...)
	if kind.String() == "blob" {
		media, isMedia = object.Get("content")
	}
	if isMedia && !object.Has("role") { // it tells prompts apart, but its bytes are no tokens
		hash := fnv.New32a()
		_, _ = hash.Write(media.JSON())
		text.WriteString(strconv.Itoa(int(hash.Sum32())))
		return
	}
	for _, key := range textKeys {
		f, ok := object.Get(key)
		isData := key == "arguments" || key == "input" || key == "result" || key == "response"
		if ok && isData {
			text.WriteString(f.String())
		} else if ok {
			writeValue(text, reasoning, f.Value)
		}
	}
}
