package redact

import (
	"encoding/json"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// This file keeps what a server could quote: the request that it answers, and those that it was lately sent.

// prompt is the text of one request.
type prompt struct {
	texts []string
	// folded has the words of the texts, each between spaces.
	folded string
	// plain are the words that a server may well use by itself: those of the API, and the request's field names.
	plain map[string]bool
}

// promptFields are those at the top of a request whose text is no setting.
var promptFields = []string{"prompt", "suffix", "input", "inputs", "query", "system", "instructions"}

func textsOf(body []byte) *prompt {
	p := &prompt{plain: map[string]bool{}}
	var fields map[string]any
	_ = json.Unmarshal(body, &fields) // without one, there is no text
	for name, value := range fields {
		_, isText := value.(string)
		if !isText || slices.Contains(promptFields, name) {
			p.collect(value)
		}
		p.plain[name] = true
	}
	return p
}

func (p *prompt) collect(v any) {
	switch v := v.(type) {
	case string:
		p.texts = append(p.texts, v)
	case []any:
		for _, item := range v {
			p.collect(item)
		}
	case map[string]any:
		isTool := v["parameters"] != nil || v["input_schema"] != nil
		for name, child := range v {
			p.plain[name] = true
			if text, isText := child.(string); isText &&
				(name == "role" || name == "type" || name == "name" && isTool) {
				p.plain[text] = true
			} else {
				p.collect(child)
			}
		}
	}
}

func promptOf(body []byte) *prompt {
	p := textsOf(body)
	var folded strings.Builder
	for _, text := range p.texts {
		folded.WriteString("\n ")
		for w := range wordsIn(unescape(text)) {
			folded.WriteString(w.folded)
			folded.WriteByte(' ')
		}
	}
	p.folded = folded.String() + "\n"
	return p
}

func (p *prompt) isPlain(w word) bool { return p.plain[w.folded] || statusWords()[w.folded] }

var statusWords = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for status := http.StatusBadRequest; status <= http.StatusNetworkAuthenticationRequired; status++ {
		for w := range wordsIn(http.StatusText(status)) {
			words[w.folded] = true
		}
	}
	return words
})

const (
	// So many bytes of the latest requests are kept. They are read only if a server says something.
	recentBytes = 8 << 20
	// The table of phrases takes 16 MB. A new phrase replaces an old one in its place.
	phrasePlaces = 1 << 22
)

// recentPrompts knows the phrases of the latest requests, which a log or another request's error may quote.
type recentPrompts struct {
	unreadMu    sync.Mutex
	unread      [][]byte
	unreadBytes int

	mu      sync.Mutex
	phrases []uint32
}

// Sent tells the gate of a request's body, which must not change. It costs next to nothing.
func (g *Gate) Sent(body []byte) {
	r := &g.recent
	r.unreadMu.Lock()
	defer r.unreadMu.Unlock()
	for len(r.unread) > 0 && r.unreadBytes+len(body) > recentBytes {
		r.unreadBytes -= len(r.unread[0])
		r.unread[0], r.unread = nil, r.unread[1:]
	}
	r.unread, r.unreadBytes = append(r.unread, body), r.unreadBytes+len(body)
}

var phraseSeed = maphash.MakeSeed()

func (r *recentPrompts) placeOf(phrase []word) (place *uint32, mark uint32) {
	var sum uint64
	for _, w := range phrase {
		sum = maphash.Comparable(phraseSeed, sum) ^ maphash.String(phraseSeed, w.folded)
	}
	return &r.phrases[sum%phrasePlaces], uint32(sum>>32) | 1
}

// read notes every phrase of the unread requests, and every line that is shorter than one.
func (r *recentPrompts) read() {
	r.unreadMu.Lock()
	bodies := r.unread
	r.unread, r.unreadBytes = nil, 0
	r.unreadMu.Unlock()
	if r.phrases == nil && bodies != nil {
		r.phrases = make([]uint32, phrasePlaces)
	}
	note := func(phrase []word) {
		if letters(phrase) >= shortestSecret {
			place, mark := r.placeOf(phrase)
			*place = mark
		}
	}
	for _, body := range bodies {
		for _, text := range textsOf(body).texts {
			var all []word
			for line := range strings.Lines(text) {
				from := len(all)
				all = slices.AppendSeq(all, wordsIn(unescape(line)))
				if len(all)-from < phraseWords {
					note(all[from:])
				}
			}
			for ; len(all) >= phraseWords; all = all[1:] {
				note(all[:phraseWords])
			}
		}
	}
}

// mark sets quoted for the words that are part of a known phrase.
func (r *recentPrompts) mark(text string, words []word, quoted []bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read()
	if r.phrases == nil {
		return
	}
	for i := range words {
		for end := i + 1; end <= min(i+phraseWords, len(words)); end++ {
			phrase := words[i:end]
			place, mark := r.placeOf(phrase)
			if *place != mark {
				continue
			} else if len(phrase) == phraseWords || letters(phrase) >= tellingLine || isSetOff(text, phrase) {
				setAll(quoted[i:end])
			}
		}
	}
}
