package workload

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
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

// wholeMessages passes OpenAI messages through. Those with more than a role and text are kept as written.
func (e *entry) wholeMessages(f rows.Field) (messages []client.Message, err error) {
	items, _ := f.List()
	for _, item := range items {
		object, _ := item.Object()
		role, ok := object.Get("role")
		if !ok {
			messages = nil
			break
		}
		m := client.Message{Role: strings.ToLower(strings.TrimSpace(role.String()))}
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
		messages = append(messages, m)
	}
	if messages == nil {
		return nil, fmt.Errorf(`%s is not a list of messages; write it like [{"role": "user", "content": "Hello"}]`, f.Name)
	}
	return messages, nil
}

// addShareGPT makes a turn of each human message. The recorded reply is not sent, but sets the length to ask for.
func (e *entry) addShareGPT(f rows.Field) error {
	const charactersPerToken = 4
	items, _ := f.List()
	var system []client.Message
	for _, item := range items {
		object, _ := item.Object()
		from, _ := object.Get("from", "role")
		var text string
		at := slices.IndexFunc(object, func(f rows.Field) bool { return f.Key == "value" || f.Key == "content" })
		isText := at >= 0
		if isText {
			text, isText = object[at].Text()
		}
		role, n := roles[rows.Key(from.String())], len(e.turns)
		switch {
		case role == "" || !isText:
			return fmt.Errorf(`a message from %q has no known speaker or no text; write each like {"from": "human", "value": "Hello"}, from human, gpt or system`, human.Cut(from.String(), 30))
		case strings.TrimSpace(text) == "":
		case role == "system":
			system = append(system, client.Message{Role: role, Content: text})
		case role == "assistant" && n > 0:
			e.turns[n-1].output += (len(text) + charactersPerToken - 1) / charactersPerToken
		case role == "user" && n > 0 && e.turns[n-1].output == 0: // two in a row
			last := e.turns[n-1].messages
			last[len(last)-1].Content += "\n\n" + text
		case role == "user":
			e.turns, system = append(e.turns, entryTurn{messages: append(system, user(text))}), nil
		}
	}
	return nil
}

func textPart(text string) any { return map[string]any{"type": "text", "text": text} }

// media turns AIPerf's images and audio into parts of a message.
func (l layout) media(row rows.Row) (parts []any, err error) {
	for _, keys := range [][]string{{"image", "images"}, {"audio", "audios"}} {
		kind := keys[0]
		f, ok := row.Get(keys...)
		if !ok {
			continue
		}
		sources, err := strs(f)
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			url, err := l.inline(kind, source)
			if err != nil {
				return nil, fmt.Errorf("the %s %q %w; give a URL, or a path from the data set's folder", kind, human.Cut(source, 60), err)
			}
			part := map[string]any{"type": kind + "_url", kind + "_url": map[string]any{"url": url}}
			if format, data, ok := strings.Cut(strings.TrimPrefix(url, "data:audio/"), ";base64,"); ok && kind == "audio" {
				format = strings.NewReplacer("wave", "wav", "mpeg", "mp3").Replace(format)
				part = map[string]any{"type": "input_audio", "input_audio": map[string]any{"format": format, "data": data}}
			}
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// inline turns a path into a data URL. It sends only real media, whatever a data set names.
func (l layout) inline(kind, source string) (string, error) {
	if strings.Contains(source[:min(len(source), 10)], "://") || strings.HasPrefix(source, "data:") {
		return source, nil
	}
	if !filepath.IsAbs(source) {
		source = filepath.Join(l.dir, source)
	}
	if info, err := os.Stat(source); err != nil || !info.Mode().IsRegular() || info.Size() > 32<<20 {
		return "", errors.New("is not a file of at most 32 MB")
	}
	data, err := os.ReadFile(source)
	mime := http.DetectContentType(data)
	if err != nil || !strings.HasPrefix(mime, kind+"/") {
		return "", errors.New("is not in a known format")
	}
	return "data:" + mime + ";base64," + base64.StdEncoding.EncodeToString(data), nil
}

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
