package target

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// This file reads a server's key and headers, and sends them in the way that it expects.

var headerSyntax = regexp.MustCompile(`^\s*([\w!#$%&'*+.^|~-]+)\s*[:=]\s*([^\x00-\x1f\x7f]*?)\s*$`)

func cutHeader(text string) (name, value string, ok bool) {
	parts := headerSyntax.FindStringSubmatch(text)
	if parts == nil {
		return "", "", false
	}
	return parts[1], parts[2], true
}

var bedrockHost = regexp.MustCompile(`^bedrock-runtime(-fips)?\.[a-z0-9-]+\.amazonaws\.com$`)

// vendorKey names the variable that may go to a vendor's host, and to no other. It is empty for other hosts.
func vendorKey(host string) string {
	switch {
	case host == "api.openai.com":
		return "OPENAI_API_KEY"
	case host == "api.anthropic.com":
		return "ANTHROPIC_API_KEY"
	case host == "openrouter.ai":
		return "OPENROUTER_API_KEY"
	case bedrockHost.MatchString(host):
		return "AWS_BEARER_TOKEN_BEDROCK"
	}
	return ""
}

func (t *Target) setCredentials(o Options, getenv func(string) string) error {
	header := t.options.Header
	var key string
	if o.KeyEnv != "" || o.NamedBy == "" {
		key = getenv(cmp.Or(o.KeyEnv, KeyVariable))
	}
	if key == "" && o.KeyEnv != "" {
		// The name is shown only if it looks like one, since people paste the key itself here.
		name := "that --api-key-env names"
		if regexp.MustCompile(`^[A-Z_][A-Z_]{0,30}[A-Z_0-9]{0,3}$`).MatchString(o.KeyEnv) {
			name = fmt.Sprintf("%q", o.KeyEnv)
		}
		return fmt.Errorf("the variable %s is empty; "+
			"export the key and give the variable's name, as in --api-key-env MY_KEY", name)
	}
	if variable := vendorKey(t.Host()); key == "" && variable != "" && t.url.Scheme == "https" {
		key = getenv(variable)
	}
	key = strings.TrimSpace(key)
	if key != "" && o.SignIn == (SignIn{}) {
		if _, _, ok := cutHeader("K:" + key); !ok {
			return errors.New("the API key has a line break or control code in it; export it again")
		}
		t.key = key
		t.Gate.Add(key)
	}
	t.hasKey = key != "" || o.Headers != nil || t.Gate.URL(t.url.String()) != t.url.String()
	user := t.url.User
	if user != nil {
		password, _ := user.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		header.Set("Authorization", "Basic "+basic)
		t.Gate.Add(basic)
		t.url.User = nil
	}
	for _, text := range o.Headers {
		name, value, ok := cutHeader(text)
		if !ok {
			return errors.New(`a --header is not a name and a value on one line; try --header "X-Team: search"`)
		}
		header.Set(name, value)
		t.Gate.Flag("header", text)
	}
	return nil
}

// putKey adds a key in the way that the server reads it. A header that the user gave stays.
// keyHeader is that of the API, or empty.
func (t *Target) putKey(header http.Header, key, keyHeader string) {
	put := func(name, value string) {
		if header[name] == nil {
			header.Set(name, value)
		}
	}
	switch {
	case key == "":
	case t.Host() == "api.anthropic.com":
		put("X-Api-Key", key)
		put("Anthropic-Version", "2023-06-01")
	case t.isAzure() && !t.bearerOnly && !isEntraToken(key):
		put("Api-Key", key)
	default:
		put("Authorization", "Bearer "+key)
	}
	bearer, isBearer := strings.CutPrefix(header.Get("Authorization"), "Bearer ")
	if isBearer && keyHeader != "" {
		put(keyHeader, bearer) // servers of such an API read one header or the other
	}
}

// isEntraToken tells those, which are JWTs, from Azure's keys.
func isEntraToken(key string) bool { return strings.HasPrefix(key, "eyJ") }

// CarriesKey reports whether a --header is one in which a key is sent.
func CarriesKey(header string) bool {
	name, _, _ := cutHeader(header)
	return slices.Contains([]string{"Authorization", "X-Api-Key", "Api-Key"}, http.CanonicalHeaderKey(name))
}

// Refused is the error for a server that did not let us in.
func (t *Target) Refused() error {
	switch {
	case t.asked.AWSService != "":
		return fmt.Errorf("%s refused the signature; check the service, the region, the clock, "+
			"and what the AWS credentials may do", t)
	case t.asked.KeyCommand != "":
		return fmt.Errorf("%s refused the key that the command printed; check that it is for this server", t)
	case t.hasKey:
		return fmt.Errorf("%s refused the credentials; check the key in %s", t,
			cmp.Or(t.asked.NamedBy, KeyVariable+", --api-key-env or --header"))
	case t.asked.NamedBy != "":
		return fmt.Errorf("%s wants a key, and the run's key and headers go only to its own host; name one for this "+
			"host with %s", t, t.asked.NamedBy)
	}
	return fmt.Errorf("%s wants a key; put it in %s, or name its variable with --api-key-env", t, KeyVariable)
}

func (t *Target) isAzure() bool {
	return strings.Contains(t.url.Path, "/openai/deployments/") || strings.HasSuffix(t.Host(), ".openai.azure.com")
}

// UseBearer moves the key from Azure's header to Authorization, for a gateway that only borrows Azure's paths.
// It reports whether there was such a key.
func (t *Target) UseBearer() bool {
	inAzuresHeader := t.asked.KeyCommand != "" || t.key != "" && !isEntraToken(t.key)
	if !t.isAzure() || !inAzuresHeader || t.options.Header.Get("Authorization") != "" {
		return false
	}
	t.bearerOnly = true
	return true
}
