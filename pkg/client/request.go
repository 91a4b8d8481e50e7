package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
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
	Embeddings  API = "embeddings"  // OpenAI /v1/embeddings
	Rerank      API = "rerank"      // /v1/rerank, as Cohere and Jina have it
)

type object = map[string]any

// A dialect is all that differs between APIs.
type dialect struct {
	body func(Request, *Options) object
	// parse reads an event of a stream, and parseWhole a reply that comes in one piece.
	parse, parseWhole func(*event, []byte) error
	ndjson            bool
}

var dialects = map[API]dialect{
	Chat:        {body: chatBody, parse: (*event).openAI, parseWhole: (*event).openAI},
	Completions: {body: completionsBody, parse: (*event).openAI, parseWhole: (*event).openAI},
	Ollama:      {body: ollamaBody, parse: (*event).ollama, parseWhole: (*event).ollama, ndjson: true},
	Anthropic:   {body: anthropicBody, parse: (*event).anthropic, parseWhole: (*event).anthropicWhole},
	Responses:   {body: responsesBody, parse: (*event).responses, parseWhole: (*event).responsesWhole},
	Embeddings:  {body: embeddingsBody, parseWhole: (*event).batch},
	Rerank:      {body: rerankBody, parseWhole: (*event).batch},
}

// Request says what to ask for.
type Request struct {
	Messages  []Message
	MaxTokens int
	// Fields, such as tools, are merged into the body before [Options.ExtraBody].
	Fields map[string]any
	// KeepText collects the answer in [Result.Text].
	KeepText bool

	// Tools are offered to the model, whose calls come back in [Result.ToolCalls]. MustCall makes it call one.
	Tools    []Tool
	MustCall bool
	Schema   *Schema
	// Inputs are the texts to embed, or the documents to rank against Query. Those APIs take nothing else above but Fields.
	Inputs []string
	Query  string

	// Model, if set, replaces [Options.Model]. Header is sent besides [Options.Header].
	Model  string
	Header http.Header
}

// Payload is an encoded request, ready to be sent.
type Payload struct {
	body      []byte
	maxTokens int
	keepText  bool
	forced    bool
	hasTools  bool
	whole     bool
	header    http.Header
	// A batch has so many inputs, and its reply must have so many results.
	inputs, results int
}

// Body is the encoded request. It must not be changed.
func (p *Payload) Body() []byte { return p.body }

// Streams reports whether the reply will be streamed.
func (p *Payload) Streams() bool { return !p.whole }

// Inputs is the number of texts in a request for embeddings or a rerank, and otherwise 0.
func (p *Payload) Inputs() int { return p.inputs }

// Forced reports whether the body tells the server to go on to the limit, and
// has no stop string, grammar or tool that could end the reply sooner.
func (p *Payload) Forced() bool { return p.forced }

// MaxTokens is the output limit that the body names, after extra fields were merged.
func (p *Payload) MaxTokens() int { return p.maxTokens }

// Prepare encodes a request. It is apart from [Client.Do] so that encoding is never timed.
func (c *Client) Prepare(r Request) (*Payload, error) {
	generates := c.opts.API.Generates()
	if err := c.check(r); err != nil {
		return nil, err
	}
	p := &Payload{keepText: r.KeepText, hasTools: len(r.Tools) > 0, whole: c.opts.NoStream || !generates, header: r.Header}
	body := c.dialect.body(r, &c.opts)
	body["model"] = cmp.Or(r.Model, c.opts.Model)
	if generates {
		body["stream"] = !p.whole
	}
	for _, extra := range []object{r.Fields, c.opts.ExtraBody} {
		// Servers disagree on which of two limits wins, so only one is sent.
		if extra["max_tokens"] != nil || extra["max_completion_tokens"] != nil {
			delete(body, "max_tokens")
			delete(body, "max_completion_tokens")
		}
		merge(body, extra)
	}
	if c.opts.SomeHaveTools && body["tools"] == nil {
		delete(body, "tool_choice")
		delete(body, "parallel_tool_calls")
	}
	if p.whole {
		delete(body, "stream_options") // servers refuse it without a stream
	}
	if generates {
		p.maxTokens = outputLimit(body, r.MaxTokens)
		forceLength(body, p.maxTokens, &c.opts, r.Fields, c.opts.ExtraBody)
		p.forced = mustReachLimit(body, p.maxTokens)
	} else {
		p.inputs, p.results = batchSize(body)
	}
	var err error
	if p.body, err = json.Marshal(body); err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return p, nil
}

func (c *Client) check(r Request) error {
	switch api := c.opts.API; {
	case !api.Generates() && len(r.Inputs) == 0:
		return fmt.Errorf("a request of the %s API needs Inputs", api)
	case api.Generates() && r.MaxTokens < 1:
		return fmt.Errorf("MaxTokens is %d; it must be at least 1", r.MaxTokens)
	case api == Completions && (r.Tools != nil || slices.ContainsFunc(r.Messages, func(m Message) bool { return m.Images != nil })):
		return errors.New("the completions API carries neither tools nor images")
	}
	return nil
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
