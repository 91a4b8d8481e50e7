package target

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/loadtest/loadtest/internal/base/human"
)

// Redacted stands in for a secret.
const Redacted = "REDACTED"

// A value shorter than this is no secret, and hiding it would garble every message.
const shortestSecret = 4

var (
	userInfo   = regexp.MustCompile(`^([a-zA-Z]+://)?[^?]*[^/]@`)
	queryValue = regexp.MustCompile(`([?&])([^=&]*=)?[^&]*`)
)

// RedactFlag hides the secrets in the value of a flag, which is named without its dashes.
func RedactFlag(name, value string) string {
	switch name {
	case "url", "vs", "metrics-url":
		return RedactURL(value)
	case "header":
		return redactHeader(value)
	case "urls":
		urls := strings.Split(value, ",")
		for i := range urls {
			urls[i] = RedactURL(urls[i])
		}
		return strings.Join(urls, ",")
	case "extra-body":
		if strings.HasPrefix(value, "@") { // the name of a file
			return value
		}
		return RedactJSON(value)
	case "launch":
		return redactCommand(value)
	case "vary":
		varied, values, _ := strings.Cut(value, "=")
		if secretName(varied) {
			return RedactNote(value)
		} else if varied == "url" {
			varied = "urls"
		}
		return value[:len(value)-len(values)] + hideShapes(RedactFlag(varied, values))
	case "note":
		return RedactNote(value)
	}
	return value
}

// RedactURL hides the user, the password and the query's values. It works on
// text, so that it also covers a URL that does not parse.
func RedactURL(text string) string {
	text = userInfo.ReplaceAllString(text, "${1}"+Redacted+"@")
	if at := strings.LastIndex(text, "@"); at > 0 && !strings.Contains(text, Redacted) && !strings.Contains(text, "/@") {
		if _, err := url.Parse(text); err != nil { // a password with a ? in it
			return Redacted + text[at:]
		}
	}
	i := strings.Index(text, "?")
	if i < 0 {
		return text
	}
	return text[:i] + queryValue.ReplaceAllStringFunc(text[i:], func(pair string) string {
		if strings.HasPrefix(pair[1:], "api-version=") {
			return pair
		}
		return queryValue.ReplaceAllString(pair, "${1}${2}"+Redacted)
	})
}

// redactHeader hides the value of any header, since a credential can have any name.
func redactHeader(text string) string {
	if name, _, ok := cutHeader(text); ok {
		return name + ": " + Redacted
	}
	return Redacted
}

// RedactNote hides the value of a KEY=VALUE whose key suggests a credential, and any credential inside another.
func RedactNote(text string) string {
	// One too short to be a secret may say which session of a test it was.
	if key, value, _ := strings.Cut(text, "="); secretName(key) && len(value) >= shortestSecret || looksRandom(value) {
		return key + "=" + Redacted
	}
	return hideShapes(text)
}

// RedactJSON hides the values that are credentials, by their fields' names or by their shape.
func RedactJSON(text string) string {
	var v any
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if dec.Decode(&v) != nil || !json.Valid([]byte(text)) {
		// Its fields cannot be told apart, so it is cut at the first name that could lead to a secret.
		for _, at := range identifier.FindAllStringIndex(text, -1) {
			if secretName(text[at[0]:at[1]]) {
				return hideShapes(text[:at[1]]) + "…"
			}
		}
		return hideShapes(text)
	}
	var taken secretsTaken
	v = taken.from(v, "")
	if len(taken) == 0 {
		return text
	}
	data, _ := json.Marshal(v) // it was just decoded
	return string(data)
}

var identifier = regexp.MustCompile(`[\w-]+`)

// secretsTaken collects the secrets that were taken out of a decoded JSON value.
type secretsTaken []string

// from returns v without its secrets. under is the name of the secret field that v lies in, if any.
func (taken *secretsTaken) from(v any, under string) any {
	switch v := v.(type) {
	case string:
		if under != "" && v != "" || looksRandom(v) {
			*taken = append(*taken, v)
			return Redacted
		}
		hidden := hideShapes(v)
		if hidden != v {
			*taken = append(append(*taken, v), secretShape.FindAllString(v, -1)...)
		}
		return hidden
	case json.Number:
		if surelySecretName(under) && len(v) >= shortestSecret {
			*taken = append(*taken, string(v))
			return Redacted
		}
	case []any:
		for i, child := range v {
			v[i] = taken.from(child, under)
		}
	case map[string]any:
		// In a list of tags, "key" holds the name of "value".
		if name, isPair := v["key"].(string); isPair && len(v) == 2 && v["value"] != nil && under == "" {
			if !secretName(name) {
				name = ""
			}
			v["key"], v["value"] = taken.from(v["key"], ""), taken.from(v["value"], name)
			return v
		}
		for name, child := range v {
			properties, isObject := child.(map[string]any)
			switch {
			case under == "" && isObject && slices.Contains([]string{"properties", "$defs", "definitions"}, name):
				taken.fromProperties(properties)
			case secretName(name):
				v[name] = taken.from(child, name)
			default:
				v[name] = taken.from(child, under)
			}
		}
	}
	return v
}

// fromProperties goes through what may be a schema's properties, whose names say nothing of what they hold.
func (taken *secretsTaken) fromProperties(properties map[string]any) {
	for name, child := range properties {
		if secretName(name) && !isSchema(child) {
			properties[name] = taken.from(child, name)
		} else {
			properties[name] = taken.from(child, "")
		}
	}
}

// secret is a value that must not be written.
type secret struct {
	text string
	// certain is false for a value that only might be a credential, such as that of an unknown header.
	certain bool
}

// remember notes secrets, in the forms in which a server may echo them.
func (t *Target) remember(certain bool, values ...string) {
	for _, s := range values {
		if len(s) < shortestSecret {
			continue
		}
		quoted, _ := json.Marshal(s)
		for _, form := range []string{s, url.QueryEscape(s), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(s, "/", `\/`)} {
			t.secrets = append(t.secrets, secret{form, certain})
		}
	}
	slices.SortFunc(t.secrets, longestFirst)
}

// ShareSecrets lets each target hide the credentials of all, for a run that has several.
func ShareSecrets(targets []*Target) {
	var all []secret
	for _, t := range targets {
		all = append(all, t.secrets...)
	}
	slices.SortFunc(all, longestFirst)
	for _, t := range targets {
		t.secrets = slices.Clip(all)
	}
}

// longestFirst keeps a secret that holds another from being half hidden.
func longestFirst(a, b secret) int { return cmp.Compare(len(b.text), len(a.text)) }

// Scrub takes credentials out of the user's own text, such as a label or a prompt.
// It leaves what could be there by chance, as the key "test" is in the label "latest".
func (t *Target) Scrub(text string) string {
	for _, s := range t.secrets {
		if s.certain && distinctive(s.text) {
			text = strings.ReplaceAll(text, s.text, Redacted)
		}
	}
	return text
}

// Name makes a name that the server gave fit to print and save.
func (t *Target) Name(text string) string { return human.Cut(human.Line(t.Scrub(text)), 300) }

// Clean makes a server's message fit to print and save: one short line, with no secret in it.
func (t *Target) Clean(text string) string {
	for _, s := range t.secrets {
		if distinctive(s.text) {
			text = strings.ReplaceAll(text, s.text, Redacted)
		} else {
			text = replaceWord(text, s.text)
		}
	}
	return t.Name(hideShapes(text))
}

// replaceWord hides a word wherever it is not part of a longer one.
func replaceWord(text, word string) string {
	parts := strings.Split(text, word)
	var out strings.Builder
	for i, part := range parts[:len(parts)-1] {
		before, _ := utf8.DecodeLastRuneInString(part)
		after, _ := utf8.DecodeRuneInString(parts[i+1])
		if unicode.IsLetter(before) || unicode.IsLetter(after) {
			out.WriteString(part + word)
		} else {
			out.WriteString(part + Redacted)
		}
	}
	return out.String() + parts[len(parts)-1]
}
