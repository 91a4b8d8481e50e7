package redact

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const letter = "Dear Dr Müller,\nmy patient Zofia (file AB12345) has \"relapsed\" again & is not a candidate " +
	"for surgery. The length of her stay was an Error of the user."

func request(texts ...string) []byte {
	var messages []any
	for _, text := range texts {
		messages = append(messages, map[string]any{"role": "user", "content": text})
	}
	body, _ := json.Marshal(map[string]any{"model": "qwen3-8b", "max_tokens": 8, "reasoning_effort": "high",
		"messages": messages})
	return body
}

func TestAQuoteIsHiddenHoweverItIsWritten(t *testing.T) {
	twice := strconv.Quote(strconv.QuoteToASCII(letter))
	for said, want := range map[string]string{
		"invalid input: " + letter:                      "invalid input: [text].",
		"invalid input: " + strings.ToUpper(letter):     "invalid input: [text].",
		"bad " + strconv.QuoteToASCII(letter) + " at 3": `bad "[text]." at 3`,
		"upstream said " + twice:                        `upstream said ""[text].""`,
		"bad q=" + url.QueryEscape(letter):              "bad q=[text].",
		`bad b'Dear Dr M\xc3\xbcller,\nmy patient'`:     "bad b'[text]'",
		"bad has &#34;relapsed&#34; again &amp; is":     "bad [text]",
		"near " + letter[20:70] + " we stopped":         "near [text] we stopped",
		"input_value='Dear Dr M...he user.', type=str":  "input_value='[text].', type=str",
		"the word 'surgery' is forbidden":               "the word '[text]' is forbidden",
		"forbidden term: relapsed":                      "forbidden term: [text]",
		"found Zofia, and a code ab12345 in it":         "found [text], and a code [text] in it",

		`no stream: {"content":"So \"bad\", I fear","n":1}`: `no stream: {"content":"[text]","n":1}`,
		`not JSON: {"delta":{"content":"It is ba`:           `not JSON: {"delta":{"content":"[text]`,
		"prompt_token_ids: [9906, 11, 1917], id 7":          "prompt_token_ids: [[text]], id 7",
	} {
		assert.Equal(t, want, new(Gate).Message(said, request(letter)), said)
	}
	assert.Equal(t, "无效输入：[text]", new(Gate).Message("无效输入：病人张三患有", request("我的病人张三患有糖尿病")))
	assert.Equal(t, "cannot answer [text] now", new(Gate).Message("cannot answer am i ill now",
		request("Be brief.", "am i ill")))
}

func TestAServersOwnWordsStay(t *testing.T) {
	g := new(Gate)
	g.Sent(request(letter))
	for _, said := range []string{
		"Internal Server Error",
		"This model's maximum context length is 4096 tokens. However, you requested 5000 tokens.",
		"8 is not a valid value for 'max_tokens' with the model qwen3-8b",
		"Unsupported value: 'high'. The role 'user' must come first",
		`{"detail":[{"type":"missing","loc":["body","messages",0,"content"],"msg":"Field\nrequired"}]}`,
	} {
		assert.Equal(t, said, g.Message(said, request(letter)))
	}
}

func TestAnErrorMayNameATool(t *testing.T) {
	const said = "Invalid schema for function 'search'"
	assert.Equal(t, said, new(Gate).Message(said, []byte(`{"tools":[{"function":{"name":"search","parameters":{}}}]}`)))
}

func TestALogOrAnotherRequestsErrorMayQuoteARecentPrompt(t *testing.T) {
	g := new(Gate)
	g.Sent(request(letter))
	g.Sent(request("Summarise this.\nPIN 4711-0815\n"))
	assert.Equal(t, "INFO request 7: prompt: '[text].', params: n=1\n",
		g.Log("INFO request 7: prompt: '"+strings.ReplaceAll(letter, "\n", `\n`)+"', params: n=1\n"))
	assert.Equal(t, "[text]\n", g.Log("PIN 4711-0815\n"))
	g.Sent(request("hi Bob"))
	assert.Equal(t, "got '[text]' at 7", g.Log("got 'hi Bob' at 7"))
	assert.Equal(t, "the batch failed on [text]", g.Message("the batch failed on my patient Zofia (file AB12345",
		request("hello")))

	g.KeepText.Store(true)
	assert.Equal(t, letter, g.Log(letter))
}

func BenchmarkAnErrorThatQuotesALongPrompt(b *testing.B) {
	g, long := new(Gate), strings.Repeat(letter, 2500) // about 100,000 tokens
	body := request(long)
	for b.Loop() {
		g.Sent(body)
		g.Message("invalid input: "+long[:4000], body)
	}
}
