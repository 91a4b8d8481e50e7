package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file tells a server's quotes of a prompt from the words that it shares with one by chance.

// Quoted stands in for a stretch of a prompt or a reply.
const Quoted = "[text]"

// What a message shares with a prompt is no chance if it has
const (
	phraseWords    = 4  // so many words in a row,
	tellingLetters = 12 // or so many letters in a row,
	tellingLine    = 8  // or a whole line of so many letters,
	tellingCode    = 5  // or a word so long with a digit in it.
)

var (
	// A reply that could not be parsed is quoted with its fields, and may be cut short anywhere.
	textField = regexp.MustCompile(`("(?:content|text|reasoning|reasoning_content|thinking|response|` +
		`generated_text|arguments|delta)"\s*:\s*")(?:[^"\\\n]|\\.)+`)
	number   = regexp.MustCompile(`\b\d+\b`)
	tokenIDs = regexp.MustCompile(`((?:token|input)_ids\W{1,4}\[)[\d, ]+`)

	opening  = regexp.MustCompile("(^|[\"'`“‘«「]|\\.\\.\\.|…|: )$")
	closing  = regexp.MustCompile("^[.?!]?([\"'`”’»」]([^:\\pL]|$)|\\.\\.\\.|…|\\s*$)")
	ellipsis = regexp.MustCompile(`(\.\.\.|…)$`)
)

func hideTextFields(text string) string {
	return tokenIDs.ReplaceAllString(textField.ReplaceAllString(text, "${1}"+Quoted), "${1}"+Quoted)
}

// withoutQuotes searches the prompts only once for each wording. A server that sheds load repeats
// one message thousands of times, and searching long prompts that often would disturb the measuring.
func (g *Gate) withoutQuotes(text string, request []byte) string {
	const mostWordings = 1000
	wording := number.ReplaceAllString(text, "0")
	g.mu.RLock()
	known := g.ownWording[wording]
	g.mu.RUnlock()
	if known {
		return text
	}
	hidden := hideQuotes(text, promptOf(request), &g.recent)
	if hidden == text && request != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.ownWording == nil || len(g.ownWording) == mostWordings {
			g.ownWording = map[string]bool{}
		}
		g.ownWording[wording] = true
	}
	return hidden
}

func hideQuotes(text string, p *prompt, recent *recentPrompts) string {
	words := slices.Collect(wordsIn(text))
	quoted := make([]bool, len(words))
	recent.mark(text, words, quoted)
	for i := 0; i < len(words); {
		run := words[i : i+p.longestRun(words[i:])]
		if len(run) > 0 && p.isQuote(text, run) {
			setAll(quoted[i : i+len(run)])
		}
		i += max(1, len(run)-phraseWords) // another may begin within its last words
	}

	var out strings.Builder
	from := 0
	for i, w := range words {
		if !quoted[i] {
			continue
		}
		if i == 0 || !quoted[i-1] {
			out.WriteString(text[from:w.start] + Quoted)
		}
		from = w.end
	}
	return out.String() + text[from:]
}

// longestRun counts the words, from the first, that stand so in the prompt. The outer two may be parts of words there.
func (p *prompt) longestRun(words []word) (n int) {
	var run []byte
	for rest := p.folded; n < len(words); n++ {
		run = append(run, words[n].folded...)
		at := strings.Index(rest, string(run))
		if at < 0 {
			break
		}
		rest, run = rest[at:], append(run, ' ')
	}
	return n
}

func (p *prompt) isQuote(text string, run []word) bool {
	if len(run) >= phraseWords || letters(run) >= tellingLetters && (len(run) > 1 || !p.isPlain(run[0])) {
		return true
	}
	first := run[0]
	before, after := around(text, run)
	var phrase string
	for _, w := range run {
		phrase += " " + w.folded
	}
	switch {
	case len(run) == 1 && (p.isPlain(first) || letters(run) < shortestSecret):
		return false
	case ellipsis.MatchString(before):
		return true
	case strings.HasPrefix(after, "...") || strings.HasPrefix(after, "…"):
		return strings.Contains(p.folded, phrase)
	case !strings.Contains(p.folded, phrase+" "):
		// It starts or ends within a word of the prompt.
		return len(run) > 1 && (isSetOff(text, run) || p.isQuote(text, run[:len(run)-1]))
	case isSetOff(text, run), strings.Contains(p.folded, "\n"+phrase+" \n"):
		return true
	}
	return p.isNameOrCode(text, first)
}

func around(text string, run []word) (before, after string) {
	const reach = 4 // bytes, which is as far back as the patterns look
	return text[max(0, run[0].start-reach):run[0].start], text[run[len(run)-1].end:]
}

// isSetOff reports whether the message itself marks the words as a quote, or has no others.
func isSetOff(text string, run []word) bool {
	before, after := around(text, run)
	return opening.MatchString(before) && closing.MatchString(after)
}

// isNameOrCode reports whether a word says something even alone.
func (p *prompt) isNameOrCode(text string, w word) bool {
	if strings.ContainsFunc(w.folded, unicode.IsDigit) {
		return len(w.folded) >= tellingCode
	}
	written := text[w.start:w.end]
	initial, _ := utf8.DecodeRuneInString(written)
	earlier := strings.TrimSpace(text[:w.start])
	startsSentence := earlier == "" || strings.HasSuffix(earlier, ".")
	return unicode.IsUpper(initial) && !p.isPlain(w) && len(written) >= shortestSecret && !startsSentence &&
		slices.ContainsFunc(p.texts, func(t string) bool { return strings.Contains(t, written) })
}

func letters(words []word) (n int) {
	for _, w := range words {
		n += len(w.folded)
	}
	return n
}

func setAll(flags []bool) {
	for i := range flags {
		flags[i] = true
	}
}
