package target

import (
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/loadtest/loadtest/internal/base/human"
)

// RedactWords hides the credentials in another program's command: those of NAME=value, --flag=value and --flag value.
// It also returns them, so that they can be kept out of that program's output.
func RedactWords(words []string) (shown, secrets []string) {
	var flag string // the last, while its values follow
	for _, word := range words {
		name, value, attached := strings.Cut(word, "=")
		prefix := name + "="
		if isFlag := strings.HasPrefix(word, "-"); isFlag && !attached {
			flag, shown = word, append(shown, word)
			continue
		} else if isFlag {
			flag = ""
		} else if !attached || secretName(flag) {
			name, value, prefix = flag, word, ""
		}
		// A path or a placeholder only says where the secret is.
		isSecret := secretName(name) && len(value) >= shortestSecret && !strings.ContainsAny(value[:1], "/{")
		if isSecret {
			shown, secrets = append(shown, prefix+Redacted), append(secrets, value)
			continue
		}
		hidden := hideShapes(value)
		if strings.Contains(value, "://") {
			hidden = RedactURL(hidden)
		}
		if hidden != value {
			secrets = append(secrets, value)
		}
		shown = append(shown, prefix+hidden)
	}
	return shown, secrets
}

// redactCommand is for the text of one.
func redactCommand(text string) string {
	words, err := shellquote.Split(text)
	if err != nil {
		return Redacted
	}
	shown, secrets := RedactWords(words)
	if secrets == nil {
		return text
	}
	return human.Command(shown)
}

// ScrubLog hides the secrets, and whatever else has the shape of one, in a line of another program's output.
func ScrubLog(line string, secrets []string) string {
	for _, secret := range secrets {
		line = strings.ReplaceAll(line, secret, Redacted)
	}
	return hideShapes(line)
}
