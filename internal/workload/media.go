package workload

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// The limits of the media files that a row names.
const (
	maxMediaFile = 32 << 20
	maxRowMedia  = 256 << 20
)

// medium is an image, a sound or a video, as a part of a message.
type medium struct {
	kind  string
	part  any
	bytes int
}

var mediaKinds = []struct {
	kind, role string
	keys       []string
}{{"image", "images", imageKeys}, {"audio", "audio", audioKeys}, {"video", "video", videoKeys}}

// media reads what a row has beside its text. A video is sent only by its URL, and is otherwise left unused.
func (l layout) media(row rows.Row) (media []medium, err error) {
	size := 0
	for _, m := range mediaKinds {
		f := row.Find(m.keys...)
		if f == nil {
			continue
		}
		sources, ok := mediaSources(f.Value)
		if !ok || m.kind == "video" && slices.ContainsFunc(sources, func(s string) bool { return !isURL(s) }) {
			continue
		}
		f.Used = true
		for _, source := range sources {
			url, err := l.inline(m.kind, source)
			if err != nil {
				return nil, fmt.Errorf("%w, or send the rows without it with --map %s=", err, m.role)
			}
			if size += len(url); size > maxRowMedia {
				return nil, fmt.Errorf("the row's media are over the limit of %d MB together; name fewer or smaller files", maxRowMedia>>20)
			}
			media = append(media, medium{m.kind, mediaPart(m.kind, url), len(url)})
		}
	}
	return media, nil
}

// mediaSources reads a path or a URL, an object with one, Hugging Face's {"bytes": ..., "path": ...}, or a list of these.
func mediaSources(v rows.Value) (sources []string, ok bool) {
	if items, isList := v.List(); isList {
		for _, item := range items {
			more, ok := mediaSources(item)
			if !ok {
				return nil, false
			}
			sources = append(sources, more...)
		}
		return sources, true
	}
	object, isObject := v.Object()
	if f, ok := object.Get("bytes"); ok {
		if isURL(f.String()) {
			return []string{f.String()}, true
		}
		data, err := base64.StdEncoding.DecodeString(f.String())
		return []string{"data:" + http.DetectContentType(data) + ";base64," + f.String()}, err == nil
	}
	if f, ok := object.Get("contents", "url", "src", "path"); ok {
		return mediaSources(f.Value)
	}
	if v.Blank() {
		return nil, true
	}
	text, isText := v.Text()
	return []string{text}, isText && !isObject
}

func isURL(source string) bool {
	return strings.Contains(source[:min(len(source), 10)], "://") || strings.HasPrefix(source, "data:")
}

func mediaPart(kind, url string) any {
	if format, data, ok := strings.Cut(strings.TrimPrefix(url, "data:audio/"), ";base64,"); ok && kind == "audio" {
		format = strings.NewReplacer("wave", "wav", "mpeg", "mp3").Replace(format)
		return map[string]any{"type": "input_audio", "input_audio": map[string]any{"format": format, "data": data}}
	}
	return map[string]any{"type": kind + "_url", kind + "_url": map[string]any{"url": url}}
}

// inline turns a path into a data URL. It sends only real media, whatever a data set names.
func (l layout) inline(kind, source string) (string, error) {
	if isURL(source) {
		return source, nil
	}
	data, err := l.readMedia(source)
	mime := http.DetectContentType(data)
	if err == nil && !strings.HasPrefix(mime, kind+"/") {
		err = errors.New("is not in a known format")
	}
	if err != nil {
		return "", fmt.Errorf("the %s %q %w; give a URL or a path under the data set's folder, name another folder "+
			"with --media-dir",
			kind, human.Cut(source, 60), err)
	}
	l.found.readMedia(len(data))
	return "data:" + mime + ";base64," + base64.StdEncoding.EncodeToString(data), nil
}

// readMedia reads only under the data set's folder or --media-dir, since a data set may be a stranger's.
func (l layout) readMedia(source string) ([]byte, error) {
	folders := []string{l.dir}
	if l.MediaDir != "" {
		folders = append(folders, l.MediaDir)
	}
	problem := errors.New("is not a file")
	for _, from := range folders {
		path := source
		if !filepath.IsAbs(path) {
			path = filepath.Join(from, path)
		}
		path, err := realPath(path)
		if err != nil {
			continue
		} else if slices.ContainsFunc(folders, func(folder string) bool { return isUnder(folder, path) }) {
			return readMediaFile(path)
		}
		problem = errors.New("lies outside the data set's folder")
	}
	return nil, problem
}

// realPath is absolute, and has no symbolic link in it.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		// filepath.Abs would count ".." from the working folder's name, which may be a link.
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

func isUnder(folder, resolved string) bool {
	folder, err := realPath(folder)
	if err != nil {
		return false
	}
	within, err := filepath.Rel(folder, resolved)
	return err == nil && filepath.IsLocal(within)
}

func readMediaFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("is not a file")
	} else if info.Size() > maxMediaFile {
		return nil, fmt.Errorf("is over the limit of %d MB", maxMediaFile>>20)
	}
	data, err := disk.ReadFile(path)
	if err != nil {
		return nil, errors.New("cannot be read")
	}
	return data, nil
}

// inlineParts rewrites the parts of a message that are like Hugging Face's {"type": "image", "image": "cat.png"}.
func (l layout) inlineParts(whole map[string]any, content rows.Value) error {
	items, _ := content.List()
	parts, changed := make([]any, len(items)), false
	for i, item := range items {
		parts[i] = item.JSON()
		part, _ := item.Object()
		kind, _ := part.Get("type")
		f, _ := part.Get("image", "url", "path")
		if sources, ok := mediaSources(f.Value); ok && len(sources) == 1 && kind.String() == "image" {
			url, err := l.inline("image", sources[0])
			if err != nil {
				return err
			}
			parts[i], changed = mediaPart("image", url), true
		}
	}
	if changed {
		data, err := json.Marshal(parts)
		whole["content"] = json.RawMessage(data)
		return err
	}
	return nil
}

var mediaMark = regexp.MustCompile(`<(image|audio|video)>`)

// placer hands out a row's media in order, each kind to its own marks.
type placer struct{ media []medium }

func (p *placer) take(kind string) (part any, ok bool) {
	i := slices.IndexFunc(p.media, func(m medium) bool { return m.kind == kind })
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
		if part, ok := p.take(text[at[2]:at[3]]); ok {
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
		} else if medium, ok := p.take(kind.String()); ok {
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
