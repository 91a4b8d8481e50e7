package target

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/plain"
)

// Redacted stands in for a secret.
const Redacted = "REDACTED"

var (
	userInfo   = regexp.MustCompile(`^([a-zA-Z]+://)?[^?]*[^/]@`)
	queryValue = regexp.MustCompile(`([?&])([^=&]*=)?[^&]*`)
	secretName = regexp.MustCompile(`(?i)key|secret|passw|auth|credential|cookie|bearer|signature|token$`)
)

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

// RedactHeader hides the value of any header, since a credential can have any name.
func RedactHeader(text string) string {
	if name, _, ok := cutHeader(text); ok {
		return name + ": " + Redacted
	}
	return Redacted
}

// RedactJSON hides the values of fields whose names suggest a credential.
func RedactJSON(text string) string {
	var v any
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if dec.Decode(&v) != nil {
		if at := secretName.FindStringIndex(text); at != nil {
			return text[:at[1]] + "…"
		}
		return text
	}
	if len(takeSecrets(v, false)) == 0 {
		return text
	}
	data, _ := json.Marshal(v) // it was just decoded
	return string(data)
}

// takeSecrets replaces the secret strings of a decoded JSON value, and returns them.
func takeSecrets(v any, secret bool) (taken []string) {
	visit := func(child any, secret bool) any {
		if s, ok := child.(string); ok && secret {
			taken = append(taken, s)
			return Redacted
		}
		taken = append(taken, takeSecrets(child, secret)...)
		return child
	}
	switch v := v.(type) {
	case map[string]any:
		for key, child := range v {
			v[key] = visit(child, secret || secretName.MatchString(key))
		}
	case []any:
		for i, child := range v {
			v[i] = visit(child, secret)
		}
	}
	return taken
}

// remember notes secrets, in the forms in which a server may echo them.
func (t *Target) remember(secrets ...string) {
	for _, s := range secrets {
		// A shorter one is no secret, and hiding it would garble every message.
		if len(s) >= 4 {
			quoted, _ := json.Marshal(s)
			t.secrets = append(t.secrets, s, url.QueryEscape(s), string(quoted[1:len(quoted)-1]), strings.ReplaceAll(s, "/", `\/`))
		}
	}
	slices.SortFunc(t.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// Hide takes the known secrets out of text.
func (t *Target) Hide(text string) string {
	for _, s := range t.secrets {
		text = strings.ReplaceAll(text, s, Redacted)
	}
	return text
}

// Clean makes a server's words fit to print and save: one short line, with no secret in it.
func (t *Target) Clean(text string) string { return plain.Cut(plain.Line(t.Hide(text)), 300) }
