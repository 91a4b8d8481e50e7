package quality

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// rightAnswer is nil if the request has no known answer, or if the token limit came before the reply got to one.
func rightAnswer(r Reply, all []byte) *bool {
	if r.Answers == nil {
		return nil
	}
	// A code word in the reasoning or in a call shows just as well that the server read this prompt.
	if r.Question && bytes.Contains(bytes.ToUpper(all), []byte(r.Answers[0])) {
		return new(true)
	}
	answer, stillThinking := afterThinking(r.Text)
	reasoned := r.Reasoned || r.Usage.Reasoning != nil && *r.Usage.Reasoning > 0 || r.Shape == nil && !r.Last.IsZero()
	if r.Cut && (stillThinking || reasoned && answer == "") {
		return nil
	}
	for _, call := range r.CallsAsSent() {
		answer += " " + call.Name + " " + string(call.Arguments)
	}
	return new(slices.ContainsFunc(r.Answers, func(expected string) bool { return Matches(answer, expected) }))
}

// afterThinking drops the reasoning of a server that leaves it in the text.
func afterThinking(text string) (answer string, stillThinking bool) {
	if _, answer, ended := strings.Cut(text, "</think>"); ended {
		return answer, false
	}
	return text, strings.Contains(text, "<think>")
}

// word is a number, a character of a script without spaces, or a run of other letters.
var word = regexp.MustCompile(`(?:\B-)?(?:\d{1,3}(?:,\d{3})+\b|\d+)(?:\.\d+)?|` +
	`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|(?:[^\PL\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]\pM*)+`)

// Matches reports whether a reply has the words of an expected answer, in a row.
func Matches(reply, expected string) bool {
	if _, result, isWorked := strings.Cut(expected, "\n#### "); isWorked { // as in GSM8K
		expected = result
	}
	expected = strings.TrimSpace(expected)
	// The letter of a choice keeps its case, or every "a" would be one.
	if len(expected) > 1 || strings.ToUpper(expected) != expected {
		reply, expected = strings.ToLower(reply), strings.ToLower(expected)
	}
	if !word.MatchString(expected) {
		return strings.Contains(reply, expected)
	}
	return strings.Contains(wordsOf(reply), wordsOf(expected))
}

// wordsOf puts a space around each word, and writes each number in one way.
func wordsOf(text string) string {
	words := word.FindAllString(text, -1)
	for i, w := range words {
		if strings.Contains(w, ".") {
			w = strings.TrimSuffix(strings.TrimRight(w, "0"), ".")
		}
		words[i] = strings.ReplaceAll(w, ",", "")
	}
	return " " + strings.Join(words, " ") + " "
}
