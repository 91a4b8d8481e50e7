package redact

import (
	"html"
	"iter"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file reduces texts to their words, so that a quote is found however it was escaped, spaced or capitalised.

var (
	// A text may have been escaped more than once, on its way through gateways.
	escape = regexp.MustCompile(`\\+(u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[nrtbf"'/])` +
		`|(\\+x[[:xdigit:]]{2})+|(%[[:xdigit:]]{2})+|&#?\w{2,8};`)
	byteEscape = regexp.MustCompile(`\\+x`)
)

// unescape undoes the escapes of JSON, Python, URLs and HTML.
// Those of control codes become spaces, so a line stays one.
func unescape(text string) string {
	if !strings.ContainsAny(text, `\%&`) {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(found string) string {
		code, plain := strings.TrimLeft(found, `\`), " "
		switch code[0] {
		case '"', '\'', '/':
			plain = code
		case '&':
			plain = html.UnescapeString(code)
		case 'u', 'U':
			point, _ := strconv.ParseInt(code[1:], 16, 32) // if it is too large, it is no letter
			plain = string(rune(point))
		case 'x', '%':
			plain, _ = url.PathUnescape(byteEscape.ReplaceAllString(found, "%")) // the pattern has checked it
		}
		return strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, plain)
	})
}

// word is a place in a text, with its letters in lower case.
type word struct {
	start, end int
	folded     string
}

// In these scripts no spaces part the words, so each character counts as one.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

func wordsIn(text string) iter.Seq[word] {
	return func(yield func(word) bool) {
		start := 0
		endAt := func(end int) bool { return start >= end || yield(word{start, end, strings.ToLower(text[start:end])}) }
		for i, r := range text {
			alone := r >= utf8.RuneSelf && unicode.In(r, unspacedScripts...)
			if !alone && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || unicode.IsMark(r)) {
				continue
			}
			if !endAt(i) {
				return
			}
			_, size := utf8.DecodeRuneInString(text[i:])
			start = i
			if alone && !endAt(i+size) {
				return
			}
			start = i + size
		}
		endAt(len(text))
	}
}
