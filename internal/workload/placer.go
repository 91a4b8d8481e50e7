package workload

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file puts a row's media into its messages.

var mediaMark = regexp.MustCompile(`<(image|audio|video)[ _]?(\d*)>`)

// placer hands out a row's media in order, each kind to its own marks.
type placer struct{ media []medium }

// take hands out each medium once. A mark such as <image 2> asks for one by its number.
func (p *placer) take(kind, number string) (part any, ok bool) {
	i := slices.IndexFunc(p.media, func(m medium) bool {
		return m.kind == kind && (number == "" || number == strconv.Itoa(m.number))
	})
	if i < 0 {
		return nil, false
	}
	part = p.media[i].part
	p.media = slices.Delete(p.media, i, i+1)
	return part, true
}

// split cuts a text at each mark that there is a medium for. Other marks stay text.
func (p *placer) split(text string) (parts []any) {
	from := 0
	addText := func(to int) {
		if strings.TrimSpace(text[from:to]) != "" {
			parts = append(parts, textPart(text[from:to]))
		}
	}
	for _, at := range mediaMark.FindAllStringSubmatchIndex(text, -1) {
		if part, ok := p.take(text[at[2]:at[3]], text[at[4]:at[5]]); ok {
			addText(at[0])
			parts, from = append(parts, part), at[1]
		}
	}
	addText(len(text))
	return parts
}

// partsOf returns a message's content with the media in place of marks, and of empty parts like {"type": "image"}.
func (p *placer) partsOf(m client.Message) (parts []any) {
	raw, _ := m.Whole["content"].(json.RawMessage)
	if len(raw) == 0 || raw[0] != '[' {
		return p.split(m.Content)
	}
	items, _ := rows.FromJSON(raw).List()
	for _, item := range items {
		part, _ := item.Object()
		kind, _ := part.Get("type")
		if text, ok := part.Get("text"); ok && mediaMark.MatchString(text.String()) {
			parts = append(parts, p.split(text.String())...)
		} else if medium, ok := p.take(kind.String(), ""); ok {
			parts = append(parts, medium)
		} else {
			parts = append(parts, item.JSON())
		}
	}
	return parts
}

// attach puts media where the user's messages mark them, and any others at the end of the first of those.
func (e *entry) attach(turns []entryTurn, media []medium) error {
	if len(media) == 0 {
		return nil
	}
	setContent := func(m *client.Message, parts []any) {
		if m.Whole == nil {
			m.Whole = map[string]any{"role": m.Role}
		}
		m.Whole["content"] = parts
	}
	for _, m := range media {
		e.mediaBytes += m.bytes
	}
	p := placer{media}
	var first *client.Message
	var firstParts []any
	for _, t := range turns {
		for i := range t.messages {
			m := &t.messages[i]
			if m.Role != "user" && len(t.messages) > 1 {
				continue
			}
			before := len(p.media)
			parts := p.partsOf(*m)
			if first == nil {
				first, firstParts = m, parts
			}
			if len(p.media) < before {
				setContent(m, parts)
				e.detailed = true
			}
		}
	}
	if first == nil {
		return errors.New("the row has media, but no message from the user to carry them; add one")
	}
	if len(p.media) > 0 {
		for _, m := range p.media {
			firstParts = append(firstParts, m.part)
		}
		setContent(first, firstParts)
	}
	e.needsChat = true
	return nil
}
