package human

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	shellWord = regexp.MustCompile(`(?s)('[^']*'|\\.|[^ '])+`)
)

// Shell quotes a word for a POSIX shell.
func Shell(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// ShellWords splits a command whose words [Shell] quoted. They keep their quotes.
func ShellWords(command string) []string { return shellWord.FindAllString(command, -1) }

// PrintableCommand writes line breaks and other control codes as escapes, so that a command is
// one harmless line and still means the same. Shell leaves such codes only inside single quotes.
func PrintableCommand(command string) string {
	var out strings.Builder
	for _, r := range command {
		if !unicode.IsControl(r) && !unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteRune(r)
			continue
		}
		out.WriteString(`'$'`)
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&out, `\x%02x`, b)
		}
		out.WriteString(`''`)
	}
	return out.String()
}

// Command joins words into a line for a POSIX shell.
func Command(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Shell(word)
	}
	return strings.Join(quoted, " ")
}
