package client

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"
)

// This file keeps what came with a tool call, such as reasoning or a signature.
// Servers refuse a history without it, so it goes back in the form in which it came.

// attached is what came with one call.
type attached struct {
	// ofMessage has fields of the assistant's message, and ofCall those of the call itself.
	ofMessage, ofCall object
	// before has the content blocks, or the output items, between the previous call and this one.
	before []object
}

// The fields in which chat servers and Ollama put reasoning and signatures.
var (
	reasoningTexts = []string{"reasoning_content", "reasoning", "thinking"}
	reasoningLists = []string{"reasoning_details", "thinking_blocks"} // OpenRouter's and LiteLLM's
	signatures     = []string{"extra_content", "provider_specific_fields"}
)

// mayGoBack reports an event that may hold any of that.
func (e *event) mayGoBack(data []byte) bool {
	return len(e.thought) > 0 || e.sealed || bytes.Contains(data, []byte(`"thinking_blocks"`)) ||
		bytes.Contains(data, []byte(`"reasoning_details"`)) ||
		bytes.Contains(data, []byte(`"response.output_item.done"`))
}

// reasoningBuilder joins the pieces of a reply's reasoning.
type reasoningBuilder struct {
	texts map[string]*strings.Builder
	lists map[string][]object
	// blocks wait for the call that follows them.
	blocks []object
}

// addMessage takes a message, or a delta of one.
func (b *reasoningBuilder) addMessage(fields object) {
	for _, name := range reasoningTexts {
		if text, _ := fields[name].(string); text != "" {
			if b.texts[name] == nil {
				b.texts[name] = new(strings.Builder)
			}
			b.texts[name].WriteString(text)
		}
	}
	for _, name := range reasoningLists {
		pieces, _ := fields[name].([]any)
		for _, piece := range pieces {
			if piece, isObject := piece.(object); isObject {
				b.lists[name] = addPiece(b.lists[name], piece)
			}
		}
	}
}

// addPiece joins a piece to the last block, unless it is of another sort or that block is complete.
func addPiece(blocks []object, piece object) []object {
	if len(blocks) == 0 {
		return append(blocks, piece)
	}
	last := blocks[len(blocks)-1]
	signature, _ := last["signature"].(string)
	isLike := func(key string) bool { return bytes.Equal(encoded(last[key]), encoded(piece[key])) }
	if signature != "" || last["data"] != nil || !isLike("type") || !isLike("index") {
		return append(blocks, piece)
	}
	for key, value := range piece {
		more, _ := value.(string)
		if key == "text" || key == "summary" || key == "thinking" {
			text, _ := last[key].(string)
			last[key] = text + more
		} else if value != nil {
			last[key] = value
		}
	}
	return blocks
}

func encoded(v any) []byte {
	data, _ := json.Marshal(v) // it came from JSON
	return data
}

// addBlock takes one of Anthropic's content blocks or their deltas, or an output item of the Responses API.
func (b *reasoningBuilder) addBlock(block object) {
	switch block["type"] {
	case "thinking_delta", "signature_delta":
		block["type"] = "thinking"
		b.blocks = addPiece(b.blocks, block)
	case "thinking", "redacted_thinking", "reasoning":
		b.blocks = append(b.blocks, block)
	case "message": // OpenAI refuses a reasoning item without the very item that followed it
		if b.blocks != nil {
			b.blocks = append(b.blocks, block)
		}
	}
}

// begin gives a call that has just begun the blocks before it, and its item's id if those need it.
func (b *reasoningBuilder) begin(call *ToolCall, itemID string) {
	if b.blocks == nil {
		return
	}
	call.attach().before, b.blocks = b.blocks, nil
	if itemID != "" {
		call.attach().ofCall["id"] = itemID
	}
}

// end gives the first call the reasoning of the whole message.
func (b *reasoningBuilder) end(first *ToolCall) {
	for name, text := range b.texts {
		first.attach().ofMessage[name] = text.String()
	}
	for name, list := range b.lists {
		first.attach().ofMessage[name] = list
	}
}

func (c *ToolCall) attach() *attached {
	if c.attached == nil {
		c.attached = &attached{ofMessage: object{}, ofCall: object{}}
	}
	return c.attached
}

// sign keeps the signatures among the fields of a call.
func (c *ToolCall) sign(fields object) {
	for _, name := range signatures {
		if fields[name] != nil {
			c.attach().ofCall[name] = fields[name]
		}
	}
}

// restore puts back the fields that came with a call: into its own form, which it returns, and into its message's.
func (c *ToolCall) restore(call, message object) object {
	if c.attached != nil {
		maps.Copy(call, c.attached.ofCall)
		maps.Copy(message, c.attached.ofMessage)
	}
	return call
}

// before lists the blocks or items that came before a call.
func (c *ToolCall) before() []any {
	if c.attached == nil {
		return nil
	}
	return each(c.attached.before, func(block object) any { return block })
}
