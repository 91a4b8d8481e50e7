package client

import (
	"encoding/json"
	"fmt"
	"maps"
)

// API is a wire protocol.
type API string

// The supported protocols.
const (
	Chat        API = "chat"        // OpenAI /v1/chat/completions
	Completions API = "completions" // OpenAI /v1/completions
	Ollama      API = "ollama"      // Ollama /api/chat
	Anthropic   API = "anthropic"   // Anthropic /v1/messages
	Responses   API = "responses"   // OpenAI /v1/responses
)

type object = map[string]any

// A dialect is all that differs between APIs.
type dialect struct {
	body   func(Request, *Options) object
	parse  func(*event, []byte) error
	ndjson bool
}

var dialects = map[API]dialect{
	Chat:        {body: chatBody, parse: (*event).openAI},
	Completions: {body: completionsBody, parse: (*event).openAI},
	Ollama:      {body: ollamaBody, parse: (*event).ollama, ndjson: true},
	Anthropic:   {body: anthropicBody, parse: (*event).anthropic},
	Responses:   {body: responsesBody, parse: (*event).responses},
}

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	// Whole, if set, is sent in place of the two, for a message with images or tool calls.
	Whole map[string]any `json:"-"`
}

func wire(messages []Message) []any {
	list := make([]any, len(messages))
	for i := range messages {
		list[i] = &messages[i]
		if messages[i].Whole != nil {
			list[i] = messages[i].Whole
		}
	}
	return list
}

// Request says what to ask for.
type Request struct {
	Messages  []Message
	MaxTokens int
	// Fields, such as tools, are merged into the body before [Options.ExtraBody].
	Fields map[string]any
	// KeepText collects the answer in [Result.Text].
	KeepText bool
}

// Payload is an encoded request, ready to be sent.
type Payload struct {
	body      []byte
	maxTokens int
	keepText  bool
	forced    bool
}

// Forced reports whether the body tells the server to go on to the limit, and
// has no stop string, grammar or tool that could end the reply sooner.
func (p *Payload) Forced() bool { return p.forced }

// MaxTokens is the output limit that the body names, after extra fields were merged.
func (p *Payload) MaxTokens() int { return p.maxTokens }

// Size is the length of the request's body, in bytes.
func (p *Payload) Size() int { return len(p.body) }

// Prepare encodes a request. It is apart from [Client.Do] so that encoding is never timed.
func (c *Client) Prepare(r Request) (*Payload, error) {
	if r.MaxTokens < 1 {
		return nil, fmt.Errorf("MaxTokens is %d; it must be at least 1", r.MaxTokens)
	}
	body := c.dialect.body(r, &c.opts)
	body["model"], body["stream"] = c.opts.Model, true
	for _, extra := range []object{r.Fields, c.opts.ExtraBody} {
		// Servers disagree on which of two limits wins, so only one is sent.
		if extra["max_tokens"] != nil || extra["max_completion_tokens"] != nil {
			delete(body, "max_tokens")
			delete(body, "max_completion_tokens")
		}
		merge(body, extra)
	}
	limit := outputLimit(body, r.MaxTokens)
	forceLength(body, limit, &c.opts, r.Fields, c.opts.ExtraBody)
	data, err := json.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return &Payload{body: data, maxTokens: limit, keepText: r.KeepText, forced: mustReachLimit(body, limit)}, nil
}

func merge(into, from object) {
	for key, value := range from {
		old, wasObject := into[key].(object)
		add, isObject := value.(object)
		switch {
		case value == nil:
			delete(into, key)
		case wasObject && isObject:
			old = maps.Clone(old) // it may be the caller's
			merge(old, add)
			into[key] = old
		default:
			into[key] = value
		}
	}
}
